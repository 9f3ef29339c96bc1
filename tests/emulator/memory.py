"""Pointers that check their bounds, into memory that starts out as garbage."""

import bisect

import numpy as np


class Allocation:
    def __init__(self, size, borrowed=None):
        """New memory, or else the `borrowed` bytes of another library."""
        if borrowed is None:
            padded = np.full(size + 19, 0xFF, np.uint8)  # NaN as floats, -1 as integers
            borrowed = padded[-padded.ctypes.data % 16 :]
        self.bytes = borrowed[:size]
        self.address = self.bytes.ctypes.data
        self.ints = memoryview(self.bytes[: size & -4].view(np.int32))
        self.floats = self.bytes[: size & -4].view(np.float32)


class Pointer:
    __slots__ = ("allocation", "index", "values")

    def __init__(self, allocation, index, values):
        self.allocation, self.index, self.values = allocation, index, values

    def __add__(self, offset):
        return Pointer(self.allocation, self.index + offset, self.values)

    def __getitem__(self, offset):
        assert offset >= 0, "the compiler takes an index as unsigned"
        assert self.index + offset >= 0, "read before the start of a buffer"
        return self.values[self.index + offset]

    def __setitem__(self, offset, value):
        assert offset >= 0, "the compiler takes an index as unsigned"
        assert self.index + offset >= 0, "write before the start of a buffer"
        assert isinstance(value, int) == (self.values is self.allocation.ints), type(value)
        self.values[self.index + offset] = value

    def cast(self, kind):
        """`kind` is "ints" or "floats"."""
        return Pointer(self.allocation, self.index, getattr(self.allocation, kind))


class Heap:
    def __init__(self):
        self.allocations = {}

    @property
    def size(self):
        return sum(len(each.bytes) for each in list(self.allocations.values()))

    def allocate(self, size):
        allocation = Allocation(size)
        self.allocations[allocation.address] = allocation
        return allocation.address

    def pointer(self, address, kind):
        if address == 0:  # Nothing can be read or written through it.
            return Pointer(Allocation(0), 0, ())
        starts = sorted(self.allocations)
        allocation = self.allocations[starts[bisect.bisect(starts, address) - 1]]
        assert address - allocation.address < len(allocation.bytes), "a stray address"
        return Pointer(allocation, (address - allocation.address) // 4, getattr(allocation, kind))
