"""Up directions, and the names that users give them."""

import numpy as np
from numpy.typing import ArrayLike

from tilesplat.core.arrays import as_finite
from tilesplat.core.errors import InputError

Direction = tuple[float, float, float]

AXES: dict[str, Direction] = {
    "+x": (1.0, 0.0, 0.0),
    "-x": (-1.0, 0.0, 0.0),
    "+y": (0.0, 1.0, 0.0),
    "-y": (0.0, -1.0, 0.0),
    "+z": (0.0, 0.0, 1.0),
    "-z": (0.0, 0.0, -1.0),
}
DEFAULT_UP = AXES["-y"]  # COLMAP's, for upright photos, and so that of most scenes


def as_up(up: str | ArrayLike) -> Direction:
    """A unit vector from a name such as "+z", "z" or "-y", or from three numbers."""
    if isinstance(up, str):
        name = up.strip().lower().rjust(2, "+")
        if name not in AXES:
            raise InputError(f"up must be one of {', '.join(AXES)}; got {up!r}")
        return AXES[name]
    vector = as_finite("up", up, (3,))
    if not vector.any():
        raise InputError("up must not be the zero vector")
    vector = vector / np.abs(vector).max()
    x, y, z = (vector / np.linalg.norm(vector)).tolist()
    return x, y, z


def name_of(up: Direction) -> str:
    """The axis that `up` lies along, or its three numbers."""
    for name, axis in AXES.items():
        if np.allclose(up, axis, rtol=0, atol=1e-9):
            return name
    return " ".join(f"{component:.9g}" for component in up)
