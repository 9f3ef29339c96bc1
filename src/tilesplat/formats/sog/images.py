"""A SOG scene's lossless WebP images, as arrays of bytes."""

import io

import numpy as np
from PIL import Image
from PIL.WebPImagePlugin import WebPImageFile

from tilesplat.core.arrays import Array
from tilesplat.core.errors import FormatError
from tilesplat.formats.folders import Files

MAX_SIDE = 16383
_SLACK = 1 << 20


def open_image(files: Files, name: str, least: int, most: int) -> Image.Image:
    """An image, not yet decoded, that has from `least` to about `most` pixels."""
    most = 4 * most + _SLACK  # Some writers pad each side to a power of two.
    data = files.read(name, 5 * most)
    try:
        image = WebPImageFile(io.BytesIO(data))
    except (OSError, SyntaxError) as error:
        raise FormatError(f"{name!r} is truncated, or is not a WebP image") from error
    if not least <= image.width * image.height <= most:
        raise FormatError(
            f"{name!r} has {image.width}×{image.height} pixels, "
            f"and meta.json implies {least:,} to {most:,}"
        )
    image.filename = name
    return image


def decode(image: Image.Image) -> Array:
    """[pixels, 4] RGBA, row by row."""
    try:
        with image:
            rgba = image if image.mode == "RGBA" else image.convert("RGBA")
            return np.frombuffer(rgba.tobytes(), np.uint8).reshape(-1, 4)
    except OSError as error:
        raise FormatError(f"{getattr(image, 'filename', '')!r} is a corrupt WebP image") from error
