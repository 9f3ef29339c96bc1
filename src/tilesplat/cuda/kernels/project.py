"""Projects and shades the splats of the visible clusters, and bounds each bin's list.

A warp owns one cluster at a time; a lane, one splat. The bound for a bin is the number of bounding
rectangles that cover it. A rectangle marks only its four corners here, and `plan` sums them. `fill`
keeps a subset of the same stored rectangles, so no rounding can overrun a list.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tilesplat.cuda.kernels import layout as at
from tilesplat.cuda.kernels.collectives import warp_index
from tilesplat.cuda.kernels.cull import view_of
from tilesplat.cuda.kernels.encoding import MAX_HALF, Encoding, read_color, read_geometry
from tilesplat.cuda.kernels.prepare import splat_at
from tilesplat.cuda.toolchain import primitives as gpu
from tilesplat.cuda.toolchain.dialect import unrolled, variant
from tilesplat.cuda.toolchain.primitives import Floats, Ints, shared
from tilesplat.maths import view as of_view
from tilesplat.maths.color import to_linear, to_srgb
from tilesplat.maths.footprint import facing_normal, half_extent, shape_of
from tilesplat.maths.lenses import LENSES
from tilesplat.maths.scalar import Vec3, f32
from tilesplat.maths.vectors import along, axes_of, combine, length, scaled

THREADS = 256
SHARED_WORDS = at.MAX_BINS  # the corners that this block has marked


@dataclass(frozen=True)
class ProjectVariant(Encoding):
    """`sh_degree` is the degree that is read, which may be below the one stored."""

    lens: str
    wide: bool
    antialiased: bool
    sort_by_distance: bool
    convert_to: str | None  # the colour space to blend in, if it is not the stored one
    details: bool
    normals: bool

    @property
    def lens_function(self) -> Callable[..., Any]:
        return LENSES[self.lens]


V = variant(ProjectVariant)


def project(
    frame: Ints,
    counters: Ints,
    clusters: Ints,
    splats: Ints,
    splat_words: int,
    records: Floats,
    details: Floats,
    extents: Ints,
    bins: Ints,
    corners: Ints,
    fill_extras: Ints,
    fill_extra_capacity: int,
) -> None:
    bin_count = start_counting(frame, bins)
    warp = gpu.block_index() * (THREADS // 32) + warp_index()
    count, stride = counters[at.VISIBLE_CLUSTERS], gpu.block_count() * (THREADS // 32)
    upcoming = gpu.load2(clusters + 2 * warp) if warp < count else (0, 0)
    for item in range(warp, count, stride):
        cluster, scene = upcoming
        upcoming = gpu.load2(clusters + 2 * min(item + stride, count - 1))
        slot = cluster * at.CLUSTER + gpu.lane_index()
        depth, rectangle = _project_splat(
            frame,
            view_of(frame, scene),
            splat_at(splats, slot, splat_words),
            records + at.RECORD_WORDS * slot,
            details + at.DETAIL_WORDS * slot,
        )
        gpu.store2(extents + 2 * slot, gpu.as_int(depth), rectangle)
        _mark_corners(frame[at.COLUMNS], bin_count, rectangle)
        candidates = gpu.warp_sum(bins_in(rectangle))
        if candidates > at.FILL_PART:
            _share_out(counters, fill_extras, fill_extra_capacity, cluster, candidates)
    finish_counting(corners, bin_count)


def start_counting(frame: Ints, bins: Ints) -> int:
    """Clears this block's corners and a share of the bins' counters. Returns how many bins."""
    thread = gpu.thread_index()
    for k in range(0, at.MAX_BINS, 4 * THREADS):
        gpu.store4_shared(k + 4 * thread, 0, 0, 0, 0)
    gpu.sync_block()
    gpu.await_previous_stage()
    count: int = frame[at.COLUMNS] * frame[at.ROWS]
    for bin in range(gpu.block_index() * THREADS + thread, count, gpu.block_count() * THREADS):
        gpu.store4(bins + at.BIN_WORDS * bin, 0, 0, 0, 0)
    return count


def finish_counting(corners: Ints, bin_count: int) -> None:
    gpu.sync_block()
    for bin in range(gpu.thread_index(), bin_count, THREADS):
        if shared[bin] != 0:
            gpu.atomic_add(corners + bin, shared[bin])


def bins_in(rectangle: int) -> int:
    left, top, right, bottom = sides_of(rectangle)
    return (right - left + 1) * (bottom - top + 1)


def sides_of(rectangle: int) -> tuple[int, int, int, int]:
    return rectangle & 255, (rectangle >> 8) & 255, (rectangle >> 16) & 255, (rectangle >> 24) & 255


def _project_splat(
    frame: Ints, view: Floats, splat: Ints, record: Floats, detail: Floats
) -> tuple[float, int]:
    """Writes a visible splat's record. Returns its sort depth and its rectangle of bins."""
    mean, quat, scales, log_opacity = read_geometry(splat)
    camera = of_view.camera_axes(view)
    offset = of_view.from_camera(view, mean)
    point = along(camera, offset)
    distance = length(point)
    depth = distance if V.wide else point[2]
    seen, x, y, x_gradient, y_gradient = V.lens_function(view, point)
    axes = axes_of(quat)
    shape, fade = shape_of(
        combine(camera, x_gradient),
        combine(camera, y_gradient),
        axes,
        scaled(scales, view[of_view.SCALE]),
        view[of_view.FILTER],
    )
    reach_squared = log_opacity - view[of_view.LOG_CUTOFF]
    if V.antialiased:
        reach_squared += math.log2(fade)
    half_width, half_height = half_extent(shape, math.sqrt(reach_squared))
    rectangle = _rectangle(frame, x, y, half_width, half_height)
    in_depth = (depth > view[of_view.NEAR]) & (depth < view[of_view.FAR])
    if not (seen & in_depth & (reach_squared >= 0.0) & (rectangle != at.NO_BINS)):
        return 0.0, at.NO_BINS

    sight = camera[2] if V.lens == "orthographic" else scaled(offset, 1.0 / distance)
    red, green, blue = _in_blend_space(read_color(splat, sight))
    red_alone = gpu.pack(min(red, MAX_HALF), 0.0)
    green_blue = gpu.pack(min(green, MAX_HALF), min(blue, MAX_HALF))
    gpu.store4f(record, x, y, shape[0], shape[1])
    gpu.store4f(
        record + 4, shape[2], reach_squared, gpu.as_float(red_alone), gpu.as_float(green_blue)
    )
    if V.details:
        gpu.store4f(detail, red, green, blue, depth)
        normal = along(camera, facing_normal(axes, scales, sight)) if V.normals else (0.0, 0.0, 0.0)
        gpu.store4f(detail + 4, normal[0], normal[1], normal[2], 0.0)
    return distance if V.sort_by_distance else depth, rectangle


