"""A bin's pixels while it is drawn: planes of float32, each cell after cell, in the L1 cache."""

from typing import NamedTuple

from tilesplat.core.arrays import Array
from tilesplat.cpu.compiler import inline
from tilesplat.cpu.lanes import WIDTH
from tilesplat.cpu.layout import BIN_PIXELS, CELL, CELLS_ACROSS

PLANE = BIN_PIXELS + WIDTH  # A stride of 4 KiB would put every plane in the same cache sets.

COLORS = 0  # 3 planes
LIGHT = 3 * PLANE  # transmittance; negated once the pixel has stopped
DEPTH_SUM = 4 * PLANE
MEDIAN_DEPTH = 5 * PLANE
BEST_WEIGHT = 6 * PLANE
BEST_INDEX = 7 * PLANE  # the bits of an int32
COUNT = 8 * PLANE
MESH_DEPTH = 9 * PLANE
BEHIND = 10 * PLANE  # 3 planes
NORMALS = 13 * PLANE  # 3 planes
FEATURES = 16 * PLANE  # any number of planes

# The bits of a mode: what blending does besides colour.
ROUGH = 1  # a coarse exponential, and pixels that stop only with their cell
WITH_DEPTH = 2
WITH_MEDIAN = 4
WITH_INDEX = 8
WITH_COUNT = 16
WITH_NORMALS = 32
WITH_FEATURES = 64
WITH_MESH = 128
WRAPPING = 256


class Blending(NamedTuple):
    """How a frame is blended."""

    mode: int
    log_cutoff: float  # log₂ of the least alpha that counts
    stop_before: float  # No splat may take a pixel's transmittance this low.
    stop_after: float  # A cell may stop when none of its pixels has more light than this.
    period: float  # in pixels, if `WRAPPING`
    features: Array  # [N, C] float32, in the user's order


class Window(NamedTuple):
    """The part of the image that a bin covers."""

    left: int
    top: int
    width: int
    height: int
    stride: int  # the image's width


@inline
def place_of(x: int, y: int) -> int:
    """Where in a plane a pixel of the bin is."""
    return (y // CELL * CELLS_ACROSS + x // CELL) * WIDTH + y % CELL * CELL + x % CELL
