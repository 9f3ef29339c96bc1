"""Rendering with gradients, for PyTorch, on CUDA and on the CPU."""

from tilesplat.core.errors import import_extra

import_extra("torch", "torch", "rendering with gradients")

from tilesplat.autograd.rendering import Rendering, render  # noqa: E402

__all__ = ["Rendering", "render"]
