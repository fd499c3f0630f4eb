"""The map from the inputs to coordinates in which the kernel treats all directions alike."""

from dataclasses import dataclass

import numpy as np

from hbgp.errors import InputError

EARTH_RADIUS_KM = 6371.0088


@dataclass(frozen=True)
class Metric:
    """``bend(embed(x) - origin, bends) @ matrix``."""

    origin: np.ndarray
    matrix: np.ndarray
    sphere: bool
    #: For each coordinate, the centre, width and height of an inverse sinh. A width of 0 is none.
    bends: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(bend(embed(x, self.sphere) - self.origin, self.bends) @ self.matrix)

    def scales(self) -> np.ndarray:
        """The inverse length along each input: at its median if bent, and on the sphere per km."""
        return np.hypot.reduce(self.matrix, axis=1)[int(self.sphere) :]

    def spreads(self, x: np.ndarray) -> np.ndarray:
        """The sd of each input, in the units of `scales`."""
        some = embed(x[:: len(x) // 2**16 + 1], self.sphere) - self.origin
        variances = bulk_variances(bend(some, self.bends))
        if self.sphere:
            variances = np.r_[[variances[:3].sum() / 2] * 2, variances[3:]]
        return np.sqrt(variances)


@dataclass(frozen=True)
class Frame:
    """What a saved fit needs in order to deal out its rows again."""

    metric: Metric
    #: How many experts were asked for, and the cuts between them.
    m: int
    cuts: np.ndarray | None
    #: Whether experts predict tile by tile, and take their evidence from blocks.
    tiled: bool


def embed(x: np.ndarray, sphere: bool) -> np.ndarray:
    """On the sphere, longitude and latitude become three coordinates in kilometres.

    Chords order pairs as great circles do, and unlike arcs keep every kernel positive definite.
    """
    if not sphere:
        return x
    lon, lat = np.radians(x[:, :2]).T
    place = np.array([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return np.column_stack([EARTH_RADIUS_KM * place.T, x[:, 2:]])


def bend(z: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """Put skewed coordinates on a scale that is logarithmic away from their centre."""
    z = z.copy()
    for j in np.flatnonzero(bends[1]):
        center, width, height = bends[:, j]
        z[:, j] = height * np.arcsinh((z[:, j] - center) / width)
    return z


def bulk_variances(x: np.ndarray) -> np.ndarray:
    """Each column's variance, with far outliers drawn in. A rare category keeps its own."""
    low, high = np.quantile(x, [0.1, 0.9], axis=0, method="nearest")
    reach = np.where(high > low, 2 * (high - low), np.inf)
    return np.asarray(np.clip(x, low - reach, high + reach).var(axis=0))


def require_degrees(label: str, x: np.ndarray) -> None:
    """Refuse points whose first two columns cannot be longitude and latitude."""
    for j, (name, limit) in enumerate((("longitude", 360), ("latitude", 90))):
        if (wrong := np.abs(x[:, j]) > limit).any():
            raise InputError(
                f"geometry='sphere' takes longitude and then latitude, in degrees, but row "
                f"{wrong.argmax()} of {label} has the {name} {x[wrong.argmax(), j]:g}"
            )
