"""Blends a tile on tensor cores, 32 splats at a time. A warp owns the tile.

Two matrix products do most of the work for each group of 16 pixels:

1. log₂(alpha) is a quadratic in the pixel's (x, y), so it is [pixels × monomials] times
   [monomials × splats]. Each coefficient is the sum of two float16, which keeps 22 bits.
2. The colour is [pixels × splats] of weights times [splats × channels], summed in float32. One
   channel is −1, so it keeps the transmittance, and rounding in the weights does not build up.

Between them, lane l holds pixels l // 4 and l // 4 + 8 of the group, for two of eight streams. A
stream is four consecutive splats. Each is blended alone in packed float16, and then dimmed by the
streams in front of it.
"""

from typing import Any

import numpy as np

from tilesplat.cuda.kernels.blend_variant import BlendVariant
from tilesplat.cuda.kernels.pixels import DEPTH, Pixel, load_pixel, over, position_in_bin
from tilesplat.cuda.toolchain import primitives as gpu
from tilesplat.cuda.toolchain.dialect import unrolled, variant
from tilesplat.cuda.toolchain.primitives import Floats, Halves, shared_shorts
from tilesplat.maths.footprint import MAX_ALPHA, Shape
from tilesplat.maths.scalar import f32, i32

Fragment = tuple[Halves, Halves, Halves, Halves]
Sums = tuple[float, ...]  # two channels of the upper pixel, then of the lower, for each group


def _both(value: float) -> Halves:
    return int(np.float16(value).view(np.uint16)) * 0x10001


# Alphas are held as fractions of the largest, so that clamping them to 0..1 is the 0.99 clamp.
_LARGEST = float(np.float16(MAX_ALPHA))
_MINUS_LARGEST, _ONE = _both(-_LARGEST), _both(1)
# The exponent is shifted until the alpha cut-off is float16's least normal number. The multiply
# that shifts it back flushes what is below.
_LEAST_NORMAL = -14.0
_DEPTH_RANGE = 32768.0

V = variant(BlendVariant)


def calibrate(log_cutoff: float) -> tuple[float, Halves]:
    """What to add to an exponent that is zero at the cut-off, and the gain that undoes it."""
    exact = gpu.exp2(log_cutoff - _LEAST_NORMAL) * (1 / _LARGEST)
    gain = gpu.pack(exact, exact)
    return _LEAST_NORMAL + gpu.log2(exact / gpu.unpack(gain)[0]), gain


def stage_blank(entry: int) -> None:
    gpu.store4_shared(entry, gpu.pack(-1000.0, 0.0), 0, 0, 0)
    for plane in unrolled(range(V.plane, V.masks, V.plane)):
        gpu.store4_shared(entry + plane, 0, 0, 0, 0)


def stage_entry(
    entry: int, dx: float, dy: float, shape: Shape, peak: float, color: Any, depth: float
) -> None:
    """(dx, dy) is from the splat to the bin's middle pixel; `depth` is a fraction of the most."""
    a, b, c = shape
    u, v = a * dx + b * dy, c * dy
    of_1_y = _split(peak - u * u - v * v, -2.0 * (u * b + v * c))
    of_x_xy = _split(-2.0 * u * a, -2.0 * a * b)
    of_xx_yy = _split(-a * a, -b * b - c * c)
    red_green, blue_light = color[0], gpu.low_halves(color[1], _MINUS_LARGEST)
    gpu.store4_shared(entry, of_1_y[0], of_x_xy[0], of_xx_yy[0], of_xx_yy[1])
    gpu.store4_shared(entry + V.plane, of_1_y[1], of_x_xy[1], red_green, blue_light)
    if "depth" in V.outputs:
        high, low = _split(depth * _DEPTH_RANGE, 0.0)
        gpu.store4_shared(entry + 2 * V.plane, high, low, red_green, blue_light)


def blend_tile(hits: int, count: int, tile: int, limit: float, gain: Halves) -> None:
    """Blends until no pixel has more light than `limit`, and leaves the sums where `hits` was."""
    lane = gpu.lane_index()
    keeps_light = (lane & 3) == 3
    monomials = tuple(_monomials(tile, group) for group in range(V.groups))
    clear = 1.0 if keeps_light else 0.0
    sums = tuple(clear if k % 2 else 0.0 for k in range(4 * V.groups))
    limit = limit if keeps_light else 3e38
    first = 0
    while first < count - 16:
        sums = _blend_batch(hits + 2 * first, monomials, sums, gain, steps=4)
        first += 32
        light = sums[1]
        for k in unrolled(range(3, 4 * V.groups, 2)):
            light = max(light, sums[k])
        if gpu.ballot(i32(light > limit)) == 0:
            first = count
    if first < count:
        sums = _blend_batch(hits + 2 * first, monomials, sums, gain, steps=2)
    gpu.sync_warp()
    for k in unrolled(range(0, 4 * V.groups, 2)):
        gpu.store2f_shared((hits >> 2) + 2 * lane + 32 * k, sums[k], sums[k + 1])
    gpu.sync_warp()


def blended_pixel(
    hits: int, layer: Floats, tile: int, number: int, is_first: bool, most_depth: float
) -> Pixel:
    """One pixel after `blend_tile`, behind what earlier chunks left in the layer."""
    sums = (hits >> 2) + 8 * number
    red, green, blue, light = gpu.load4f_shared(sums + 4)
    depth = 0.0
    if "depth" in V.outputs:
        high, _, low, _ = gpu.load4f_shared(sums)
        depth = (high + low) * (most_depth * (_LARGEST / _DEPTH_RANGE))
    known = (red * _LARGEST, green * _LARGEST, blue * _LARGEST, light, depth)
    pixel = tuple(known[k] if k <= DEPTH else 0.0 for k in range(12))
    return pixel if is_first else over(load_pixel(layer, tile * V.tile_pixels + number), pixel)


