"""Lists one bin's splats, by testing the boxes of the clusters and then of their splats.

No list outlives its bin, so memory does not grow with the number of (splat, bin) pairs.
"""

from tilesplat.cpu.compiler import inline
from tilesplat.cpu.layout import BOTTOM, CLUSTER, LEFT, RIGHT, TOP, Projected
from tilesplat.cpu.primitives import Pointer, at, bits_of, lowest_bit, ranges_holding


@inline
def fill(projected: Projected, column: int, row: int, items: Pointer) -> int:
    """Writes an int64 for each splat, its key's bits above its slot, and returns how many."""
    count, padded = 0, projected.cluster_boxes.shape[1]
    for first in range(0, padded, 64):
        clusters = _boxes_holding(at(projected.cluster_boxes, first), padded, column, row)
        while clusters:
            cluster = first + lowest_bit(clusters)
            clusters &= clusters - 1
            count = _add_cluster(projected, cluster, column, row, items, count)
    return count


@inline
def _add_cluster(
    projected: Projected, cluster: int, column: int, row: int, items: Pointer, count: int
) -> int:
    boxes, keys = at(projected.boxes, 4 * CLUSTER * cluster), at(projected.keys, 0)
    for first in range(0, CLUSTER, 64):
        splats = _boxes_holding(at(boxes, first), CLUSTER, column, row)
        while splats:
            slot = cluster * CLUSTER + first + lowest_bit(splats)
            splats &= splats - 1
            items[count] = bits_of(keys[slot]) << 32 | slot
            count += 1
    return count


@inline
def _boxes_holding(boxes: Pointer, stride: int, column: int, row: int) -> int:
    across = ranges_holding(at(boxes, LEFT * stride), at(boxes, RIGHT * stride), column)
    return across & ranges_holding(at(boxes, TOP * stride), at(boxes, BOTTOM * stride), row)
