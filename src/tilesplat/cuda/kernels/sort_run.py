"""A block sorts up to `RUN` keys in shared memory.

One pass spreads them over buckets that span the run's own range of depths, and each key then
counts those ahead of it in its bucket. A run that crowds one bucket takes a bitonic sort instead.
"""

from tilesplat.cuda.kernels.collectives import block_scan
from tilesplat.cuda.toolchain import primitives as gpu
from tilesplat.cuda.toolchain.dialect import unrolled
from tilesplat.cuda.toolchain.primitives import Ints, shared, shared_shorts
from tilesplat.maths.scalar import f32, i32

RUN_BITS = 11
RUN = 1 << RUN_BITS
EACH = 8  # keys a thread
THREADS = RUN // EACH
_BUCKET_COUNT = 2 * RUN
_CROWDED = 0xFF00FF00  # In a word of two buckets: either has 256 keys or more.
_LAST = 2**31 - 1  # a depth behind every real one

# Shared memory.
SLOTS = 0
DEPTHS = RUN
SPARE = 2 * RUN + 4  # the buckets, 16 bits each
SCRATCH = SPARE + RUN + 4
_NEAREST, _FARTHEST, _IS_CROWDED = range(SCRATCH + 32, SCRATCH + 35)
SHARED_WORDS = SCRATCH + 36

Key = tuple[int, int]  # slot, depth


def sort_run(users: Ints, source: Ints, target: Ints, count: int) -> None:
    thread = gpu.thread_index()
    mine = tuple(thread < count - k * THREADS for k in range(EACH))
    source += 2 * thread
    own = tuple(gpu.load2(source + 2 * k * THREADS) if mine[k] else (0, 0) for k in range(EACH))
    nearest, scale = _clear_and_measure(own, mine, count)
    places = tuple(_join_bucket(own[k][1], nearest, scale) if mine[k] else 0 for k in range(EACH))
    gpu.sync_block()
    _start_buckets(count)
    for k in unrolled(range(EACH)):
        if mine[k]:
            place = shared_shorts[4 * SPARE + 2 * (places[k] >> 16)] + (places[k] & 0xFFFF)
            shared[SLOTS + place] = own[k][0]
            shared[DEPTHS + place] = own[k][1]
    gpu.sync_block()
    if shared[_IS_CROWDED] > 0:
        _sort_bitonic(users, target, count)
        return
    for i in range(thread, count, THREADS):
        slot, depth = shared[SLOTS + i], shared[DEPTHS + i]
        bucket = 4 * SPARE + 2 * _bucket_of(depth, nearest, scale)
        rank = _rank(users, (slot, depth), shared_shorts[bucket], shared_shorts[bucket + 2])
        gpu.store2(target + 2 * rank, slot, depth)


def _clear_and_measure(
    own: tuple[Key, ...], mine: tuple[bool, ...], count: int
) -> tuple[int, float]:
    """Empties the buckets. Returns the least depth, and the buckets to a step of depth."""
    thread = gpu.thread_index()
    for k in unrolled(range(0, RUN, 4 * THREADS)):
        gpu.store4_shared(SPARE + k + 4 * thread, 0, 0, 0, 0)
    if thread < 3:
        shared[_NEAREST + thread] = -_LAST
        shared[DEPTHS + count + thread] = _LAST  # `_rank` reads whole quads.
    gpu.sync_block()
    nearest, farthest = _LAST, 0
    for k in unrolled(range(EACH)):
        nearest = min(nearest, own[k][1]) if mine[k] else nearest
        farthest = max(farthest, own[k][1])
    nearest, farthest = gpu.warp_max(-nearest), gpu.warp_max(farthest)
    lane = gpu.lane_index()
    if lane < 2:
        gpu.atomic_max_shared(_NEAREST + lane, farthest if lane else nearest)
    gpu.sync_block()
    nearest = -shared[_NEAREST]
    return nearest, (_BUCKET_COUNT - 0.5) / f32(shared[_FARTHEST] - nearest + 1)


