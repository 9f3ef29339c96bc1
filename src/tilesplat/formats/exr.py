"""Writing EXR, through OpenEXR."""

from pathlib import Path
from typing import Any

import numpy as np

from tilesplat.core.arrays import Array, to_unit
from tilesplat.core.errors import import_extra
from tilesplat.formats.blocks import by_strips
from tilesplat.formats.pixels import straight, to_linear

_CHANNELS = {"rgb": "RGB", "rgba": "RGBA", "normals": "RGB", "alpha": "A"}


def library() -> Any:
    return import_extra("OpenEXR", "exr", "writing EXR")


def save(path: Path, array: Array, output: str) -> None:
    exr = library()
    is_noisy = array.dtype == np.float32 and output not in ("alpha", "features")
    # On such numbers ZIP takes three times as long, and saves under a tenth.
    compression = exr.RLE_COMPRESSION if is_noisy else exr.ZIP_COMPRESSION
    header = {"compression": compression, "type": exr.scanlineimage}
    with exr.File(header, _channels(array, output)) as file:
        file.write(str(path))


def _channels(array: Array, output: str) -> dict[str, Array]:
    if output in ("index", "contributors"):
        return {"Y": array.astype(np.uint32, order="C")}
    array, dtype = np.atleast_3d(array), np.float16 if array.dtype == np.float16 else np.float32

    def plane(channel: int) -> Array:
        return by_strips(lambda strip: _values(strip, channel, output).astype(dtype), array)

    numbered = [f"feature{number:04}" for number in range(array.shape[2])]
    names = numbered if output == "features" else _CHANNELS.get(output, "Z")
    return {name: plane(channel) for channel, name in enumerate(names)}


def _values(pixels: Array, channel: int, output: str) -> Array:
    values = to_unit(pixels[..., channel])
    if output == "rgba" and channel < 3:
        alpha = to_unit(pixels[..., 3])
        return to_linear(straight(values, alpha)) * alpha
    return to_linear(values) if output == "rgb" else values
