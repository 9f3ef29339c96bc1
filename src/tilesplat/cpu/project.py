"""Projects and shades clusters. A thread owns one cluster at a time.

Each step is a branch-free loop over the cluster's 256 splats, from planes to planes on the stack,
which LLVM vectorises. The last step writes the visible splats out as records.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.cpu import layout
from tilesplat.cpu.compiler import inline, kernel
from tilesplat.cpu.elementary import log2, nearest_integer
from tilesplat.cpu.lanes import WIDTH, any_lane, load
from tilesplat.cpu.layout import (
    BIN,
    BOTTOM,
    CLUSTER,
    LEFT,
    NOWHERE,
    RIGHT,
    TOP,
    Clusters,
    Projected,
)
from tilesplat.cpu.lens_stage import (
    LENS_FLOATS,
    PIXEL_X,
    PIXEL_Y,
    POINT,
    SEEN,
    X_GRADIENT,
    Y_GRADIENT,
    read_vec3,
    write_vec3,
)
from tilesplat.cpu.primitives import (
    Pointer,
    at,
    call,
    from_bits,
    local,
    take_next,
)
from tilesplat.cpu.shade import shade
from tilesplat.maths.color import to_linear, to_srgb
from tilesplat.maths.footprint import facing_normal, half_extent, shape_of
from tilesplat.maths.scalar import HALF, ONE, ZERO, Vec3, f32, i32
from tilesplat.maths.vectors import Axes, along, axes_of, combine, length
from tilesplat.maths.view import (
    FAR,
    FILTER,
    LOG_CUTOFF,
    NEAR,
    SCALE,
    VIEW_LENGTH,
    camera_axes,
    from_camera,
)

# Planes of 256 float32.
_SIGHT, _QUAT, _SCALES, _OPACITY, _SH_GAIN, _SHAPE, _COLOR, _DEPTH, _KEY, _FLOATS = (
    plane * CLUSTER for plane in (0, 3, 7, 10, 11, 12, 15, 18, 19, 20)
)
_WIDEST = f32(1e12)  # In pixels. A wider splat looks the same, and its variance would overflow.
_EDGE = f32(0.49)  # from a pixel's edge to its centre, less a margin for rounding
_RUN = 4  # clusters that a thread takes at once


class Projection(NamedTuple):
    """How one scene is projected."""

    lens: int  # the address of its `lens_stage`
    width: float
    height: float
    period: float  # in pixels, for an image that wraps round; else 0
    first: int  # the number of this scene's first kept cluster
    coefficients: int  # of SH to use
    opacity_unit: float  # what a stored 1 means
    sh_unit: float
    radial_depth: bool
    radial_key: bool
    parallel_sight: bool
    antialiased: bool
    decode: bool  # colours from sRGB to linear
    encode: bool  # or the other way


@cache
def project_kernel(preset: str) -> Any:
    return kernel(_project, preset)


def _project(
    scene: Clusters,
    kept: Array,
    shared_view: Array,
    how: Projection,
    out: Projected,
    visible: Array,
    queue: Array,
) -> None:
    view, planes = local(VIEW_LENGTH, np.float32), local(_FLOATS, np.float32)
    lens, boxes = local(LENS_FLOATS, np.float32), local(_BOX_VALUES, np.int16)
    for place in range(VIEW_LENGTH):
        view[place] = shared_view[place]
    while True:
        start = _RUN * take_next(at(queue, 0))
        if start >= len(kept):
            break
        for number in range(start, min(start + _RUN, len(kept))):
            cluster = kept[number]
            _unpack(scene, cluster, view, how, planes, lens)
            call(how.lens, at(shared_view, 0), lens)
            _find_footprints(view, how, planes, lens)
            _find_boxes(view, how, planes, lens, boxes)
            if _write_boxes(boxes, out, how.first + number):
                _emit(
                    scene, cluster, view, how, planes, lens, boxes, out, how.first + number, visible
                )


_BOX_VALUES = 4 * CLUSTER


@inline
def _unpack(
    scene: Clusters, cluster: int, view: Pointer, how: Projection, planes: Pointer, lens: Pointer
) -> None:
    first, axes = cluster * CLUSTER, camera_axes(view)
    means, quats = at(scene.means, 3 * first), at(scene.quats, 4 * first)
    scales, opacities = at(scene.scales, 3 * first), at(scene.opacities, first)
    exponents = at(scene.sh_exponents, first)
    for splat in range(CLUSTER):
        offset = from_camera(view, read_vec3(means, splat))
        point = along(axes, offset)
        write_vec3(lens, POINT + splat, point)
        write_vec3(planes, _SIGHT + splat, axes[2] if how.parallel_sight else offset)
        distance = length(point)
        planes[_DEPTH + splat] = distance if how.radial_depth else point[2]
        planes[_KEY + splat] = distance if how.radial_key else point[2]
        planes[_OPACITY + splat] = f32(opacities[splat]) * how.opacity_unit
        planes[_SH_GAIN + splat] = from_bits(i32(exponents[splat] << 23)) * how.sh_unit
    for place in range(4 * CLUSTER):
        planes[_QUAT + place] = quats[place]
    for place in range(3 * CLUSTER):
        stored = scales[place]
        planes[_SCALES + place] = (
            from_bits(i32(i32(stored) << 16)) if scene.scales.itemsize == 2 else f32(stored)
        )


@inline
def _axes(planes: Pointer, splat: int) -> Axes:
    x, y, z = read_vec3(planes, _QUAT + CLUSTER + splat)
    return axes_of((planes[_QUAT + splat], x, y, z))


@inline
def _largest(a: Vec3) -> float:
    return max(abs(a[0]), abs(a[1]), abs(a[2]))


@inline
def _find_footprints(view: Pointer, how: Projection, planes: Pointer, lens: Pointer) -> None:
    """Fills in the shapes, and turns opacities into their logarithms."""
    for splat in range(CLUSTER):
        x_gradient = combine(camera_axes(view), read_vec3(lens, X_GRADIENT + splat))
        y_gradient = combine(camera_axes(view), read_vec3(lens, Y_GRADIENT + splat))
        most = _WIDEST / max(_largest(x_gradient), _largest(y_gradient))
        x, y, z = read_vec3(planes, _SCALES + splat)
        scales = min(x * view[SCALE], most), min(y * view[SCALE], most), min(z * view[SCALE], most)
        shape, fade = shape_of(x_gradient, y_gradient, _axes(planes, splat), scales, view[FILTER])
        write_vec3(planes, _SHAPE + splat, shape)
        planes[_OPACITY + splat] = log2(
            planes[_OPACITY + splat] * (fade if how.antialiased else ONE)
        )


@inline
def _bin_range(centre: float, half: float, side: float) -> tuple[bool, int, int]:
    """Whether a range meets the pixel centres along one side, and its first and last bin."""
    meets = (centre + half >= HALF) & (centre - half <= side - HALF)
    first = max(centre - half + _EDGE, ZERO) if meets else ZERO
    last = min(centre + half - _EDGE, side - ONE) if meets else ZERO
    return meets, i32(first * f32(1 / BIN)), i32(last * f32(1 / BIN))


@inline
def _find_boxes(
    view: Pointer, how: Projection, planes: Pointer, lens: Pointer, boxes: Pointer
) -> None:
    middle, per_period = HALF * how.width, ONE / how.period if how.period else ZERO
    for splat in range(CLUSTER):
        room, depth = planes[_OPACITY + splat] - view[LOG_CUTOFF], planes[_DEPTH + splat]
        wide, tall = half_extent(read_vec3(planes, _SHAPE + splat), math.sqrt(max(room, ZERO)))
        x = lens[PIXEL_X + splat]
        x -= how.period * nearest_integer((x - middle) * per_period)
        wraps = (per_period > ZERO) & (abs(x - middle) + middle + wide > how.period)
        across, left, right = _bin_range(x, wide, how.width)
        down, top, bottom = _bin_range(lens[PIXEL_Y + splat], tall, how.height)
        kept = (lens[SEEN + splat] > ZERO) & (depth > view[NEAR]) & (depth < view[FAR])
        shown = kept & (room >= ZERO) & across & down
        left, right = (i32(0), i32((how.width - ONE) * f32(1 / BIN))) if wraps else (left, right)
        boxes[LEFT * CLUSTER + splat] = left if shown else i32(NOWHERE)
        boxes[RIGHT * CLUSTER + splat] = right if shown else i32(-1)
        boxes[TOP * CLUSTER + splat] = top if shown else i32(NOWHERE)
        boxes[BOTTOM * CLUSTER + splat] = bottom if shown else i32(-1)


@inline
def _write_boxes(boxes: Pointer, out: Projected, number: int) -> int:
    """Writes the splats' boxes and the cluster's, and returns how many splats are visible."""
    left = top = np.int16(NOWHERE)
    right = bottom = np.int16(-1)
    count, written = np.int16(0), at(out.boxes, _BOX_VALUES * number)
    for splat in range(CLUSTER):
        left, top = min(left, boxes[LEFT * CLUSTER + splat]), min(top, boxes[TOP * CLUSTER + splat])
        right = max(right, boxes[RIGHT * CLUSTER + splat])
        bottom = max(bottom, boxes[BOTTOM * CLUSTER + splat])
        count = np.int16(count + (boxes[RIGHT * CLUSTER + splat] >= 0))
    for side, value in enumerate((left, right, top, bottom)):
        out.cluster_boxes[side, number] = value
    out.cluster_counts[number] = count
    for place in range(_BOX_VALUES if count else 0):
        written[place] = boxes[place]
    return count


@inline
def _emit(
    scene: Clusters,
    cluster: int,
    view: Pointer,
    how: Projection,
    planes: Pointer,
    lens: Pointer,
    boxes: Pointer,
    out: Projected,
    number: int,
    visible: Array,
) -> None:
    """Shades the visible splats, and writes their records."""
    keys, indices = at(out.keys, number * CLUSTER), at(out.indices, number * CLUSTER)
    stored_indices = at(scene.indices, cluster * CLUSTER)
    for splat in range(CLUSTER):
        keys[splat], indices[splat] = planes[_KEY + splat], stored_indices[splat]
    per_splat = 3 * scene.sh.shape[2]
    for start in range(0, CLUSTER, WIDTH):
        if not any_lane(load(at(boxes, RIGHT * CLUSTER + start)) >= ZERO):
            continue
        sh = at(scene.sh, (cluster * CLUSTER + start) * per_splat)
        gain = load(at(planes, _SH_GAIN + start))
        shade(sh, how.coefficients, gain, at(planes, _SIGHT + start), at(planes, _COLOR + start))
        for splat in range(start, start + WIDTH):
            _write_record(
                planes, lens, splat, at(out.records, (number * CLUSTER + splat) * layout.RECORD)
            )
    if how.decode or how.encode or len(visible) or len(out.normals):
        for splat in range(CLUSTER):
            if boxes[RIGHT * CLUSTER + splat] >= 0:
                _write_extras(view, how, planes, splat, out, number * CLUSTER + splat, visible)


@inline
def _write_record(planes: Pointer, lens: Pointer, splat: int, record: Pointer) -> None:
    record[layout.X], record[layout.Y] = lens[PIXEL_X + splat], lens[PIXEL_Y + splat]
    record[layout.LOG_OPACITY], record[layout.DEPTH] = (
        planes[_OPACITY + splat],
        planes[_DEPTH + splat],
    )
    for part in range(3):
        record[layout.SHAPE + part] = planes[_SHAPE + part * CLUSTER + splat]
        record[layout.COLOR + part] = planes[_COLOR + part * CLUSTER + splat]


@inline
def _write_extras(
    view: Pointer,
    how: Projection,
    planes: Pointer,
    splat: int,
    out: Projected,
    slot: int,
    visible: Array,
) -> None:
    if how.decode or how.encode:
        color = at(out.records, slot * layout.RECORD + layout.COLOR)
        for channel in range(3):
            color[channel] = to_linear(color[channel]) if how.decode else to_srgb(color[channel])
    if len(visible):
        visible[out.indices[slot]] = True
    if len(out.normals):
        scales, sight = read_vec3(planes, _SCALES + splat), read_vec3(planes, _SIGHT + splat)
        normal = at(out.normals, 3 * slot)
        normal[0], normal[1], normal[2] = along(
            camera_axes(view), facing_normal(_axes(planes, splat), scales, sight)
        )
