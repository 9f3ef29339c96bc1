"""What the lossy writers share: an order in space, and words for values that do not fit."""

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.core.errors import LimitError
from tilesplat.core.scene import Scene
from tilesplat.formats.blocks import for_blocks

_BITS = 16
_COARSEST = 1 / 64  # of the scene's radius


def spatial_order(scene: Scene) -> Array:
    """Morton order, on a grid that widens away from the bulk so that outliers cost it nothing."""
    centre, radius = scene.bulk
    cells = np.arange(1 << _BITS, dtype=np.uint64)
    spread = sum((cells >> bit & 1) << 3 * bit for bit in range(_BITS))
    keys = np.zeros(len(scene), np.uint64)

    def encode(block: slice) -> None:
        for axis in range(3):
            offsets = (scene.means[block, axis] - centre[axis]) / radius
            unit = (np.arcsinh(offsets) / 32 + 0.5).clip(0, 1)
            keys[block] |= np.take(spread, (unit * (len(cells) - 1)).astype(np.intp)) << axis

    for_blocks(encode, len(scene))
    return np.argsort(keys)


def check_step(scene: Scene, step: float) -> None:
    """Refuse a grid of positions so coarse that it would ruin the scene."""
    if len(scene) and not step <= _COARSEST * scene.bulk.radius:
        raise LimitError(
            f"with positions out to {np.abs(scene.means).max():.3g}, this format would round them "
            f"to steps of {step:.3g} in a scene of radius {scene.bulk.radius:.3g}: "
            "crop the outliers, move the scene to the origin, or write a PLY"
        )


def clipped(what: str, values: Array, low: float, high: float) -> list[str]:
    """A note, if any of the values are outside what a format holds."""
    count = np.count_nonzero(values < low) + np.count_nonzero(values > high)
    return [f"clamped {count:,} {what} to the range {low:.3g} to {high:.3g}"] if count else []


def float32_step(scene: Scene) -> float:
    """What rounding the positions to float32 would cost, about the scene's centre."""
    if scene.means.dtype == np.float32:
        return 0.0
    return float(np.spacing(np.float32(np.abs(scene.bulk.centre).max())))
