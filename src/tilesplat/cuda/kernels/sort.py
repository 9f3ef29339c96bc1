"""Sorts each bin's list by depth, with ties in the user's order.

A block sorts one run of up to `RUN` keys in shared memory: a bucket pass over the run's own range
of depths, then an exact rank within each bucket. A run that crowds one bucket takes a bitonic sort
instead. The runs of a longer list are then merged in passes, in this same launch.
"""

from tilesplat.cuda.kernels import layout as at
from tilesplat.cuda.kernels.collectives import block_scan, take_ticket, work_item
from tilesplat.cuda.toolchain import primitives as gpu
from tilesplat.cuda.toolchain.dialect import unrolled
from tilesplat.cuda.toolchain.primitives import Ints, shared
from tilesplat.maths.scalar import i32

RUN_BITS = 11
RUN = 1 << RUN_BITS  # also the number of buckets
_EACH = 8
THREADS = RUN // _EACH
_CROWDED = 256  # Above this, ranking a bucket costs more than a bitonic sort.
_LAST = 2**31 - 1  # a depth behind every real one

# Shared memory: slots, depths, and then these.
_BUCKETS = 2 * RUN
_SCAN = _BUCKETS + RUN + 4
_TICKET, _NEAREST, _FARTHEST, _FULLEST = range(_SCAN + 32, _SCAN + 36)
SHARED_WORDS = _FULLEST + 1
_COLUMNS = RUN, _BUCKETS, 0  # of the bitonic sort: depth, the user's index, slot

Key = tuple[int, int]  # slot, depth


def sort(
    counters: Ints,
    bins: Ints,
    busiest_first: Ints,
    sort_extras: Ints,
    users: Ints,
    keys: Ints,
    spare_keys: Ints,
) -> None:
    """Tickets go out in order, so a merge only ever waits for blocks that are running."""
    gpu.await_previous_stage()
    sorts, merges = counters[at.SORT_ITEMS], counters[at.MERGE_ITEMS]
    tickets = sorts + merges * counters[at.MERGE_PASSES]
    while True:
        number, step = take_ticket(counters + at.SORT_TICKET, _TICKET), 0
        if number >= tickets:
            return
        if number >= sorts:
            number, step = (number - sorts) % merges, (number - sorts) // merges + 1
        bin, run = work_item(number, sort_extras, counters[at.SORT_EXTRAS], busiest_first)
        own = bins + at.BIN_WORDS * bin
        start, end = gpu.load2(own)
        runs = (end - start + RUN - 1) >> RUN_BITS
        passes = gpu.highest_bit(runs - 1) + 1
        if run >= runs or step > passes:
            continue
        # The two buffers take turns, so that the last step writes to `keys`.
        to_spare = ((passes - step) & 1) == 1
        target = (spare_keys if to_spare else keys) + 2 * start
        if step == 0:
            first = run * RUN
            count = min(end - start - first, RUN)
            _sort_run(users, keys + 2 * (start + first), target + 2 * first, count)
        else:
            _wait_for(own + at.RUNS_DONE, step * runs)
            source = (keys if to_spare else spare_keys) + 2 * start
            _merge_run(users, source, target, end - start, run, RUN << (step - 1))
        if step < passes:
            gpu.sync_block()
            if gpu.thread_index() == 0:
                gpu.fence()
                gpu.atomic_add(own + at.RUNS_DONE, 1)


def _wait_for(counter: Ints, value: int) -> None:
    if gpu.thread_index() == 0:
        while gpu.load_fresh(counter) < value:
            gpu.pause()
        gpu.fence()
    gpu.sync_block()


def _load_run(source: Ints, count: int) -> tuple[Key, ...]:
    """This thread's keys. Those past the end of the run have the slot −1."""
    thread = gpu.thread_index()
    return tuple(
        gpu.load2(source + 2 * thread + 2 * k * THREADS)
        if thread < count - k * THREADS
        else (-1, _LAST)
        for k in range(_EACH)
    )


def _sort_run(users: Ints, source: Ints, target: Ints, count: int) -> None:
    own = _load_run(source, count)
    nearest, shift = _clear_and_measure(own)
    places = tuple(
        gpu.fetch_add_shared(_BUCKETS + ((own[k][1] - nearest) >> shift), 1)
        if own[k][0] >= 0
        else 0
        for k in range(_EACH)
    )
    gpu.sync_block()
    _start_buckets(count)
    for k in unrolled(range(_EACH)):
        if own[k][0] >= 0:
            place = shared[_BUCKETS + ((own[k][1] - nearest) >> shift)] + places[k]
            shared[place] = own[k][0]
            shared[RUN + place] = own[k][1]
    gpu.sync_block()
    if shared[_FULLEST] > _CROWDED:
        _sort_bitonic(users, target, count)
        return
    for i in range(gpu.thread_index(), count, THREADS):
        slot, depth = shared[i], shared[RUN + i]
        bucket = _BUCKETS + ((depth - nearest) >> shift)
        rank = _rank(users, (slot, depth), shared[bucket], shared[bucket + 1])
        gpu.store2(target + 2 * rank, slot, depth)


