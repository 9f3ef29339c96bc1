"""Runs one block: a greenlet for each thread, warp by warp from barrier to barrier."""

import threading

import numpy as np
from greenlet import getcurrent, greenlet

from emulator.memory import Allocation

BARRIER = object()
running = threading.local()  # .block is the one on this thread


class Block:
    def __init__(self, heap, index, count, shared_words):
        self.heap, self.index, self.count = heap, index, count
        self.shared = Allocation(4 * shared_words)
        self.thread = 0
        self.scheduler = getcurrent()

    def run(self, function, arguments, threads):
        running.block = self

        def thread(_):
            np.seterr(all="ignore")  # Each greenlet has its own setting.
            function(*arguments)

        warps = {first: [greenlet(thread) for _ in range(32)] for first in range(0, threads, 32)}
        while warps:
            waiting = {first: lanes for first, lanes in warps.items() if self._resume(first, lanes)}
            assert len(waiting) in (0, len(warps)), "some warps never reached a barrier"
            # Alternating the order shows up code that counts on one.
            warps = dict(reversed(waiting.items()))

    def _resume(self, first, lanes):
        """Runs a warp until it waits at a barrier (True) or ends (False)."""
        replies = [None] * 32
        while True:
            requests = []
            for self.thread, lane in enumerate(lanes, first):
                requests.append(lane.switch(replies[self.thread - first]))
            if not any(requests):
                return False
            operations = {request and request[0] for request in requests}
            assert len(operations) == 1, f"the lanes of a warp went different ways: {operations}"
            operation = operations.pop()
            if operation is BARRIER:
                return True
            replies = operation([request[1] for request in requests])


def collective(operation):
    """A primitive for one lane, from a function of all 32 lanes' arguments to their results."""
    return lambda *arguments: running.block.scheduler.switch((operation, arguments))
