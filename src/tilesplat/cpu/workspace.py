"""Buffers that frames reuse."""

import math
import os
from typing import Any

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.cpu.budget import Budget, memory_bytes
from tilesplat.cpu.layout import CLUSTER, NOWHERE, RECORD, Projected

_CACHE_LINE = 64
_HEADROOM = 1.25


class Workspace:
    """Named buffers that grow as needed. What they hold does not last from frame to frame."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._process = budget, os.getpid()
        self._buffers: dict[object, Array] = {}

    @property
    def nbytes(self) -> int:
        return memory_bytes(self._buffers.values())

    def array(self, name: object, dtype: Any, *shape: int) -> Array:
        """An array that starts on a cache line."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if name not in self._buffers or len(self._buffers[name]) < size:
            self._buffers.pop(name, None)
            memory = self._budget.empty((int(size * _HEADROOM) + _CACHE_LINE,), np.uint8)
            self._buffers[name] = memory[-memory.ctypes.data % _CACHE_LINE :]
        return np.ndarray(shape, dtype, self._buffers[name])

    def projected(self, clusters: int, with_normals: bool) -> Projected:
        """Room for this many projected clusters."""
        if self._process != os.getpid():  # A forked process would share those that are in files.
            self._buffers, self._process = {}, os.getpid()
        slots = clusters * CLUSTER
        cluster_boxes = self.array("cluster boxes", np.int16, 4, clusters + -clusters % 64)
        cluster_boxes[:, clusters:] = NOWHERE
        return Projected(
            records=self.array("records", np.float32, slots, RECORD),
            keys=self.array("keys", np.float32, slots),
            indices=self.array("indices", np.int32, slots),
            normals=self.array("normals", np.float32, slots * with_normals, 3),
            boxes=self.array("boxes", np.int16, clusters, 4, CLUSTER),
            cluster_boxes=cluster_boxes,
            cluster_counts=self.array("cluster counts", np.int32, clusters),
        )
