"""Spreading NumPy's, Pillow's and zlib's work over the cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_MOST_THREADS = 32
_NAME = "tilesplat worker"


def is_worker() -> bool:
    """Whether this thread is one of `in_parallel`'s, whose fellows have the other cores."""
    return threading.current_thread().name.startswith(_NAME)


def in_parallel(work: Callable[[T], R], items: Iterable[T], threads: int = CORES) -> Iterator[R]:
    """`map` on threads, in order, holding an item for each thread and two more."""
    threads = min(threads, _MOST_THREADS)
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, _NAME)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            while len(pending) >= threads + 2 or (pending and pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