def _in_blend_space(color: Vec3) -> Vec3:
    if V.convert_to == "linear":
        return to_linear(color[0]), to_linear(color[1]), to_linear(color[2])
    if V.convert_to == "srgb":
        return to_srgb(color[0]), to_srgb(color[1]), to_srgb(color[2])
    return color


def _rectangle(frame: Ints, x: float, y: float, half_width: float, half_height: float) -> int:
    low, high = x - half_width, x + half_width
    if V.lens == "equirectangular":
        period, width = gpu.as_float(frame[at.PERIOD]), f32(frame[at.WIDTH])
        if low + period < width or high - period > 0.0:  # A copy shows across the seam.
            low, high = 0.0, width
    across, left, right = _bins_between(frame, low, high, axis=0)
    down, top, bottom = _bins_between(frame, y - half_height, y + half_height, axis=1)
    return left | (top << 8) | (right << 16) | (bottom << 24) if across & down else at.NO_BINS


def _bins_between(frame: Ints, low: float, high: float, *, axis: int) -> tuple[bool, int, int]:
    """Whether a range of x (axis 0) or y meets the window, and its first and last bins there."""
    origin, per_pixel = f32(frame[at.LEFT + axis]), 1.0 / f32(frame[at.BIN_WIDTH + axis])
    count = frame[at.COLUMNS + axis]
    in_image = (high >= 0.5) & (low <= f32(frame[at.WIDTH + axis]) - 0.5)
    first = gpu.floor((min(low + 0.5, high) - origin) * per_pixel)
    last = max(gpu.floor((high - 0.5 - origin) * per_pixel), first)
    return in_image & (last >= 0) & (first < count), max(first, 0), min(last, count - 1)


def _mark_corners(columns: int, bin_count: int, rectangle: int) -> None:
    """Bins are numbered row by row, so a corner past the right edge starts the next row."""
    peers = gpu.match(rectangle)
    if rectangle != at.NO_BINS and gpu.lane_index() == gpu.highest_bit(peers):
        left, top, right, bottom = sides_of(rectangle)
        count = gpu.count_bits(peers)
        for corner in unrolled(range(4)):
            bin = (bottom + 1 if corner & 2 else top) * columns + (
                right + 1 if corner & 1 else left
            )
            if bin < bin_count:
                gpu.fetch_add_shared(bin, count if corner in (0, 3) else -count)


def _share_out(counters: Ints, extras: Ints, capacity: int, cluster: int, candidates: int) -> None:
    """Lets several warps fill for one cluster. Only a window with too many pairs lacks room."""
    count, first = (candidates - 1) // at.FILL_PART, 0
    if gpu.lane_index() == 0:
        first = gpu.fetch_add(counters + at.FILL_EXTRAS, count)
    first = gpu.shuffle(first, 0)
    if first >= 0 and first <= capacity - count:
        for extra in range(gpu.lane_index(), count, at.WARP):
            gpu.store2(extras + 2 * (first + extra), cluster, extra + 1)


def mark_visible(frame: Ints, counters: Ints, clusters: Ints, extents: Ints, users: Ints) -> None:
    """Sets the byte of each splat that has a rectangle, in the user's order."""
    gpu.await_previous_stage()
    flags = gpu.load_address(frame + at.VISIBLE_OUT)
    warp = gpu.block_index() * (THREADS // 32) + warp_index()
    for item in range(warp, counters[at.VISIBLE_CLUSTERS], gpu.block_count() * (THREADS // 32)):
        slot = clusters[2 * item] * at.CLUSTER + gpu.lane_index()
        if extents[2 * slot + 1] != at.NO_BINS:
            gpu.store_byte(flags, users[slot], 1)
