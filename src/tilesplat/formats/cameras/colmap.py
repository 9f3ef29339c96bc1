"""COLMAP's models, binary and text, read by pycolmap."""

import codecs
import math
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tilesplat.core.arrays import Array
from tilesplat.core.camera import Camera, intrinsic_matrix
from tilesplat.core.errors import FormatError, import_extra
from tilesplat.core.lens import PINHOLE, Lens
from tilesplat.formats.cameras.views import View
from tilesplat.formats.checks import need_bytes

# For each of COLMAP's models: its lens, and how many focal lengths come before the centre.
MODELS = {
    "SIMPLE_PINHOLE": ("pinhole", 1),
    "PINHOLE": ("pinhole", 2),
    "SIMPLE_RADIAL": ("opencv", 1),
    "RADIAL": ("opencv", 1),
    "OPENCV": ("opencv", 2),
    "FULL_OPENCV": ("opencv", 2),
    "FOV": ("fov", 2),
    "SIMPLE_DIVISION": ("division", 1),
    "DIVISION": ("division", 2),
    "SIMPLE_FISHEYE": ("fisheye", 1),
    "FISHEYE": ("fisheye", 2),
    "SIMPLE_RADIAL_FISHEYE": ("fisheye", 1),
    "RADIAL_FISHEYE": ("fisheye", 1),
    "OPENCV_FISHEYE": ("fisheye", 2),
    "THIN_PRISM_FISHEYE": ("thin_prism_fisheye", 2),
    "RAD_TAN_THIN_PRISM_FISHEYE": ("rad_tan_thin_prism_fisheye", 2),
    "EUCM": ("eucm", 2),
    "EQUIRECTANGULAR": ("equirectangular", 0),
}
_PARTS = ("cameras", "images", "points3D", "rigs", "frames")
_SUFFIXES = (".bin", ".txt")


def is_part(path: Path) -> bool:
    return path.stem in _PARTS and path.suffix in _SUFFIXES


def is_model(folder: Path) -> bool:
    return any((folder / f"cameras{suffix}").is_file() for suffix in _SUFFIXES)


def read_views(path: Path) -> list[View]:
    """The posed images, by name, of the model in a folder or of which `path` is a file."""
    folder, suffixes = (path, _SUFFIXES) if path.is_dir() else (path.parent, (path.suffix,))
    for suffix in suffixes:
        cameras, images = folder / f"cameras{suffix}", folder / f"images{suffix}"
        if cameras.is_file() and images.is_file():
            model = _read_model(cameras, images)
            views = [_view(image) for image in model.images.values() if image.has_pose]
            return sorted(views, key=lambda view: view.photo)
    raise FormatError("this COLMAP model is partial: it needs a cameras file and an images file")


def lens_of(family: str, params: Sequence[float]) -> Lens:
    plain = family in ("opencv", "fov", "division") and not any(params)
    return PINHOLE if plain else Lens(family, tuple(params))


def _read_model(cameras: Path, images: Path) -> Any:
    """pycolmap wants the points too, which may be absent or huge: it gets a copy with none."""
    pycolmap = import_extra("pycolmap", "colmap", "Reading a COLMAP model")
    binary = cameras.suffix == ".bin"
    with tempfile.TemporaryDirectory() as folder:
        for part, data in [
            ("cameras", _checked_cameras(cameras.read_bytes()) if binary else _text(cameras)),
            ("images", _binary_poses(images) if binary else _text_poses(images)),
            ("points3D", bytes(8 * binary)),
        ]:
            Path(folder, part + cameras.suffix).write_bytes(data)
        try:
            return pycolmap.Reconstruction(folder)
        except (ValueError, LookupError, RuntimeError, MemoryError) as error:
            cause = re.sub(r"^\[.*?\] *", "", " ".join(str(error).split()))[:200]
            raise FormatError(f"this COLMAP model is truncated or corrupt ({cause})") from error


def _text(path: Path) -> bytes:
    return b"\n".join(path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()) + b"\n"


def _text_poses(path: Path) -> bytes:
    """images.txt without its keypoints. pycolmap ends a name at a space, so names are escaped."""
    lines = (line.strip() for line in _text(path).splitlines())
    poses = []
    for line in lines:
        if line and not line.startswith(b"#"):
            *numbers, name = line.split(maxsplit=9)
            if len(numbers) < 9 or len(next(lines, b"").split()) % 3:
                raise FormatError(
                    f"{path.name} needs a full line and a keypoint line for each image"
                )
            poses.append(b" ".join([*numbers, name.hex().encode()]) + b"\n\n")
    return b"".join(poses)


def _binary_poses(path: Path) -> bytes:
    """images.bin without its keypoints, and with names escaped as in `_text_poses`."""
    size = path.stat().st_size
    with path.open("rb") as file:
        records = [file.read(8)]
        for _ in range(int.from_bytes(records[0], "little")):
            need_bytes(73, size - file.tell(), f"an image in {path.name}")
            pose, start = file.read(64), file.tell()
            name = file.read(4096).partition(b"\0")[0]
            file.seek(start + len(name) + 1)
            keypoints = 24 * int.from_bytes(file.read(8), "little")
            need_bytes(keypoints, size - file.tell(), f"keypoints in {path.name}")
            file.seek(keypoints, 1)
            records.append(pose + name.hex().encode() + bytes(9))
    need_bytes(8, size, path.name)
    return b"".join(records)


def _checked_cameras(data: bytes) -> bytes:
    """pycolmap reads past the end of a short cameras.bin without a word."""
    pycolmap, end = import_extra("pycolmap", "colmap", "Reading a COLMAP model"), 8
    models = {int(model): model for model in pycolmap.CameraModelId.__members__.values()}
    for _ in range(int.from_bytes(data[:8], "little")):
        need_bytes(end + 24, len(data), "cameras.bin")
        number = int.from_bytes(data[end + 4 : end + 8], "little")
        if number not in models:
            raise FormatError(f"cameras.bin has the unknown camera model {number}")
        end += 24 + 8 * len(pycolmap.Camera.create_from_model_id(1, models[number], 1, 1, 1).params)
    need_bytes(end, len(data), "cameras.bin")
    return data


def _view(image: Any) -> View:
    camera, name = image.camera, bytes.fromhex(image.name).decode(errors="surrogateescape")
    matrix, lens = _optics(camera.model.name, camera.params.tolist())
    pose = image.cam_from_world().matrix()
    return View(Camera(pose, matrix, camera.width, camera.height, lens=lens, name=name), name)


def _optics(model: str, params: list[float]) -> tuple[Array, Lens]:
    if model not in MODELS:
        raise FormatError(f"the camera model {model} is not supported")
    family, focals = MODELS[model]
    if family == "equirectangular":
        width, height = params
        focal = width / math.tau, height / math.pi
        return intrinsic_matrix(*focal, width / 2, height / 2), Lens(family)
    matrix = intrinsic_matrix(params[0], params[focals - 1], params[focals], params[focals + 1])
    return matrix, lens_of(family, params[focals + 2 :])
