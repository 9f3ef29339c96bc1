"""What Apple's SHARP puts after the splats: its photo's camera, and the colour space."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.core.camera import Camera
from tilesplat.core.scene import Element, Metadata
from tilesplat.formats.ply.header import TYPES


def implied_by(elements: Sequence[Element]) -> Metadata:
    named = {element.name: element for element in elements}

    def values(name: str) -> Array:
        (only,) = named[name].properties
        return np.frombuffer(named[name].data, "<" + TYPES[only.split()[0]])

    metadata = Metadata()
    with suppress(LookupError, ValueError):  # Another tool may use these names for other things.
        linear = values("color_space")[0] == 1
        metadata = Metadata(color_space="linear" if linear else "srgb", blend_space="linear")
    with suppress(LookupError, ValueError):
        width, height = values("image_size").tolist()
        pose, matrix = values("extrinsic").reshape(-1, 4), values("intrinsic").reshape(3, 3)
        metadata = replace(metadata, camera=Camera(pose, matrix, width, height))
    return metadata


def with_camera(elements: Sequence[Element], camera: Camera | None) -> list[Element]:
    """The elements, with the pose in them brought up to date if the scene has been moved."""
    stored = implied_by(elements).camera
    if not camera or not stored or np.array_equal(camera.world_to_camera, stored.world_to_camera):
        return list(elements)
    pose = camera.world_to_camera.astype("<f4").tobytes()
    moved = Element("extrinsic", 16, ("float extrinsic",), pose)
    return [moved if element.name == moved.name else element for element in elements]
