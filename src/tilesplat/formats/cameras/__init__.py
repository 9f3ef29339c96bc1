"""Camera files: Inria's, COLMAP's, nerfstudio's and NeRF-synthetic's."""

from tilesplat.formats.cameras.load import (
    find_cameras,
    load_camera_path,
    load_cameras,
    load_photo_set,
)
from tilesplat.formats.cameras.nerfstudio import CameraPath

__all__ = ["CameraPath", "find_cameras", "load_camera_path", "load_cameras", "load_photo_set"]
