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
from tilesplat.formats.images import save_image
from tilesplat.formats.video import save_video
from tilesplat.renderer import Renderer
from tilesplat.tools.demo.scene import demo_scene, demo_sky
from tilesplat.tools.framing import frame_scene
from tilesplat.tools.metrics import psnr, ssim
from tilesplat.tools.paths import orbit, smooth_path
from tilesplat.tools.pictures import picture
from tilesplat.viewer.launch import view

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
    "demo_scene",
    "demo_sky",
    "edit",
    "frame_scene",
    "load",
    "load_cameras",
    "orbit",
    "picture",
    "psnr",
    "save",
    "save_image",
    "save_video",
    "smooth_path",
    "ssim",
    "view",
]
