"""Fills in a view (see view.py) on the host, once a frame and scene."""

import math
from collections.abc import Sequence
from struct import Struct

import numpy as np

from tilesplat.core.backend import Shot
from tilesplat.core.options import Settings
from tilesplat.maths.lenses import lens_values

_THREE_FLOATS = Struct("3f")
_HUGE = 3e38  # Near the largest float32.


def view_values(
    shot: Shot, settings: Settings, scene_index: int, origin: Sequence[float]
) -> tuple[float, ...]:
    """The `VIEW_LENGTH` numbers for one scene, whose positions are stored relative to `origin`."""
    camera = shot.camera
    rotation, (x, y, z) = camera.rotation, camera.position
    if shot.poses is not None:
        pose = shot.poses[scene_index]
        rotation = (camera.world_to_camera[:3, :3] @ pose[:3, :3]).ravel().tolist()
        x, y, z = np.linalg.solve(pose[:3, :3], camera.position - pose[:3, 3]).tolist()
    x, y, z = x - origin[0], y - origin[1], z - origin[2]
    high = _THREE_FLOATS.unpack(_THREE_FLOATS.pack(x, y, z))
    limits, parameters = lens_values(camera.lens, camera.intrinsics, camera.width, camera.height)
    return (
        *rotation,
        *high,
        x - high[0],
        y - high[1],
        z - high[2],
        settings.scale,
        *camera.intrinsics,
        *limits,
        min(shot.near, _HUGE),
        min(camera.far, _HUGE),
        settings.filter_size,
        math.log2(settings.alpha_cutoff),
        *parameters,
    )