def _clear_and_measure(own: tuple[Key, ...]) -> tuple[int, int]:
    """Empties the buckets. Returns the least depth, and the shift that maps depths to buckets."""
    thread = gpu.thread_index()
    for k in unrolled(range(0, RUN, 4 * THREADS)):
        gpu.store4_shared(_BUCKETS + k + 4 * thread, 0, 0, 0, 0)
    if thread < 3:
        shared[_NEAREST + thread] = -_LAST
    gpu.sync_block()
    nearest, farthest = _LAST, 0
    for k in unrolled(range(_EACH)):
        nearest = min(nearest, own[k][1])
        farthest = max(farthest, own[k][1] if own[k][0] >= 0 else 0)
    nearest, farthest = gpu.warp_max(-nearest), gpu.warp_max(farthest)
    if gpu.lane_index() == 0:
        gpu.atomic_max_shared(_NEAREST, nearest)
        gpu.atomic_max_shared(_FARTHEST, farthest)
    gpu.sync_block()
    nearest = -shared[_NEAREST]
    return nearest, max(gpu.highest_bit(shared[_FARTHEST] - nearest) + 1 - RUN_BITS, 0)


def _start_buckets(count: int) -> None:
    """Turns the size of each bucket into its start."""
    own = _BUCKETS + _EACH * gpu.thread_index()
    sizes = (gpu.load4_shared(own), gpu.load4_shared(own + 4))
    total, fullest = 0, 0
    for k in unrolled(range(_EACH)):
        total += sizes[k // 4][k % 4]
        fullest = max(fullest, sizes[k // 4][k % 4])
    if fullest > _CROWDED:
        gpu.atomic_max_shared(_FULLEST, fullest)
    start, _ = block_scan(total, _SCAN, threads=THREADS)
    for half in unrolled(range(2)):
        a, b, c, d = sizes[half]
        gpu.store4_shared(own + 4 * half, start, start + a, start + a + b, start + a + b + c)
        start += a + b + c + d
    if gpu.thread_index() == 0:
        shared[_BUCKETS + RUN] = count
    gpu.sync_block()


def _rank(users: Ints, key: Key, start: int, stop: int) -> int:
    slot, depth = key
    rank, not_behind = start, start
    for other in range(start, stop):
        other_depth = shared[RUN + other]
        rank += i32(other_depth < depth)
        not_behind += i32(other_depth <= depth)
    if not_behind > rank + 1:
        for other in range(start, stop):
            if shared[RUN + other] == depth and shared[other] != slot:
                rank += i32(users[shared[other]] < users[slot])
    return rank


def _sort_bitonic(users: Ints, target: Ints, count: int) -> None:
    """Every exchange puts the lesser key first, so the missing keys past `count` stay last."""
    thread = gpu.thread_index()
    for i in range(thread, count, THREADS):
        shared[_BUCKETS + i] = users[shared[i]]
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
        gpu.store2(target + 2 * i, shared[i], shared[RUN + i])


def _exchange(first: int, second: int) -> None:
    a = tuple(shared[first + column] for column in _COLUMNS)
    b = tuple(shared[second + column] for column in _COLUMNS)
    if (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] > b[1])):
        for k in unrolled(range(3)):
            shared[first + _COLUMNS[k]] = b[k]
            shared[second + _COLUMNS[k]] = a[k]


def _merge_run(users: Ints, source: Ints, target: Ints, total: int, run: int, width: int) -> None:
    """Moves one run's keys from a sorted stretch of `width` into the merge with its neighbour."""
    first = run * RUN
    own = _load_run(source + 2 * first, min(total - first, RUN))
    start = (first & -width) ^ width
    neighbour, length = source + 2 * start, min(total - start, width)
    # A binary search for each key, all in step so that their loads overlap.
    ahead = tuple(0 for k in range(_EACH))
    step = 1 << gpu.highest_bit(length) if length > 0 else 0
    while step > 0:
        probes = tuple(
            gpu.load2(neighbour + 2 * (min(ahead[k] + step, length) - 1)) for k in range(_EACH)
        )
        ahead = tuple(
            min(ahead[k] + step, length) if _precedes(users, probes[k], own[k]) else ahead[k]
            for k in range(_EACH)
        )
        step >>= 1
    place = (first & ~width) + gpu.thread_index()
    for k in unrolled(range(_EACH)):
        if own[k][0] >= 0:
            gpu.store2(target + 2 * (place + k * THREADS + ahead[k]), own[k][0], own[k][1])


def _precedes(users: Ints, first: Key, second: Key) -> bool:
    if first[1] == second[1]:
        earlier: bool = users[first[0]] < users[second[0]]
        return earlier
    return first[1] < second[1]
