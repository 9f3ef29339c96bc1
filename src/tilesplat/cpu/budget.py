"""Decides which arrays are in the process's own memory. The rest are in temporary files.

The system keeps as much of such a file in memory as it can spare, and takes it back when it must.
"""

import math
import mmap
import os
import re
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.core.errors import OutOfMemoryError


class Budget:
    """Lends up to `limit` bytes, or what the system has free, to one thread at a time."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit or _available_bytes()
        self._lent = 0
        self._returned: list[int] = []  # Finalisers add to this, on any thread.

    def empty(self, shape: tuple[int, ...], dtype: Any, part: float = 1.0) -> Array:
        """In memory, if no more than `part` of the budget is then in use."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        while self._returned:
            self._lent -= self._returned.pop()
        if size == 0 or self._lent + size <= part * self._limit:
            with suppress(MemoryError):
                array = np.empty(shape, dtype)
                self._lent += size
                weakref.finalize(array, self._returned.append, size)
                return array
        return np.ndarray(shape, dtype, _mapped_file(size))


def memory_bytes(arrays: Iterable[Array]) -> int:
    """The size of those arrays that are not in files."""
    return sum(array.nbytes for array in arrays if not _is_in_file(array))


def _is_in_file(array: Any) -> bool:
    return _is_in_file(array.base) if isinstance(array, np.ndarray) else array is not None


def _available_bytes() -> float:
    """Only Linux says. Other systems grow their swap files instead of ending the process."""
    with suppress(OSError):
        if found := re.search(r"MemAvailable: +(\d+) kB", Path("/proc/meminfo").read_text()):
            return int(found[1]) << 10
    return math.inf


def _mapped_file(size: int) -> mmap.mmap:
    try:
        with tempfile.TemporaryFile(prefix="tilesplat") as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):  # A full disk must fail now, not at a page fault.
                os.posix_fallocate(file.fileno(), 0, size)
            return mmap.mmap(file.fileno(), size)
    except OSError as error:
        raise OutOfMemoryError(
            f"{size:,} bytes fit neither in memory nor in a temporary file ({error.strerror}): "
            "set TMPDIR to a folder with more room"
        ) from error
