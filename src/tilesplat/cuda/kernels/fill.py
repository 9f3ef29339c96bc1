"""Writes a key into the list of each bin that a splat's footprint really touches.

A warp owns up to `FILL_PART` of the bins in one cluster's rectangles, and tests 32 at a time, one
to a lane. So a large splat keeps no lane busy for longer than a small one.
"""

import math
from dataclasses import dataclass

from tilesplat.cuda.kernels import layout as at
from tilesplat.cuda.kernels.collectives import reserve, warp_index, warp_scan
from tilesplat.cuda.kernels.project import bins_in, sides_of
from tilesplat.cuda.toolchain import primitives as gpu
from tilesplat.cuda.toolchain.dialect import unrolled, variant
from tilesplat.cuda.toolchain.primitives import Floats, Ints
from tilesplat.maths.footprint import Shape, span
from tilesplat.maths.scalar import f32

THREADS = 128


@dataclass(frozen=True)
class FillVariant:
    wraps: bool  # whether splats repeat every `PERIOD` pixels along x

    @property
    def copies(self) -> tuple[int, ...]:
        return (-1, 0, 1) if self.wraps else (0,)


V = variant(FillVariant)


def fill(
    frame: Ints,
    counters: Ints,
    clusters: Ints,
    fill_extras: Ints,
    extents: Ints,
    records: Floats,
    bins: Ints,
    keys: Ints,
) -> None:
    gpu.await_previous_stage()
    extras = counters[at.FILL_EXTRAS]
    warp = gpu.block_index() * (THREADS // 32) + warp_index()
    for item in range(warp, counters[at.FILL_ITEMS], gpu.block_count() * (THREADS // 32)):
        if item < extras:
            cluster, part = gpu.load2(fill_extras + 2 * item)
        else:
            cluster, part = clusters[2 * (item - extras)], 0
        _fill_part(frame, extents, records, bins, keys, cluster * at.CLUSTER, part * at.FILL_PART)


def nearest_copy(frame: Ints, dx: float) -> float:
    """The offset to a splat, or to the nearest of its copies if the image wraps."""
    if not V.wraps:
        return dx
    period: float = gpu.as_float(frame[at.PERIOD])
    return dx - period * f32(gpu.nearest(dx / period))


def _fill_part(
    frame: Ints, extents: Ints, records: Floats, bins: Ints, keys: Ints, slots: int, first: int
) -> None:
    lane = gpu.lane_index()
    slot = slots + lane
    depth, rectangle = gpu.load2(extents + 2 * slot)
    own = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    if rectangle != at.NO_BINS:
        x, y, a, b = gpu.load4f(records + at.RECORD_WORDS * slot)
        c, reach_squared, _, _ = gpu.load4f(records + at.RECORD_WORDS * slot + 4)
        own = (x, y, a, b, c, math.sqrt(reach_squared))
    count = bins_in(rectangle)
    end = warp_scan(count)
    stop = min(gpu.shuffle(end, at.WARP - 1), first + at.FILL_PART)
    for batch in range(first, stop, at.WARP):
        candidate = batch + lane
        owner = _first_above(end, candidate)
        column, row = _nth_bin(
            gpu.shuffle(rectangle, owner), candidate - gpu.shuffle(end - count, owner)
        )
        splat = tuple(gpu.shuffle_float(own[k], owner) for k in range(6))
        shape = (splat[2], splat[3], splat[4])
        hit = (candidate < stop) & _touches(frame, column, row, splat[0], splat[1], shape, splat[5])
        bin = row * frame[at.COLUMNS] + column if hit else -1
        pair = reserve(bins + at.BIN_WORDS * bin + at.END, gpu.match(bin), hit)
        owner_depth = gpu.shuffle(depth, owner)
        if hit:
            gpu.store2(keys + 2 * pair, slots + owner, owner_depth)


def _first_above(rising: int, value: int) -> int:
    """The first lane whose `rising` is above `value`, or else the last lane."""
    lane = 0
    for step in unrolled((16, 8, 4, 2, 1)):
        lane += step if gpu.shuffle(rising, lane + (step - 1)) <= value else 0
    return lane


def _nth_bin(rectangle: int, n: int) -> tuple[int, int]:
    left, top, right, _ = sides_of(rectangle)
    width = right - left + 1
    down = gpu.floor((f32(n) + 0.5) / f32(width))
    return left + n - down * width, top + down


def _touches(
    frame: Ints, column: int, row: int, x: float, y: float, shape: Shape, reach: float
) -> bool:
    width, height = frame[at.BIN_WIDTH], frame[at.BIN_HEIGHT]
    left = nearest_copy(frame, f32(frame[at.LEFT] + column * width) + 0.5 - x)
    top = f32(frame[at.TOP] + row * height) + 0.5 - y
    in_band, low, high = span(shape, reach, top, top + f32(height - 1))
    hit = False
    for copy in unrolled(V.copies):
        edge = left + f32(copy) * gpu.as_float(frame[at.PERIOD]) if copy else left
        hit |= (high >= edge) & (low <= edge + f32(width - 1))
    return in_band & hit
