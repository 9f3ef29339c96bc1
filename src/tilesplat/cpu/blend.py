"""Blends a bin's sorted list onto its canvas: a splat at a time, a cell of 16 pixels at a step."""

import numpy as np

from tilesplat.cpu import canvas as c
from tilesplat.cpu.canvas import PLANE, Blending, Window
from tilesplat.cpu.cells import BATCH, STAGED, cells_in, find_cells
from tilesplat.cpu.compiler import inline
from tilesplat.cpu.elementary import exp2, nearest_integer, rough_exp2
from tilesplat.cpu.lanes import WIDTH, Lanes, any_lane, load, negative, store, where
from tilesplat.cpu.layout import (
    CELL,
    CELLS_ACROSS,
    COLOR,
    DEPTH,
    LOG_OPACITY,
    RECORD,
    SHAPE,
    Projected,
    X,
    Y,
)
from tilesplat.cpu.primitives import Pointer, at, from_bits, local, lowest_bit, prefetch
from tilesplat.cpu.sort import SLOT_MASK
from tilesplat.maths.footprint import MAX_ALPHA, log_alpha
from tilesplat.maths.scalar import HALF, ONE, ZERO, f32
from tilesplat.maths.vectors import vec3_at

# The centres of each lane's pixel: x in each column of cells, and y in each row.
_CORNERS = CELL * np.arange(CELLS_ACROSS)[:, None] + 0.5
_LANE_X = (_CORNERS + np.arange(WIDTH) % CELL).astype(np.float32)
_LANE_Y = (_CORNERS + np.arange(WIDTH) // CELL).astype(np.float32)
_STAGED_FLOATS = STAGED * BATCH
_DIMMEST = f32(1e-20)  # Transmittance stays above this: denormal numbers are slow.


@inline
def blend(
    items: Pointer, count: int, splats: Projected, window: Window, how: Blending, canvas: Pointer
) -> None:
    staged, touched = local(_STAGED_FLOATS, np.float32), local(BATCH, np.int64)
    alive = cells_in(window)
    for first in range(0, count, BATCH):
        batch, size = at(items, first), min(count - first, BATCH)
        _stage(batch, count - first, at(splats.records, 0), staged)
        find_cells(staged, window, how, touched)
        # The common modes get a copy of the loop with no branch in it.
        if how.mode == 0:
            _blend_batch(0, batch, size, staged, touched, alive, splats, how, canvas)
        elif how.mode == c.ROUGH:
            _blend_batch(c.ROUGH, batch, size, staged, touched, alive, splats, how, canvas)
        elif how.mode == c.WITH_DEPTH:
            _blend_batch(c.WITH_DEPTH, batch, size, staged, touched, alive, splats, how, canvas)
        else:
            _blend_batch(how.mode, batch, size, staged, touched, alive, splats, how, canvas)
        alive = _still_alive(alive, touched, how.stop_after, canvas)
        if not alive:
            break


@inline
def _stage(items: Pointer, remaining: int, records: Pointer, staged: Pointer) -> None:
    """Copies a batch's records into planes, and starts to fetch the next batch's."""
    for splat in range(BATCH):
        record = at(records, RECORD * (items[min(splat, remaining - 1)] & SLOT_MASK))
        for field in range(STAGED):
            staged[field * BATCH + splat] = record[field]
        coming = at(records, RECORD * (items[min(splat + BATCH, remaining - 1)] & SLOT_MASK))
        prefetch(coming)
        prefetch(at(coming, RECORD - 1))


@inline
def _still_alive(alive: int, touched: Pointer, stop_after: float, canvas: Pointer) -> int:
    changed = 0
    for splat in range(BATCH):
        changed |= touched[splat]
    changed &= alive
    while changed:
        cell = lowest_bit(changed)
        changed &= changed - 1
        alive ^= (not any_lane(load(at(canvas, c.LIGHT + WIDTH * cell)) > stop_after)) << cell
    return alive


@inline
def _blend_batch(
    mode: int,
    items: Pointer,
    size: int,
    staged: Pointer,
    touched: Pointer,
    alive: int,
    splats: Projected,
    how: Blending,
    canvas: Pointer,
) -> None:
    for splat in range(size):
        cells, slot = touched[splat] & alive, items[splat] & SLOT_MASK
        record = at(splats.records, RECORD * slot)
        x, y = staged[X * BATCH + splat], staged[Y * BATCH + splat]
        shape, log_opacity = vec3_at(record, SHAPE), record[LOG_OPACITY]
        color, depth = vec3_at(record, COLOR), record[DEPTH]
        while cells:
            cell = lowest_bit(cells)
            cells &= cells - 1
            pixels = at(canvas, WIDTH * cell)
            dx = load(at(_LANE_X, WIDTH * (cell % CELLS_ACROSS))) - x
            dy = load(at(_LANE_Y, WIDTH * (cell // CELLS_ACROSS))) - y
            if mode & c.WRAPPING:
                dx = dx - how.period * nearest_integer(dx * (ONE / how.period))
            alpha = _alpha(mode, log_alpha(shape, log_opacity, dx, dy), how.log_cutoff)
            if mode & c.WITH_MESH:
                alpha = where(load(at(pixels, c.MESH_DEPTH)) > depth, alpha, ZERO)
            light = load(at(pixels, c.LIGHT))
            weight = _absorb(mode, light, alpha, how.stop_before, at(pixels, c.LIGHT))
            _add(at(pixels, c.COLORS), weight * color[0])
            _add(at(pixels, c.COLORS + PLANE), weight * color[1])
            _add(at(pixels, c.COLORS + 2 * PLANE), weight * color[2])
            if mode & c.WITH_DEPTH:
                _add(at(pixels, c.DEPTH_SUM), weight * depth)
            if mode & _OTHER_OUTPUTS:
                _blend_others(mode, light, weight, depth, slot, splats, how, pixels)


_OTHER_OUTPUTS = c.WITH_MEDIAN | c.WITH_INDEX | c.WITH_COUNT | c.WITH_NORMALS | c.WITH_FEATURES


@inline
def _alpha(mode: int, exponent: Lanes, log_cutoff: float) -> Lanes:
    unclamped = rough_exp2(exponent) if mode & c.ROUGH else exp2(exponent)
    return where(exponent >= log_cutoff, min(unclamped, MAX_ALPHA), ZERO)


@inline
def _absorb(mode: int, light: Lanes, alpha: Lanes, stop_before: float, target: Pointer) -> Lanes:
    """Writes the light that is left behind a splat, and returns the splat's weight."""
    weight = alpha * light
    left = light - weight
    if mode & c.ROUGH:
        store(target, max(left, _DIMMEST))
        return weight
    goes_on = left > stop_before
    store(target, where(goes_on, left, negative(light)))
    return where(goes_on, weight, ZERO)


@inline
def _add(target: Pointer, amount: Lanes) -> None:
    store(target, load(target) + amount)


@inline
def _blend_others(
    mode: int,
    light: Lanes,
    weight: Lanes,
    depth: float,
    slot: int,
    splats: Projected,
    how: Blending,
    pixels: Pointer,
) -> None:
    """`light` is what reached the splat."""
    index = at(splats.indices, slot)[0]
    if mode & c.WITH_MEDIAN:
        median, left = at(pixels, c.MEDIAN_DEPTH), light - weight
        store(median, where((light > HALF) & (left <= HALF), depth, load(median)))
    if mode & c.WITH_INDEX:
        best_weight, best_index = at(pixels, c.BEST_WEIGHT), at(pixels, c.BEST_INDEX)
        store(best_index, where(weight > load(best_weight), from_bits(index), load(best_index)))
        store(best_weight, max(weight, load(best_weight)))
    if mode & c.WITH_COUNT:
        _add(at(pixels, c.COUNT), where(weight > ZERO, ONE, ZERO))
    if mode & c.WITH_NORMALS:
        _add_channels(at(pixels, c.NORMALS), weight, at(splats.normals, 3 * slot), 3)
    if mode & c.WITH_FEATURES:
        channels = how.features.shape[1]
        _add_channels(at(pixels, c.FEATURES), weight, at(how.features, channels * index), channels)


@inline
def _add_channels(planes: Pointer, weight: Lanes, values: Pointer, channels: int) -> None:
    for channel in range(channels):
        _add(at(planes, channel * PLANE), weight * values[channel])
