"""What lies behind and among the splats: a background and a mesh renderer's buffers."""

import numpy as np
from numpy.typing import ArrayLike

from tilesplat.core.arrays import Array, as_array, as_finite, as_image, as_rigid
from tilesplat.core.errors import InputError


class Sky:
    """An equirectangular sRGB image at infinity, sampled bilinearly.

    It shows what `Camera.equirectangular(world_to_sky, ...)` would have seen: by default +z of
    the world is in the middle of the image and −y is at the top.
    """

    def __init__(self, image: ArrayLike, world_to_sky: ArrayLike | None = None) -> None:
        self.image = as_image("the sky", image)  # [H, W, 3] float32
        pose = np.eye(4) if world_to_sky is None else as_rigid("world_to_sky", world_to_sky)
        self.rotation = pose[:3, :3]


class MeshBuffer:
    """The sRGB colour and the depth of opaque geometry, from a mesh renderer.

    Depth means what it does in `Frame.depth`. Zero, a negative number, NaN and infinity all mark
    a pixel with no geometry.
    """

    def __init__(self, rgb: ArrayLike, depth: ArrayLike) -> None:
        self.rgb = as_image("the mesh's rgb", rgb)  # [H, W, 3] float32
        depth = as_array("the mesh's depth", depth, self.rgb.shape[:2], np.float32)
        # [H, W] float32, infinite where there is no geometry
        self.depth = np.ascontiguousarray(np.where(depth > 0, depth, np.float32(np.inf)))
        self.depth.flags.writeable = False


Color = tuple[float, ...]
Background = Color | Array | Sky  # a colour, a float32 [H, W, 3] image or a sky, all in sRGB
BLACK: Color = (0.0, 0.0, 0.0)


def as_background(value: object) -> Background:
    """Check a colour, an image or a sky."""
    if isinstance(value, Sky):
        return value
    if np.ndim(value) == 3:  # type: ignore[arg-type]
        return as_image("the background", value)
    color = as_finite("the background colour", value, (3,))
    if np.asarray(value).dtype.kind in "iu" and color.max() > 1:
        raise InputError(f"a background colour runs from 0 to 1, not to 255: got {value}")
    return tuple(color.tolist())
