"""Where a scene stands in float32, as both back ends hold it."""

import numpy as np

from tilesplat.core.errors import LimitError
from tilesplat.core.scene import Scene

LEAST_LENGTH, MOST_LENGTH = 1e-16, 1e17  # Float32 must hold their squares.
HUGE = 1e37  # Outliers are held within this, so that sums of a few still fit a float32.


def origin_of(scene: Scene) -> tuple[float, ...]:
    """Float32 positions are kept as they are. Float64 ones are rounded about the scene's bulk."""
    return scene.bulk.centre if scene.means.dtype == "float64" else (0.0, 0.0, 0.0)


def extent_of(scene: Scene) -> float:
    """How far the median splat is from that origin, along its furthest axis."""
    with np.errstate(all="ignore"):
        reaches = np.abs(scene.means[:: len(scene) // 1024 + 1] - origin_of(scene)).max(axis=1)
    reaches = reaches[np.isfinite(reaches) & (reaches > 0)]
    return float(np.quantile(reaches, 0.5, method="lower")) if len(reaches) else 1.0


def check_lengths(scene: Scene) -> None:
    too_small = scene.bulk.radius < LEAST_LENGTH
    if too_small or extent_of(scene) > MOST_LENGTH:
        raise LimitError(
            f"the scene is about {scene.bulk.radius if too_small else extent_of(scene):.0e} units "
            f"across, outside {LEAST_LENGTH:g} to {MOST_LENGTH:g}: scale it first"
        )
