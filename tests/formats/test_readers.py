"""Formats and features that tilesplat reads but does not write, from files built here."""

import base64
import gzip
import io
import json
import struct
import zipfile

import numpy as np
import pytest
from PIL import Image
from support import random_scene

import tilesplat
from tilesplat import FormatError, edit, formats

from .files import assert_same_splats, likeness, split_glb

SCENE = random_scene(40, degree=2)


def ksplat_bytes(scene, level):
    """One section, with a full bucket of 32 and a partial one."""
    count, real = len(scene), "<f2" if level else "<f4"
    centres = np.array([[0.5, 0, 0], [0, -0.5, 0]], "<f4")
    offsets = scene.means - centres[np.arange(count) // 32]
    means = np.rint(offsets * 32767 / 2.5 + 32767).astype("<u2") if level else scene.means
    rgba = np.column_stack([0.5 + 0.2820948 * scene.sh[:, 0], scene.opacities])
    sh = np.hstack(
        [scene.sh[:, a:b].transpose(0, 2, 1).reshape(count, -1) for a, b in [(1, 4), (4, 9)]]
    )
    sh = np.rint((sh + 1.5) * 85).astype("u1") if level == 2 else sh.astype(real)
    parts = [
        means,
        scene.scales.astype(real),
        scene.quats.astype(real),
        np.rint(255 * rgba).astype("u1"),
        sh,
    ]
    body = np.hstack([np.ascontiguousarray(part).view("u1") for part in parts]).tobytes()
    header = struct.pack("<BB2x4IH", 0, 1, 1, 1, count, count, level).ljust(4096, b"\0")
    some = bool(level)
    section = struct.pack("<4IfH2x4IH", count, count, 32, 2 * some, 5, 12, 0, 0, some, some, 2)
    buckets = (struct.pack("<I", count - 32) + centres.tobytes()) * some
    return header + section.ljust(1024, b"\0") + buckets + body


@pytest.mark.parametrize("level", [0, 1, 2])
def test_ksplat(load_bytes, level):
    data = ksplat_bytes(SCENE, level)
    assert_same_splats(load_bytes(data), SCENE, 0.01)
    with pytest.raises(FormatError, match="truncated"):
        load_bytes(data[:-1])


@pytest.mark.parametrize(
    ("number", "up", "x"), [(4, (0, 1, 0), 1), (11, (0, 0, 1), -1), (8, (0, 1, 0), -1)]
)
def test_spz_frames(load_bytes, saved_bytes, number, up, x):
    raw = bytearray(gzip.decompress(saved_bytes(SCENE, ".spz", version=3)))
    raw[14] |= 2
    records = struct.pack("<II3xIII", 99, 3, 0xADBE0003, 4, number)
    scene = load_bytes(gzip.compress(raw + records))
    assert scene.metadata.up == up
    np.testing.assert_allclose(scene.means, SCENE.means * (x, 1, 1), atol=2e-4)


def test_spz_trees_keep_their_leaves(load_bytes, saved_bytes):
    raw = bytearray(gzip.decompress(saved_bytes(SCENE, ".spz", version=3)))
    raw[14] |= 0x80
    children = (np.arange(40) < 3).astype("<u2").tobytes()
    scene = load_bytes(gzip.compress(raw + children + bytes(160)))
    np.testing.assert_allclose(scene.opacities, 2 * SCENE.opacities[3:], atol=0.01)


def test_loose_and_streamed_sog(tmp_path, saved_bytes):
    for name in ("fine", "sky"):
        zipfile.ZipFile(io.BytesIO(saved_bytes(SCENE, ".sog"))).extractall(tmp_path / name)
    whole = tilesplat.load(tmp_path / "fine")
    assert likeness(whole, SCENE) > 36
    coarse = {"1": {"file": 1, "offset": 0, "count": 9}}
    leaves = [{"lods": {"0": {"file": 0, "offset": n, "count": 5}} | coarse} for n in (2, 20)]
    meta = {"lodLevels": 2, "filenames": ["fine/meta.json", "absent/meta.json"]}
    meta |= {"environment": "sky/meta.json", "tree": {"children": leaves}}
    (tmp_path / "lod-meta.json").write_text(json.dumps(meta))
    assert_same_splats(tilesplat.load(tmp_path), edit.select(whole, np.r_[2:7, 20:25, :40]), 0)


def test_sog_version_1_and_blind_data(tmp_path, saved_bytes):
    zipfile.ZipFile(io.BytesIO(saved_bytes(SCENE, ".sog"))).extractall(tmp_path)
    meta = json.loads((tmp_path / "meta.json").read_text())
    del meta["version"], meta["count"], meta["shN"]
    meta["means"]["shape"] = [40, 3]
    meta["scales"] = {"files": ["scales.webp"], "mins": [-5] * 3, "maxs": [0, 1, 2]}
    meta["sh0"] = {"files": ["sh0.webp"], "mins": [-1, -1, -1, -4], "maxs": [1, 1, 1, 4]}
    fields = [{"name": "id", "type": "u16"}, {"name": "t", "type": "unorm8", "range": [1, 3]}]
    meta["blind"] = [{"files": ["sh0.webp"], "fields": fields}]
    (tmp_path / "meta.json").write_text(json.dumps(meta))
    scene = tilesplat.load(tmp_path / "meta.json")
    sh0, scales = (
        np.reshape(Image.open(tmp_path / name).convert("RGBA"), (-1, 4))[:40] / 255
        for name in ("sh0.webp", "scales.webp")
    )
    np.testing.assert_allclose(scene.opacities, 1 / (1 + np.exp(4 - 8 * sh0[:, 3])), atol=1e-6)
    np.testing.assert_allclose(np.log(scene.scales[:, 2]), 7 * scales[:, 2] - 5, atol=1e-5)
    np.testing.assert_allclose(scene.extras.properties["id"], sh0[:, :2] @ (255, 255 * 256))
    np.testing.assert_allclose(scene.extras.properties["t"], 1 + 2 * sh0[:, 2], atol=1e-6)


def as_gltf(data, binary):
    data["buffers"] = [{"uri": "data:;base64," + base64.b64encode(binary).decode()}]
    return json.dumps(data).encode()


def test_gltf_nodes_instances_and_cameras(load_bytes, saved_bytes):
    data, binary = split_glb(saved_bytes(SCENE, ".glb", upright=False))
    parent = {"children": [1, 3], "translation": [1, 2, 3], "rotation": [0, 0.5**0.5, 0, 0.5**0.5]}
    data["nodes"] = [parent, {"mesh": 0, "scale": [2, 2, 2]}, {"mesh": 0}, {"camera": 0}]
    data["scenes"] = [{"nodes": [0, 2]}]
    data["cameras"] = [{"perspective": {"yfov": np.pi / 3, "znear": 0.1}}]
    scene = load_bytes(as_gltf(data, binary))
    placed = edit.move(edit.rotate(edit.scale(SCENE, 2), (0, 90, 0)), (1, 2, 3))
    assert_same_splats(scene, edit.merge([placed, SCENE]))
    camera = scene.metadata.camera
    assert (*camera.position, camera.fov, *camera.rotation[6:]) == pytest.approx(
        (1, 2, 3, 60, -1, 0, 0)
    )


@pytest.mark.parametrize("turn", [0, 180])
def test_gltf_with_spz_in_either_frame(load_bytes, saved_bytes, turn):
    scene = edit.move(SCENE, (1, 0, 2))
    data, _ = split_glb(saved_bytes(scene, ".glb", upright=False))
    packed = saved_bytes(edit.rotate(scene, (0, turn, 0)), ".spz", version=3) + b"\x1f\x8b"
    data["bufferViews"] = [{"buffer": 0, "byteLength": len(packed)}]
    settings = data["meshes"][0]["primitives"][0]["extensions"]["KHR_gaussian_splatting"]
    settings["extensions"] = {"KHR_gaussian_splatting_compression_spz_2": {"bufferView": 0}}
    assert likeness(load_bytes(as_gltf(data, packed)), scene) > 32


USD = """#usda 1.0
(upAxis = "Z")
def Xform "World" {
    double3 xformOp:translate = (0, 0, 5)
    float xformOp:rotateZ = 90
    uniform token[] xformOpOrder = ["xformOp:translate", "xformOp:rotateZ"]
    def ParticleField3DGaussianSplat "Splats" {
        point3f[] positions = [(1, 0, 0)]
        quatf[] orientations = [(0.8, 0.6, 0, 0)]
        half3[] scalesh = [(1, 2, 4), (9, 9, 9)]
        float[] opacities = [0.5]
        uniform int radiance:sphericalHarmonicsDegree = 0
        float3[] radiance:sphericalHarmonicsCoefficients = [(0.1, 0.2, 0.3)]
        uniform token sortingModeHint = "cameraDistance"
    }
    def Camera "Eye" {}
}
"""


def test_usd(load_bytes):
    pytest.importorskip("pxr")
    scene = load_bytes(USD.encode())
    local = tilesplat.Scene(
        [[1, 0, 0]], [[0.8, 0.6, 0, 0]], [[1, 2, 4]], [0.5], [[[0.1, 0.2, 0.3]]]
    )
    assert_same_splats(scene, edit.move(edit.rotate(local, (0, 0, 90)), (0, 0, 5)))
    assert (scene.metadata.up, scene.metadata.sort) == ((0, 0, 1), "distance")
    assert scene.metadata.camera.position == pytest.approx((0, 0, 5))
    with pytest.raises(FormatError, match="truncated or corrupt"):
        load_bytes(USD[:300].encode())


def test_a_trainers_folder_gives_its_latest_scene_and_its_cameras(tmp_path):
    for step in (7000, 30000):
        path = tmp_path / f"point_cloud/iteration_{step}/point_cloud.ply"
        tilesplat.save(random_scene(step // 1000), path)
    (tmp_path / "cameras.json").write_text("[]")
    scene = tilesplat.load(tmp_path, up="+z")
    assert (len(scene), scene.metadata.up) == (30, (0, 0, 1))
    assert formats.find_cameras(tmp_path) == formats.find_cameras(path) == tmp_path / "cameras.json"
    assert formats.find_cameras(tmp_path / "another.ply") is None
