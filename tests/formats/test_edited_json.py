"""JSON as scripts and people leave it: nulls, and keywords in another case."""

import io
import json
import zipfile

import numpy as np
import pytest
from support import random_scene

import tilesplat
from tilesplat import FormatError

POSE = np.eye(4).tolist()


@pytest.fixture
def camera_in(tmp_path):
    def load(data):
        (tmp_path / "a.json").write_text(json.dumps(data))
        return tilesplat.load_cameras(tmp_path / "a.json")[0]

    return load


@pytest.mark.parametrize(("model", "lens"), [(None, "opencv"), ("opencv_fisheye", "fisheye")])
def test_camera_models(camera_in, model, lens):
    data = {"w": 8, "h": 6, "fl_x": 9, "k1": 0.1, "frames": [{"transform_matrix": POSE}]}
    assert camera_in(data | {"camera_model": model}).lens.model == lens


def test_null_is_as_absent(camera_in):
    path = {"render_width": 8, "render_height": 6, "camera_type": None}
    path["camera_path"] = [{"camera_to_world": POSE, "fov": 50}]
    assert camera_in(path).lens.model == "pinhole"
    entry = {"id": 7, "img_name": None, "width": 8, "height": 6, "fx": 9, "fy": 9}
    assert camera_in([entry | {"position": [0, 0, 0], "rotation": np.eye(3).tolist()}]).name == "7"


@pytest.mark.parametrize("bound", [None, np.nan, np.inf])
def test_sog_bounds_must_be_finite(tmp_path, saved_bytes, bound):
    zipfile.ZipFile(io.BytesIO(saved_bytes(random_scene(9), ".sog"))).extractall(tmp_path)
    meta = json.loads((tmp_path / "meta.json").read_text())
    meta["means"]["mins"][0] = bound
    (tmp_path / "meta.json").write_text(json.dumps(meta))
    with pytest.raises(FormatError, match="mins and maxs must be finite"):
        tilesplat.load(tmp_path)
