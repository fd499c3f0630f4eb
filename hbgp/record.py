"""Everything that a fit consists of, as plain data."""

from dataclasses import dataclass

from hbgp.adaptation.schemes import Adapted
from hbgp.inputs import Data
from hbgp.layout import NoiseCurve
from hbgp.options import Settings
from hbgp.partitions import Partition


@dataclass(frozen=True)
class Record:
    """`levels` and `adapted` have one entry an expert, or just one if the experts share it."""

    data: Data
    settings: Settings
    #: With x measured from its smallest value.
    partition: Partition
    levels: list[int]
    adapted: list[Adapted]
    #: The leave-one-out score of each number of experts that was compared.
    scores: dict[int, float]
    noise: NoiseCurve | None

    def group(self, expert: int) -> int:
        """Which entry belongs to an expert."""
        return min(expert, len(self.adapted) - 1)
