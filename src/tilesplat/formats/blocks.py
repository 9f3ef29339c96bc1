"""Work on many splats in blocks that fit a core's cache, on a few threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np

T = TypeVar("T")
U = TypeVar("U")

BLOCK = 16384  # splats
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
THREADS = min(_CORES or 1, 8)  # More would only queue for the interpreter and for memory.


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def in_threads(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Results in order, with only a few held at a time. NaN and overflow raise no warning."""

    def quietly(item: T) -> U:
        with np.errstate(all="ignore"):
            return work(item)

    with ThreadPoolExecutor(THREADS) as pool:
        pending: deque[Future[U]] = deque()
        for item in items:
            pending.append(pool.submit(quietly, item))
            if len(pending) > 2 * THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def for_blocks(work: Callable[[slice], object], count: int, size: int = BLOCK) -> None:
    for _ in in_threads(work, blocks(count, size)):
        pass
