"""A fast renderer for 3D Gaussian splats, for NVIDIA GPUs and CPUs."""

from tilesplat.core.camera import Camera
from tilesplat.core.compositing import MeshBuffer, Sky
from tilesplat.core.errors import (
    DeviceError,
    FormatError,
    InputError,
    LimitError,
    MissingExtraError,
    OutOfMemoryError,
    TilesplatError,
)
from tilesplat.core.frame import Frame, Stats
from tilesplat.core.lens import Lens
from tilesplat.core.options import Options
from tilesplat.core.scene import Metadata, Scene
from tilesplat.formats import edit, load, load_cameras, save
from tilesplat.renderer import Renderer

__all__ = [
    "Camera",
    "DeviceError",
    "FormatError",
    "Frame",
    "InputError",
    "Lens",
    "LimitError",
    "MeshBuffer",
    "Metadata",
    "MissingExtraError",
    "Options",
    "OutOfMemoryError",
    "Renderer",
    "Scene",
    "Sky",
    "Stats",
    "TilesplatError",
    "edit",
    "load",
    "load_cameras",
    "save",
]
