"""Levels of detail: a tree of ever coarser stand-ins for a scene's splats.

A node is `NODE` splats. The leaves are the scene's own splats, in `order`. Each further node is
the next `NODE` of `merged`, and stands for up to `BRANCHES` nodes of the level below.
"""

from typing import NamedTuple

from tilesplat.core.arrays import Array
from tilesplat.core.scene import Scene

NODE = 256  # a whole number of clusters on every back end
BRANCHES = 4

# nodes[node], all float32. Lengths are in the scene's units, and positions from its `origin_of`.
LOW, HIGH = 0, 4  # 3 each: a box about the means of the leaves below
ERROR = 3  # how far merging has moved those splats; negative for a leaf
TO_PARENT = 7  # how many nodes further on the parent is; 0 for the root
NODE_WORDS = 8


class Levels(NamedTuple):
    order: Array  # [N] int32: the user's index of each splat of the leaves, the invalid ones last
    valid: int  # how many of them are valid
    merged: Scene  # Splats of no opacity fill up its nodes.
    sources: Array  # [merged] int32: the user's index of the splat that weighs most in each
    nodes: Array  # [nodes, NODE_WORDS]

    @property
    def leaves(self) -> int:
        return len(self.nodes) - len(self.merged) // NODE
