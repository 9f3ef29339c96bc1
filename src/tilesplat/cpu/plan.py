"""Cuts a frame into jobs, from the clusters' boxes alone."""

from typing import NamedTuple

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.cpu.compiler import kernel
from tilesplat.cpu.layout import BOTTOM, LEFT, RIGHT, TOP, Projected

_JOBS_PER_THREAD = 32
_LONGEST_RUN = 8


class Plan(NamedTuple):
    """A job is a run of bins along a row, which mostly read the same clusters."""

    first_bins: Array  # [jobs] int64, heaviest job first
    run: int  # bins in a job
    longest_list: int  # an upper bound


def plan(projected: Projected, rows: int, columns: int, thread_count: int) -> Plan:
    changes = np.zeros((rows + 1, columns + 1), np.int64)
    _mark_corners(projected.cluster_boxes, projected.cluster_counts, changes)
    bounds = changes.cumsum(axis=0).cumsum(axis=1)[:rows, :columns].ravel()
    run = min(len(bounds) // (_JOBS_PER_THREAD * thread_count) + 1, _LONGEST_RUN)
    weights = np.add.reduceat(bounds, np.arange(0, len(bounds), run))
    return Plan(run * np.argsort(-weights), run, int(bounds.max()))


@kernel
def _mark_corners(boxes: Array, counts: Array, changes: Array) -> None:
    """Summed along both axes, `changes` becomes the splats of all the clusters over each bin."""
    for cluster in range(len(counts)):
        count = counts[cluster]
        if count:
            left, right = boxes[LEFT, cluster], boxes[RIGHT, cluster] + 1
            top, bottom = boxes[TOP, cluster], boxes[BOTTOM, cluster] + 1
            changes[top, left] += count
            changes[top, right] -= count
            changes[bottom, left] -= count
            changes[bottom, right] += count
