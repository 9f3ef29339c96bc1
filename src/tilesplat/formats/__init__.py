"""Readers and writers for scenes, cameras, images and video."""

from tilesplat.formats.cameras import load_cameras
from tilesplat.formats.scenes import load

__all__ = ["load", "load_cameras"]
