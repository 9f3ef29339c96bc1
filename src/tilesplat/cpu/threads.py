"""Runs kernels on a pool of Python threads, which is safe to share and to fork."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numba

from tilesplat.core.errors import InputError

T = TypeVar("T")
MAX_THREADS = 1024


def thread_count() -> int:
    """TILESPLAT_THREADS; or else NUMBA_NUM_THREADS, or the cores that this process may use."""
    given = os.environ.get("TILESPLAT_THREADS") or str(numba.config.NUMBA_NUM_THREADS)
    if not (given.isdecimal() and 1 <= int(given) <= MAX_THREADS):
        raise InputError(f"TILESPLAT_THREADS must be from 1 to {MAX_THREADS}, not {given!r}")
    return int(given)


def run(task: Callable[[int], T], count: int) -> list[T]:
    """`task(0)` to `task(count - 1)` at once, the first on this thread. All end before it does."""
    others = [_pool().submit(task, thread) for thread in range(1, count)]
    try:
        return [task(0), *(other.result() for other in others)]
    finally:
        wait(others)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MAX_THREADS, "tilesplat")  # It starts threads only as needed.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
