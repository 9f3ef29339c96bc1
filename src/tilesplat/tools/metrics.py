"""How close two images are."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from tilesplat.core.arrays import Array, as_image
from tilesplat.core.errors import InputError
from tilesplat.core.frame import Frame

_WINDOW = np.exp(-0.5 * (np.arange(-5, 6) / 1.5) ** 2)
_WINDOW /= _WINDOW.sum()
_C1, _C2 = 0.01**2, 0.03**2


def psnr(image: ArrayLike | Frame, expected: ArrayLike | Frame) -> float:
    """Peak signal-to-noise ratio, in decibels, of RGB images clipped to 0..1."""
    x, y = _pair(image, expected)
    error = float(np.mean((x - y) ** 2))
    return -10 * math.log10(error) if error else math.inf


def ssim(image: ArrayLike | Frame, expected: ArrayLike | Frame) -> float:
    """Structural similarity (Wang et al. 2004) of RGB images clipped to 0..1.

    The window is an 11×11 Gaussian with σ = 1.5, taken wherever it lies wholly inside the image.
    """
    x, y = _pair(image, expected)
    if min(x.shape[:2]) < len(_WINDOW):
        raise InputError(f"SSIM needs images of at least {len(_WINDOW)} pixels a side")
    return float(np.mean([_channel_ssim(x[..., c], y[..., c]) for c in range(3)]))


def _channel_ssim(x: Array, y: Array) -> float:
    mean_x, mean_y = _blur(x), _blur(y)
    product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
    covariance, variances = _blur(x * y) - product, _blur(x * x + y * y) - squares
    similarity = (2 * product + _C1) * (2 * covariance + _C2) / (squares + _C1) / (variances + _C2)
    return float(similarity.mean())


def _blur(plane: Array) -> Array:
    """Blurred down its columns, twice, with a transpose between: the result is transposed."""
    down = sliding_window_view(plane, len(_WINDOW), axis=0) @ _WINDOW
    return sliding_window_view(np.ascontiguousarray(down.T), len(_WINDOW), axis=0) @ _WINDOW


def _pair(*images: ArrayLike | Frame) -> tuple[Array, Array]:
    image, expected = (each.rgb if isinstance(each, Frame) else each for each in images)
    x, y = as_image("the image", image), as_image("the expected image", expected)
    if x.shape != y.shape:
        raise InputError(f"the images differ in shape: {x.shape} and {y.shape}")
    return x.clip(0, 1).astype(np.float64), y.clip(0, 1).astype(np.float64)
