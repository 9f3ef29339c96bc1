"""Saving a frame's outputs as PNG, JPEG, EXR or .npy, and reading photos."""

import math
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, PngImagePlugin

from tilesplat.core.arrays import Array, as_array
from tilesplat.core.errors import FormatError, InputError, LimitError, import_extra
from tilesplat.core.frame import Frame
from tilesplat.core.options import check_choice
from tilesplat.formats.atomic import atomic_output

SHAPES: dict[str, tuple[int | str, ...]] = {
    "rgb": ("H", "W", 3),
    "rgba": ("H", "W", 4),
    "alpha": ("H", "W"),
    "depth": ("H", "W"),
    "median_depth": ("H", "W"),
    "normals": ("H", "W", 3),
    "index": ("H", "W"),
    "contributors": ("H", "W"),
    "features": ("H", "W", "C"),
    "visible": ("N",),
}
# The outputs that each kind of file holds as numbers.
HOLDS = {
    ".png": SHAPES.keys() - {"index", "features", "visible"},
    ".jpg": {"rgb"},
    ".jpeg": {"rgb"},
    ".exr": SHAPES.keys() - {"visible"},
    ".npy": set(SHAPES),
}
DEPTH_SCALE = 1000.0  # Millimetres, for a scene in metres.
JPEG_QUALITY = 95
_MAX_16_BITS = 65535


def save_image(
    path: str | os.PathLike[str],
    image: Frame | ArrayLike,
    output: str = "rgb",
    *,
    depth_scale: float = DEPTH_SCALE,
) -> None:
    """Save one output of a frame, or an array that holds it, in the format that `path` names.

    "rgba" is for a frame drawn over black, and gives a PNG straight alpha. A depth PNG holds
    `depth_scale` steps per scene unit in 16 bits. EXR holds colour as linear light.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    check_image_file(suffix, output)
    array = output_of(image, output) if isinstance(image, Frame) else image
    array = as_array(output, array, SHAPES[output])
    if output == "rgb" and suffix in (".png", ".jpg", ".jpeg") and isinstance(image, Frame):
        array = output_of(image, "rgba")  # which is contiguous
    with atomic_output(path) as partial:
        if suffix == ".npy":
            with partial.open("wb") as file:
                np.save(file, np.ascontiguousarray(array))
        elif suffix == ".exr":
            _save_exr(partial, array, output)
        elif suffix == ".png":
            _save_png(partial, array, output, depth_scale)
        else:
            pixels = opaque_picture(to_bytes(array))
            pixels.save(partial, "JPEG", quality=JPEG_QUALITY, subsampling=0)


def output_of(frame: Frame, output: str) -> Array:
    """One of a frame's outputs, in host memory."""
    try:
        return np.asarray(getattr(frame, output))
    except AttributeError as error:
        raise InputError(str(error)) from None


def check_image_file(suffix: str, output: str) -> None:
    """Refuse a kind of file that cannot hold `output`, or whose library is missing."""
    check_choice("an image file's extension", suffix, HOLDS)
    check_choice("the output to save", output, SHAPES)
    if output not in HOLDS[suffix]:
        fitting = " or ".join(other for other, held in HOLDS.items() if output in held)
        raise InputError(f"a {suffix} file cannot hold {output}: use {fitting}")
    if suffix == ".exr":
        _openexr()


def read_image(path: str | os.PathLike[str], background: ArrayLike = (0, 0, 0)) -> Array:
    """[H, W, 3] float32 in 0..1: a picture's pixels as stored, over `background` where clear."""
    try:
        with Image.open(path) as image:
            if image.mode.startswith("I;16"):
                return np.repeat(to_unit(np.asarray(image))[..., None], 3, axis=2)
            pixels = to_unit(np.asarray(image.convert("RGBA")))
    except Image.DecompressionBombError as error:
        raise LimitError(f"{path}: {error}") from error
    except OSError as error:
        raise FormatError(f"{path} cannot be read as a picture: {error}") from error
    alpha = pixels[..., 3:]
    return pixels[..., :3] * alpha + np.asarray(background, np.float32) * (1 - alpha)


