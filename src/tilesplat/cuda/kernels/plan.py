"""Gives each bin room for its list, and orders the work of `sort` and `blend`, busiest first.

One block does it all, in shared memory.
"""

from tilesplat.cuda.kernels import layout as at
from tilesplat.cuda.kernels.collectives import block_scan
from tilesplat.cuda.kernels.sort import RUN
from tilesplat.cuda.toolchain import primitives as gpu
from tilesplat.cuda.toolchain.primitives import Ints, shared
from tilesplat.maths.scalar import f32

THREADS = 1024
TOO_MANY = 2**31 - 1

# Shared memory, after the bound of each bin.
_CLASSES = at.MAX_BINS  # bins by the length of their lists, longest first
_CLASS_COUNT = 256
_SCANS = _CLASSES + _CLASS_COUNT
_COARSE_TOTAL, _LONGEST, _SORT_EXTRAS, _BLEND_EXTRAS, _LAYERS = range(_SCANS + 96, _SCANS + 101)
SHARED_WORDS = _LAYERS + 1


def plan(
    frame: Ints,
    counters: Ints,
    bins: Ints,
    busiest_first: Ints,
    sort_extras: Ints,
    blend_extras: Ints,
    status: Ints,
    pair_capacity: int,
    layer_capacity: int,
    chunk: int,
    most_parts: int,
) -> None:
    """Lists are cut into whole chunks for `blend`, and into about `most_parts` parts in all."""
    thread = gpu.thread_index()
    if thread < SHARED_WORDS - _CLASSES:
        shared[_CLASSES + thread] = 0
    gpu.await_previous_stage()
    count = frame[at.COLUMNS] * frame[at.ROWS]
    share = (count + THREADS - 1) >> 10
    first = min(thread * share, count)
    stop = min(first + share, count)
    room = _bound_lists(bins, frame[at.COLUMNS], count, first, stop)
    start, pairs = block_scan(room, _SCANS + 32, threads=THREADS)
    if shared[_COARSE_TOTAL] >= 1 << 17:  # The true total may have wrapped.
        pairs = TOO_MANY
    if pairs > pair_capacity:
        status[at.PAIRS_NEEDED], status[at.LAYERS_NEEDED] = pairs, 0
        return

    in_class = shared[_CLASSES + thread] if thread < _CLASS_COUNT else 0
    ahead, _ = block_scan(in_class, _SCANS + 64, threads=THREADS)
    if thread < _CLASS_COUNT:
        shared[_CLASSES + thread] = ahead
    gpu.sync_block()
    part_length = (pairs // (most_parts * chunk) + 1) * chunk if most_parts else TOO_MANY
    for bin in range(first, stop):
        bound = shared[bin]
        busiest_first[gpu.fetch_add_shared(_CLASSES + _class_of(bound), 1)] = bin
        parts, layer = min(bound, 1), 0
        if bound > part_length:
            parts = (bound - 1) // part_length + 1
            layer = gpu.fetch_add_shared(_LAYERS, parts)
            _add_extras(blend_extras, _BLEND_EXTRAS, bin, parts)
        if bound > RUN:
            _add_extras(sort_extras, _SORT_EXTRAS, bin, (bound - 1) // RUN + 1)
        gpu.store4(bins + at.BIN_WORDS * bin, start, start, parts, layer)
        start += bound
    gpu.sync_block()
    if thread == 0:
        status[at.PAIRS_NEEDED], status[at.LAYERS_NEEDED] = pairs, shared[_LAYERS]
        if shared[_LAYERS] <= layer_capacity:
            _release_work(counters, count)


def _bound_lists(bins: Ints, columns: int, count: int, first: int, stop: int) -> int:
    """Sums the corners down and then across. Returns the room that this thread's bins need."""
    thread = gpu.thread_index()
    for bin in range(thread, count, THREADS):
        shared[bin] = bins[at.BIN_WORDS * bin + at.CORNERS]
        gpu.store4(bins + at.BIN_WORDS * bin + at.RUNS_DONE, 0, 0, 0, 0)
    gpu.sync_block()
    if thread < columns:
        down = 0
        for bin in range(thread, count, columns):
            down += shared[bin]
            shared[bin] = down
    gpu.sync_block()
    change = 0
    for bin in range(first, stop):
        change += shared[bin]
    bound, _ = block_scan(change, _SCANS, threads=THREADS)
    room = 0
    for bin in range(first, stop):
        bound += shared[bin]
        shared[bin] = bound
        room += bound
        gpu.fetch_add_shared(_CLASSES + _class_of(bound), 1)
        if bound > RUN:
            gpu.fetch_add_shared(_COARSE_TOTAL, bound >> at.BIN_BITS)
            gpu.atomic_max_shared(_LONGEST, bound)
    return room


def _class_of(bound: int) -> int:
    """Eight classes to an octave. The last is for empty bins alone."""
    eighths: int = (gpu.as_int(f32(bound)) >> 20) - 8 * 127 + 1
    return _CLASS_COUNT - 1 - max(eighths, 0)


def _add_extras(extras: Ints, counter: int, bin: int, parts: int) -> None:
    first = gpu.fetch_add_shared(counter, parts - 1)
    for part in range(1, parts):
        extras[first + part - 1] = bin + (part << at.BIN_BITS)


def _release_work(counters: Ints, count: int) -> None:
    """By now each class holds the number of bins in it and in those ahead of it."""
    sort_extras, blend_extras = shared[_SORT_EXTRAS], shared[_BLEND_EXTRAS]
    counters[at.FILL_ITEMS] = counters[at.FILL_EXTRAS] + counters[at.VISIBLE_CLUSTERS]
    counters[at.SORT_EXTRAS], counters[at.BLEND_EXTRAS] = sort_extras, blend_extras
    counters[at.SORT_ITEMS] = sort_extras + shared[_CLASSES + _class_of(2)]
    counters[at.MERGE_ITEMS] = sort_extras + shared[_CLASSES + _class_of(RUN)]
    counters[at.MERGE_PASSES] = gpu.highest_bit(max(shared[_LONGEST] - 1, 0) // RUN) + 1
    counters[at.BLEND_ITEMS] = blend_extras + count
