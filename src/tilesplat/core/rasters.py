"""The images that a frame is composited with, kept in the form in which they came.

The GPU back end converts them itself. A few bytes a pixel then cross the bus, or none.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tilesplat.core.arrays import Array, as_array, as_colors, as_image, check_pixels, check_shape
from tilesplat.core.errors import InputError

_DEPTH_TYPES = ("float32", "float16")
_COLOR_TYPES = (*_DEPTH_TYPES, "uint8")


class GpuArray(NamedTuple):
    """An array of any library that has `__cuda_array_interface__`."""

    owner: object
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: np.dtype[Any]


class Raster:
    """sRGB colours [H, W, 3], or depths [H, W]."""

    def __init__(self, name: str, source: Array | GpuArray) -> None:
        self.name, self.source = name, source
        self.size: tuple[int, ...] = source.shape[:2]
        self.is_depth, self.on_gpu = len(source.shape) == 2, isinstance(source, GpuArray)

    @cached_property
    def floats(self) -> Array:
        """Read-only float32 in host memory. A depth that marks no geometry is infinite."""
        if isinstance(self.source, GpuArray):
            raise InputError(f"{self.name} is on a GPU, but is needed on the host: copy it there")
        if not self.is_depth:
            return as_image(self.name, self.source)
        depth = np.ascontiguousarray(np.where(self.source > 0, self.source, np.float32(np.inf)))
        depth.flags.writeable = False
        return depth


def color_raster(name: str, value: object, copy: bool) -> Raster:
    """An array on a GPU is never copied, and its values are checked when it is drawn."""
    shape = "H", "W", 3
    if found := _on_gpu(name, value, shape, _COLOR_TYPES):
        return Raster(name, found)
    array = as_colors(name, value, shape)
    if array.dtype not in _COLOR_TYPES:
        return Raster(name, as_image(name, array))
    check_pixels(name, array)
    return Raster(name, array.copy() if copy else array)


def depth_raster(name: str, value: object, size: tuple[int, ...]) -> Raster:
    found = _on_gpu(name, value, size, _DEPTH_TYPES)
    return Raster(name, found or as_array(name, value, size, np.float32).copy())


def _on_gpu(
    name: str, value: object, shape: tuple[int | str, ...], types: tuple[str, ...]
) -> GpuArray | None:
    try:
        interface = getattr(value, "__cuda_array_interface__", None)
    except RuntimeError as error:  # torch's, for a tensor that needs gradients
        raise InputError(f"{name} cannot be read: {error}") from error
    if interface is None:
        return None
    actual, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    check_shape(name, actual, shape)
    if 0 in actual:
        raise InputError(f"{name} has no pixels")
    if dtype not in types:
        raise InputError(f"on a GPU, {name} must be {' or '.join(types)}")
    dense = (dtype.itemsize * math.prod(actual[axis + 1 :]) for axis in range(len(actual)))
    return GpuArray(
        value, interface["data"][0], actual, (*(interface.get("strides") or dense),), dtype
    )
