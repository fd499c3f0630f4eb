"""Everything that a fit consists of, as plain data."""

from dataclasses import dataclass

import numpy as np

from hbgp.adaptation.schemes import Adapted
from hbgp.inputs import Data
from hbgp.layout import NoiseCurve
from hbgp.nodes import Nodes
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

    def nodes(self, expert: int) -> Nodes:
        """An expert's nodes as users see them: where the noise varies, noise_sd is its cell's."""
        nodes = self.adapted[self.group(expert)].nodes
        if self.noise is None:
            return nodes
        points = nodes.points.copy()
        points[:, 2] += np.log(self.noise(np.linspace(*self.partition.cells[expert], 64)).mean()) / 2
        return Nodes(points, nodes.weights)
