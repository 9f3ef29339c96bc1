"""Edits for readers: they overwrite a scene that nothing else holds, and so need no second one."""

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.core.scene import Scene
from tilesplat.formats import edit
from tilesplat.formats.blocks import BLOCK, blocks

_ARRAYS = ("means", "quats", "scales", "opacities", "sh")


def transform(scene: Scene, matrix: Array) -> Scene:
    """`edit.transform`, for a scene with no extras and no camera."""
    if len(scene) <= 4 * BLOCK or np.array_equal(matrix, np.eye(4)):
        return edit.transform(scene, matrix)
    if edit.ends_far(scene, matrix):
        scene = scene.replace(means=scene.means.astype(np.float64))
    for block in blocks(len(scene), 4 * BLOCK):
        part = edit.select(scene, block)
        part.bulk = scene.bulk  # It is slow to find, and only decides the precision.
        moved = edit.transform(part, matrix)
        for name in _ARRAYS:
            getattr(part, name)[:] = getattr(moved, name)
    return scene.replace()


def keep(scene: Scene, mask: Array) -> Scene:
    """`edit.select`, for a scene with no extras."""
    end = 0
    for block in blocks(len(scene)):
        part = edit.select(edit.select(scene, block), mask[block])
        for name in _ARRAYS:
            getattr(scene, name)[end : end + len(part)] = getattr(part, name)
        end += len(part)
    return edit.select(scene, slice(end))
