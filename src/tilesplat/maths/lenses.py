"""Lenses: where a point in camera axes lands, in pixels, and the Jacobian there."""

from collections.abc import Callable
from functools import lru_cache

from tilesplat.core.lens import Lens
from tilesplat.maths.scalar import ONE, ZERO, Floats, Vec3, scalar
from tilesplat.maths.view import CENTRE, FOCAL, LENS, LIMITS, VIEW_LENGTH

# Whether the lens sees the point; x and y; the gradients of x and of y.
Projection = tuple[bool, float, float, Vec3, Vec3]

JACOBIAN_MARGIN = 0.15  # A pinhole's Jacobian is taken no further outside the image than this.


@scalar
def pinhole(view: Floats, point: Vec3) -> Projection:
    inverse_z = ONE / point[2]
    u, v = point[0] * inverse_z, point[1] * inverse_z
    clamped_u = min(max(u, view[LIMITS]), view[LIMITS + 1])
    clamped_v = min(max(v, view[LIMITS + 2]), view[LIMITS + 3])
    zoom_x, zoom_y = view[FOCAL] * inverse_z, view[FOCAL + 1] * inverse_z
    return (
        True,
        view[FOCAL] * u + view[CENTRE],
        view[FOCAL + 1] * v + view[CENTRE + 1],
        (zoom_x, ZERO, -zoom_x * clamped_u),
        (ZERO, zoom_y, -zoom_y * clamped_v),
    )


LENSES: dict[str, Callable[[Floats, Vec3], Projection]] = {"pinhole": pinhole}


@lru_cache(maxsize=1024)
def lens_values(
    lens: Lens, intrinsics: tuple[float, ...], width: int, height: int
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """What a view holds at `LIMITS` and at `LENS`."""
    fx, fy, cx, cy = intrinsics
    low, high = -JACOBIAN_MARGIN, 1 + JACOBIAN_MARGIN
    limits = (
        *((low * width - cx) / fx, (high * width - cx) / fx),
        *((low * height - cy) / fy, (high * height - cy) / fy),
    )
    return limits, lens.params + (0.0,) * (VIEW_LENGTH - LENS - len(lens.params))