def to_bytes(image: Array) -> Array:
    """An image as uint8, clipped to 0..1 and rounded."""
    if image.dtype == np.uint8:
        return image
    return (to_unit(image).clip(0, 1) * np.float32(255) + np.float32(0.5)).astype(np.uint8)


def to_unit(image: Array) -> Array:
    """An image as float32. Unsigned integers are scaled to 0..1."""
    if image.dtype.kind == "u":
        return image.astype(np.float32) / np.float32(np.iinfo(image.dtype).max)
    return image.astype(np.float32, copy=False)


def opaque_picture(pixels: Array) -> Image.Image:
    """The first three of three or four uint8 channels. Pillow drops a fourth faster than NumPy."""
    height, width, channels = pixels.shape
    layout = "RGB" if channels == 3 else "RGBX"
    return Image.frombytes("RGB", (width, height), np.ascontiguousarray(pixels), "raw", layout)


def _save_png(path: Path, array: Array, output: str, depth_scale: float) -> None:
    notes = PngImagePlugin.PngInfo()
    if output.endswith("depth"):
        pixels = _depth_steps(array, depth_scale)
        notes.add_text("depth_scale", f"{depth_scale:g}")
    elif output == "contributors":
        pixels = array.clip(0, _MAX_16_BITS).astype(np.uint16)
    elif output == "rgba":
        pixels = to_bytes(_straight(to_unit(array)))
    else:
        pixels = to_bytes(array * 0.5 + 0.5 if output == "normals" else array)
    image = opaque_picture(pixels) if output == "rgb" else Image.fromarray(pixels)
    # On renders, run-length coding is nearly as small as the default, in a quarter of the time.
    image.save(path, "PNG", compress_type=zlib.Z_RLE, pnginfo=notes)


def _depth_steps(depth: Array, scale: float) -> Array:
    if not 0 < scale < math.inf:
        raise InputError(f"the depth scale must be positive, not {scale}")
    furthest = float(depth.max(initial=0))
    if not math.isfinite(furthest):
        raise InputError("the depth holds a NaN or an infinity")
    if furthest > 0 and not 1 <= furthest * scale <= _MAX_16_BITS:
        fitting = 10.0 ** math.floor(math.log10(_MAX_16_BITS / furthest))
        raise InputError(
            f"depth up to {furthest:.4g} does not fit a 16-bit PNG at {scale:g} steps a unit: "
            f"set the depth scale to {fitting:g}, or save .exr or .npy"
        )
    # Zero means that nothing is there, so a surface is at least one step away.
    return np.where(depth > 0, np.rint(depth * scale).clip(min=1), 0).astype(np.uint16)


def _straight(rgba: Array) -> Array:
    alpha = rgba[..., 3:]
    return np.dstack([rgba[..., :3] / np.where(alpha > 0, alpha, np.float32(1)), alpha])


def _save_exr(path: Path, array: Array, output: str) -> None:
    exr = _openexr()
    planes = _exr_channels(array, output)
    channels = {name: np.ascontiguousarray(plane) for name, plane in planes.items()}
    header = {"compression": exr.ZIP_COMPRESSION, "type": exr.scanlineimage}
    with exr.File(header, channels) as file:
        file.write(str(path))


def _exr_channels(array: Array, output: str) -> dict[str, Array]:
    if output in ("index", "contributors"):
        return {"Y": array.astype(np.uint32)}
    values = to_unit(array)
    if output == "rgb":
        values = _linear_light(values)
    elif output == "rgba":
        alpha = values[..., 3:]
        values = np.dstack([_linear_light(_straight(values)[..., :3]) * alpha, alpha])
    planes = np.moveaxis(np.atleast_3d(values), 2, 0)
    if array.dtype == np.float16:
        planes = planes.astype(np.float16)
    if output == "features":
        return {f"feature{number:04}": plane for number, plane in enumerate(planes)}
    names = {"rgb": "RGB", "rgba": "RGBA", "normals": "RGB", "alpha": "A"}.get(output, "Z")
    return dict(zip(names, planes, strict=True))


def _linear_light(srgb: Array) -> Array:
    return np.where(srgb > 0.04045, ((srgb.clip(min=0) + 0.055) / 1.055) ** 2.4, srgb / 12.92)


def _openexr() -> Any:
    return import_extra("OpenEXR", "exr", "writing EXR")
