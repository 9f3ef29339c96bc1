"""Takes a cluster's points through a lens. Only this much is compiled for each lens."""

from functools import cache
from typing import Any

import numpy as np

from tilesplat.cpu.compiler import callback, inline
from tilesplat.cpu.layout import CLUSTER
from tilesplat.cpu.primitives import CALLBACK, Pointer, local
from tilesplat.maths.lenses import LENSES
from tilesplat.maths.scalar import ONE, ZERO, Vec3
from tilesplat.maths.view import VIEW_LENGTH

# Planes of 256 float32. The lens reads the first, in camera axes, and writes the rest.
POINT, SEEN, PIXEL_X, PIXEL_Y, X_GRADIENT, Y_GRADIENT, LENS_FLOATS = (
    plane * CLUSTER for plane in (0, 3, 4, 5, 6, 9, 12)
)


@inline
def read_vec3(planes: Pointer, start: int) -> Vec3:
    return planes[start], planes[start + CLUSTER], planes[start + 2 * CLUSTER]


@inline
def write_vec3(planes: Pointer, start: int, value: Vec3) -> None:
    planes[start], planes[start + CLUSTER], planes[start + 2 * CLUSTER] = value


@cache
def lens_stage(model: str) -> Any:
    """A compiled function of a view and the planes."""
    # A closure's contents go into Numba's cache key, so the lens is passed by a global name.
    return callback(_through_lens, model, CALLBACK, _lens=LENSES[model])


_lens: Any = None


def _through_lens(shared_view: Pointer, planes: Pointer) -> None:
    view = local(VIEW_LENGTH, np.float32)
    for place in range(VIEW_LENGTH):
        view[place] = shared_view[place]
    for splat in range(CLUSTER):
        seen, x, y, x_gradient, y_gradient = _lens(view, read_vec3(planes, POINT + splat))
        planes[SEEN + splat] = ONE if seen else ZERO
        planes[PIXEL_X + splat], planes[PIXEL_Y + splat] = x, y
        write_vec3(planes, X_GRADIENT + splat, x_gradient)
        write_vec3(planes, Y_GRADIENT + splat, y_gradient)