def _bucket_of(depth: int, nearest: int, scale: float) -> int:
    whole: int = gpu.as_int(gpu.multiply_add_down(f32(depth - nearest), scale, 2.0**23))
    return whole & (_BUCKET_COUNT - 1)


def _join_bucket(depth: int, nearest: int, scale: float) -> int:
    """Returns the bucket in the high half, and the key's place in it in the low."""
    bucket = _bucket_of(depth, nearest, scale)
    shift = 16 * (bucket & 1)
    place: int = gpu.low_halves(
        gpu.fetch_add_shared(SPARE + (bucket >> 1), 1 << shift) >> shift, bucket
    )
    return place


def _start_buckets(count: int) -> None:
    """Turns the size of each bucket into its start."""
    own = SPARE + EACH * gpu.thread_index()
    quads = tuple(gpu.load4_shared(own + k) for k in range(0, EACH, 4))
    total, seen = 0, 0
    for k in unrolled(range(EACH)):
        total += quads[k // 4][k % 4]
        seen |= quads[k // 4][k % 4]
    if seen & _CROWDED:
        gpu.atomic_max_shared(_IS_CROWDED, 1)
    start, _ = block_scan((total * 0x10001) >> 16, SCRATCH, threads=THREADS)
    for k in unrolled(range(EACH // 4)):
        words = (0, 0, 0, 0)
        for n in unrolled(range(4)):
            words = (words[1], words[2], words[3], start * 0x10001 + (quads[k][n] << 16))
            start += (quads[k][n] * 0x10001) >> 16
        gpu.store4_shared(own + 4 * k, words[0], words[1], words[2], words[3])
    if gpu.thread_index() == 0:
        shared[SPARE + RUN] = count
    gpu.sync_block()


def _rank(users: Ints, key: Key, start: int, stop: int) -> int:
    """Reads whole quads: keys of the buckets on either side compare as they should."""
    slot, depth = key
    rank, not_behind = start & -4, (stop + 3) & -4
    for first in range(start & -4, stop, 4):
        others = gpu.load4_shared(DEPTHS + first)
        for k in unrolled(range(4)):
            rank += gpu.sign_bit(others[k] - depth)
            not_behind += (depth - others[k]) >> 31
    if not_behind > rank + 1:
        for other in range(start, stop):
            if shared[DEPTHS + other] == depth and shared[SLOTS + other] != slot:
                rank += i32(users[shared[SLOTS + other]] < users[slot])
    return rank


def _sort_bitonic(users: Ints, target: Ints, count: int) -> None:
    """Every exchange puts the lesser key first, so the missing keys past `count` stay last."""
    thread = gpu.thread_index()
    for i in range(thread, count, THREADS):
        shared[SPARE + i] = users[shared[SLOTS + i]]
    levels = gpu.highest_bit(count - 1) + 1
    for level in range(levels):
        for step in range(level + 1):
            distance = 1 << (level - step)
            flip = 2 * distance - 1 if step == 0 else distance
            gpu.sync_block()
            for pair in range(thread, 1 << (levels - 1), THREADS):
                first = pair + (pair & -distance)
                if first ^ flip < count:
                    _exchange(first, first ^ flip)
    gpu.sync_block()
    for i in range(thread, count, THREADS):
        gpu.store2(target + 2 * i, shared[SLOTS + i], shared[DEPTHS + i])


def _exchange(first: int, second: int) -> None:
    a = tuple(shared[first + column] for column in (DEPTHS, SPARE, SLOTS))
    b = tuple(shared[second + column] for column in (DEPTHS, SPARE, SLOTS))
    if (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] > b[1])):
        for k in unrolled(range(3)):
            shared[first + (DEPTHS, SPARE, SLOTS)[k]] = b[k]
            shared[second + (DEPTHS, SPARE, SLOTS)[k]] = a[k]
