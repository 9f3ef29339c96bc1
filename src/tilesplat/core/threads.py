"""Spreading NumPy's, Pillow's and zlib's work over the cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MOST_THREADS = 32


def in_parallel(work: Callable[[T], R], items: Iterable[T], threads: int = CORES) -> Iterator[R]:
    """`map` on threads, in order, holding an item for each thread and two more."""
    threads = min(threads, _MOST_THREADS)
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while len(pending) >= threads + 2 or (pending and pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
