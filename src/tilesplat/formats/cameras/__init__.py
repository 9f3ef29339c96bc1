"""Camera files."""

import os
from pathlib import Path

import numpy as np

from tilesplat.core.camera import Camera, intrinsic_matrix
from tilesplat.formats.checks import read_json, reading


def load_cameras(path: str | os.PathLike[str]) -> list[Camera]:
    """Read the cameras in a file."""
    cameras = []
    with reading(Path(path), "camera"):
        for entry in read_json(Path(path)):
            pose = np.eye(4)
            pose[:3, :3] = np.transpose(entry["rotation"])
            pose[:3, 3] = -pose[:3, :3] @ entry["position"]
            width, height = entry["width"], entry["height"]
            matrix = intrinsic_matrix(entry["fx"], entry["fy"], width / 2, height / 2)
            cameras.append(Camera(pose, matrix, width, height, 0.2, name=entry["img_name"]))
    return cameras
