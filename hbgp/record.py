"""Everything that a fit consists of, as plain data."""

from dataclasses import dataclass, replace

import numpy as np

from hbgp.adaptation.schemes import Adapted
from hbgp.inputs import Data
from hbgp.kernels import Automatic
from hbgp.layout import NoiseCurve
from hbgp.metric import Frame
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
    #: With several inputs. The partition then has the cells' bounding boxes, in the data's units.
    frame: Frame | None = None

    def scales(self) -> tuple[dict[str, float], dict[str, float]]:
        """By the name of each of several inputs: its scale, and that times its sd."""
        assert self.frame
        metric, names = self.frame.metric, [axis.name for axis in self.data.axis.each]
        scales, sds = metric.scales(), metric.spreads(self.data.x)
        return dict(zip(names, scales.tolist(), strict=True)), dict(
            zip(names, (scales * sds).tolist(), strict=True)
        )

    def group(self, expert: int) -> int:
        """Which entry belongs to an expert."""
        return min(expert, len(self.adapted) - 1)

    def nodes(self, expert: int) -> Nodes:
        """An expert's nodes as users see them: where the noise varies, noise_sd is its cell's."""
        nodes = self.adapted[self.group(expert)].nodes
        if self.noise is None:
            return nodes
        points = nodes.points.copy()
        low, high = self.partition.cells[expert]
        points[:, 2] += np.log(self.noise(np.linspace(low, high, 64)).mean()) / 2
        return Nodes(points, nodes.weights)

    def predictive(self, expert: int) -> Adapted:
        """What an expert predicts from. In a tree with the default priors, it undersmooths."""
        adapted, texts = self.adapted[self.group(expert)], self.settings.prior_texts
        if self.partition.shares is None or texts["amplitude"] != "default":
            return adapted
        factors = np.array([choice.undersmoothing for choice in Automatic.CHOICES])
        points = adapted.nodes.points.copy()
        points[:, 1] += np.log(factors[Automatic.indices(points[:, 3])])
        return replace(adapted, nodes=Nodes(points, adapted.nodes.weights))
