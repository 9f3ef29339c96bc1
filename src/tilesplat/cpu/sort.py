"""Sorts one bin's list in linear time. An item is an int64: a key above a slot."""

import numpy as np

from tilesplat.cpu.compiler import inline
from tilesplat.cpu.primitives import Pointer, at, bit_length, local

SLOT_MASK = 0xFFFFFFFF
_SHORT = 20  # Lists up to this long are sorted by insertion.
_MOST_BITS = 10
_MOST_DIGITS = 1 << _MOST_BITS


@inline
def sort(items: Pointer, spare: Pointer, count: int, indices: Pointer) -> None:
    """Orders by key, and equal keys by `indices[slot]`, which then replaces them."""
    _sort_by_key(items, spare, count)
    start = 0
    while start < count - 1:
        end = start + 1
        while end < count and (items[start] ^ items[end]) >> 32 == 0:
            end += 1
        if end - start > 1:
            for place in range(start, end):
                slot = items[place] & SLOT_MASK
                items[place] = indices[slot] << 32 | slot
            _sort_by_key(at(items, start), spare, end - start)
        start = end


@inline
def _sort_by_key(items: Pointer, spare: Pointer, count: int) -> None:
    if count <= _SHORT:
        _insertion_sort(items, count)
    else:
        _radix_sort(items, spare, count)


@inline
def _insertion_sort(items: Pointer, count: int) -> None:
    for end in range(1, count):
        item, place = items[end], end
        while place and items[place - 1] > item:
            items[place] = items[place - 1]
            place -= 1
        items[place] = item


@inline
def _radix_sort(items: Pointer, spare: Pointer, count: int) -> None:
    """Least digit first, over only the bits in which this list's keys differ."""
    least = most = np.int32(items[0] >> 32)
    for place in range(count):
        key = np.int32(items[place] >> 32)
        least, most = min(least, key), max(most, key)
    bits, base = bit_length(most - least), int(least) << 32
    widest = min(bit_length(count), _MOST_BITS)
    passes = (bits + widest - 1) // widest
    source, target = items, spare
    for done in range(passes):
        low, high = bits * done // passes, bits * (done + 1) // passes
        _distribute(source, target, count, base, 32 + low, (1 << (high - low)) - 1)
        source, target = target, source
    for place in range(count if passes % 2 else 0):
        items[place] = spare[place]


@inline
def _distribute(
    source: Pointer, target: Pointer, count: int, base: int, shift: int, mask: int
) -> None:
    starts = local(_MOST_DIGITS, np.uint32)
    for digit in range(mask + 1):
        starts[digit] = 0
    for place in range(count):
        starts[(source[place] - base) >> shift & mask] += 1
    total = 0
    for digit in range(mask + 1):
        starts[digit], total = total, total + starts[digit]
    for place in range(count):
        item = source[place]
        digit = (item - base) >> shift & mask
        start = starts[digit]
        target[start], starts[digit] = item, start + 1