def _split(first: float, second: float) -> tuple[Halves, Halves]:
    high = gpu.pack(first, second)
    rounded = gpu.unpack(high)
    return high, gpu.pack(first - rounded[0], second - rounded[1])


def _monomials(tile: int, group: int) -> Fragment:
    """Whole coordinates from the bin's middle, so every monomial is exact in float16."""
    lane = gpu.lane_index()
    pair = lane & 3  # (1, y), (x, xy), (x², y²), (x², y²), in the order of `stage_entry`
    column, row = position_in_bin(tile, lane >> 2)
    x = f32(column - V.bin_width // 2)
    top = f32(row - V.bin_height // 2) + f32(group * (16 // V.tile_width))
    first = 1.0 if pair == 0 else x if pair == 1 else x * x
    rows = (top, top + 8 / V.tile_width)
    both = tuple(gpu.pack(first, rows[k] * (first if pair < 2 else rows[k])) for k in range(2))
    return both[0], both[1], both[0] if pair < 2 else 0, both[1] if pair < 2 else 0


def _blend_batch(
    hits: int,
    monomials: tuple[Fragment, ...],
    sums: Sums,
    gain: Halves,
    *,
    steps: int,
) -> Sums:
    """Blends `steps` splats in each stream. The matrix loads gather them from their entries."""
    lane = gpu.lane_index()
    stream, matrix = hits + 2 * steps * (lane & 7), lane >> 3
    plane = (matrix & 1) * V.plane
    terms = tuple(
        gpu.load_matrices(plane + 4 * shared_shorts[stream + (matrix & 2) + 2 * k])
        for k in range(0, steps, 2)
    )
    last_plane = V.masks - V.plane
    channels = gpu.load_matrices_transposed(
        last_plane + 4 * shared_shorts[stream + 2 * (matrix & (steps - 1))]
    )
    groups = tuple(
        _blend_group(monomials[k], terms, channels, sums[4 * k : 4 * k + 4], gain, steps=steps)
        for k in range(V.groups)
    )
    return tuple(groups[k // 4][k % 4] for k in range(4 * V.groups))


def _blend_group(
    monomials: Fragment,
    terms: tuple[Fragment, ...],
    channels: Fragment,
    sums: Sums,
    gain: Halves,
    *,
    steps: int,
) -> Sums:
    # From here on, a pair of values is for the lane's upper pixel and its lower one.
    light, weights = (_ONE, _ONE), ((0, 0), (0, 0), (0, 0), (0, 0))
    for k in unrolled(range(steps)):
        weight = _alphas(monomials, terms[k // 2][k % 2 * 2], terms[k // 2][k % 2 * 2 + 1], gain)
        if k > 0:
            weight = _times(weight, light)
        light = (
            gpu.multiply_add2(weight[0], _MINUS_LARGEST, light[0]),
            gpu.multiply_add2(weight[1], _MINUS_LARGEST, light[1]),
        )
        weights = (weights[1], weights[2], weights[3], weight)
    incoming = _light_into_streams(light, sums)
    for k in unrolled(range(0, steps, 2)):
        a, b = _times(weights[4 - steps + k], incoming), _times(weights[5 - steps + k], incoming)
        sums = _multiply((a[0], a[1], b[0], b[1]), channels[k], channels[k + 1], sums)
    return sums


def _alphas(monomials: Fragment, high: Halves, low: Halves, gain: Halves) -> tuple[Halves, Halves]:
    logs = _multiply(monomials, high, low, (0.0, 0.0, 0.0, 0.0))
    return (
        gpu.multiply_clamped2(gpu.pack(gpu.exp2(logs[0]), gpu.exp2(logs[1])), gain),
        gpu.multiply_clamped2(gpu.pack(gpu.exp2(logs[2]), gpu.exp2(logs[3])), gain),
    )


def _light_into_streams(through: tuple[Halves, Halves], sums: Sums) -> tuple[Halves, Halves]:
    """What reaches each stream, from what each lets through: a scan over four lanes."""
    lane = gpu.lane_index()
    # Regroup by stream, so that one shuffle serves both pixels.
    near, far = gpu.low_halves(through[0], through[1]), gpu.high_halves(through[0], through[1])
    own = gpu.multiply2(near, far)
    neighbour = gpu.shuffle_xor(own, 1)
    other_pair = gpu.shuffle_xor(gpu.multiply2(own, neighbour), 2)
    into_near = gpu.shuffle(gpu.pack(sums[1], sums[3]), lane | 3)
    if lane & 1:
        into_near = gpu.multiply2(into_near, neighbour)
    if lane & 2:
        into_near = gpu.multiply2(into_near, other_pair)
    into_far = gpu.multiply2(into_near, near)
    return gpu.low_halves(into_near, into_far), gpu.high_halves(into_near, into_far)


def _times(a: tuple[Halves, Halves], b: tuple[Halves, Halves]) -> tuple[Halves, Halves]:
    return gpu.multiply2(a[0], b[0]), gpu.multiply2(a[1], b[1])


def _multiply(a: Fragment, b0: Halves, b1: Halves, c: Sums) -> Sums:
    product: Sums = gpu.multiply_matrices(a[0], a[1], a[2], a[3], b0, b1, c[0], c[1], c[2], c[3])
    return product
