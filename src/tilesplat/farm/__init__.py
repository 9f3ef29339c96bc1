"""Jobs for several GPUs, and for many machines."""

from tilesplat.farm.folder import render_folder
from tilesplat.farm.pool import RendererPool

__all__ = ["RendererPool", "render_folder"]
