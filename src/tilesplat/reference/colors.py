"""Spherical harmonics from Legendre polynomials, sRGB, and the sky."""

import math

import numpy as np
from numpy.polynomial import Legendre

from tilesplat.core.arrays import Array


def shade(sh: Array, directions: Array, degree: int) -> Array:
    """[N, 3]: the colour of each splat, seen along its unit direction."""
    x, y, z = directions.T
    basis = np.empty((len(sh), (degree + 1) ** 2))
    for band in range(degree + 1):
        for order in range(band + 1):
            ratio = math.factorial(band - order) / math.factorial(band + order)
            norm = math.sqrt((2 if order else 1) * (2 * band + 1) * ratio / (4 * math.pi))
            harmonic = norm * Legendre.basis(band).deriv(order)(z) * (-x - 1j * y) ** order
            basis[:, band * (band + 1) - order] = harmonic.imag
            basis[:, band * (band + 1) + order] = harmonic.real
    return np.maximum(0.5 + np.einsum("nk,nkc->nc", basis, sh[:, : basis.shape[1]]), 0)


def convert(colors: Array, source: str, target: str) -> Array:
    """Colours in another space: "srgb" or "linear"."""
    if source == target:
        return colors
    if target == "linear":
        return np.where(colors <= 0.04045, colors / 12.92, ((colors + 0.055) / 1.055) ** 2.4)
    return np.where(colors <= 0.0031308, colors * 12.92, 1.055 * colors ** (1 / 2.4) - 0.055)


def sample_sky(image: Array, directions: Array) -> Array:
    """An equirectangular image along [..., 3] directions. A zero direction is black."""
    height, width = image.shape[:2]
    x, y, z = np.moveaxis(directions, -1, 0)
    column = (np.arctan2(x, z) / (2 * np.pi) + 0.5) * width - 0.5
    row = (np.arctan2(y, np.hypot(x, z)) / np.pi + 0.5) * height - 0.5
    total = np.zeros(directions.shape)
    for i in (np.floor(row), np.floor(row) + 1):
        for j in (np.floor(column), np.floor(column) + 1):
            weight = (1 - abs(row - i)) * (1 - abs(column - j))
            total += (
                weight[..., None] * image[i.astype(int).clip(0, height - 1), j.astype(int) % width]
            )
    return total * directions.any(axis=-1, keepdims=True)
