"""Corrupt files give one typed line, quickly. Set TILESPLAT_FUZZ_ROUNDS for a longer search."""

import gzip
import io
import json
import os
import random
import struct
import zipfile

import numpy as np
import pytest
from support import random_scene

import tilesplat
from tilesplat import FormatError, InputError, LimitError

from .files import VERSIONS, ply_bytes, splat_columns, split_glb
from .test_gltf_accessors import KHR, Gltf
from .test_readers import as_gltf, ksplat_bytes

SCENE = random_scene(40, degree=2)
ROUNDS = int(os.environ.get("TILESPLAT_FUZZ_ROUNDS", 60))
ODD_VALUES = [None, -1, 0, 1, 2.5, 1e99, 10**8, 2**40, "", "x", [], [[]], {}, True, float("nan")]


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        place = rng.randrange(min(len(data), rng.choice([32, 600, 5200, 1 << 30])))
        data[place : place + rng.choice([1, 1, 1, 4])] = rng.choice(
            [rng.randbytes(1), b"9", b"\xff" * 4]
        )
    return bytes(data)


def misfilled(value, rng):
    """JSON with one value somewhere replaced or removed."""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice(ODD_VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = misfilled(value[key], rng)
    if rng.random() < 0.05:
        del value[key]
    return value


def assert_loads_or_refuses(load, make):
    refused = 0
    for seed in range(ROUNDS):
        try:
            load(make(random.Random(seed)))
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused


def with_meta(bundle, change):
    source, file = zipfile.ZipFile(io.BytesIO(bundle)), io.BytesIO()
    with zipfile.ZipFile(file, "w") as target:
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, json.dumps(change(json.loads(data))) if "json" in name else data)
    return file.getvalue()


@pytest.mark.parametrize(("ending", "version"), VERSIONS)
def test_damage_and_truncation(load_bytes, saved_bytes, ending, version):
    data = saved_bytes(SCENE, ending, version=version)
    assert_loads_or_refuses(lambda d: load_bytes(d, "a" + ending), lambda rng: damaged(data, rng))
    for length in (3, 17, 101, len(data) // 2 + 1, len(data) - 5):
        with pytest.raises(FormatError):
            load_bytes(data[:length], "a" + ending)


@pytest.mark.parametrize("kind", ["ksplat", "ascii", "spz"])
def test_damage_to_other_forms(load_bytes, saved_bytes, kind):
    data = {
        "ksplat": ksplat_bytes(SCENE, 2),
        "ascii": ply_bytes({"vertex": splat_columns()}, encoding="ascii"),
        "spz": gzip.decompress(saved_bytes(SCENE, ".spz", version=3)),
    }[kind]
    assert_loads_or_refuses(load_bytes, lambda rng: damaged(data, rng))


def test_wrong_values_in_sog(load_bytes, saved_bytes):
    data = saved_bytes(SCENE, ".sog")
    assert_loads_or_refuses(load_bytes, lambda rng: with_meta(data, lambda m: misfilled(m, rng)))


def test_wrong_values_in_gltf(load_bytes, saved_bytes):
    data = json.loads(as_gltf(*split_glb(saved_bytes(SCENE, ".glb"))))
    assert_loads_or_refuses(load_bytes, lambda rng: json.dumps(misfilled(data, rng)).encode())


def test_wrong_values_in_sparse_indexed_and_compressed_gltf(load_bytes, saved_bytes):
    file = Gltf(SCENE)
    file.patch(0, np.array([1, 4], "u1"), SCENE.means[:2])
    view = file.view(np.frombuffer(saved_bytes(SCENE, ".spz"), "u1"))["bufferView"]
    file.views[view]["byteOffset"] += 4
    file.views[view]["byteLength"] -= 4
    packed = {KHR: {"extensions": {f"{KHR}_compression_spz_2": {"bufferView": view}}}}
    plain, indices = file.primitives[0], file.accessor(np.array([9, 2, 2], "u1"))
    file.primitives = [plain | {"indices": indices}, plain | {"extensions": packed}]
    file.primitives.append(plain | {"indices": indices, "extensions": packed})
    data, scene = json.loads(file.bytes()), load_bytes(file.bytes())
    np.testing.assert_array_equal(scene.means[43:], scene.means[3:43][[9, 2, 2]])
    assert_loads_or_refuses(load_bytes, lambda rng: json.dumps(misfilled(data, rng)).encode())


def test_wrong_values_in_streamed_sog(load_bytes, saved_bytes):
    saved_bytes(SCENE, ".sog")
    leaves = [{"lods": {"0": {"file": 0, "offset": n, "count": 5}}} for n in (2, 20)]
    data = {"lodLevels": 1, "filenames": ["saved.sog"], "environment": "saved.sog"}
    data["tree"] = {"children": leaves}
    assert len(load_bytes(json.dumps(data).encode())) == 50
    assert_loads_or_refuses(load_bytes, lambda rng: json.dumps(misfilled(data, rng)).encode())


def test_wrong_values_in_cameras(tmp_path):
    pose = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    inria = {"rotation": [row[:3] for row in pose[:3]], "position": [0, 0, 0], "fx": 9, "fy": 9}
    files = [
        [inria | {"width": 8, "height": 8}],
        {"w": 8, "h": 8, "fl_x": 9, "k1": 0.1, "frames": [{"transform_matrix": pose}]},
        {
            "render_width": 8,
            "render_height": 8,
            "camera_path": [{"camera_to_world": pose, "fov": 9}],
        },
    ]

    def load(data):
        (tmp_path / "a.json").write_text(json.dumps(data))
        tilesplat.load_cameras(tmp_path / "a.json")

    assert_loads_or_refuses(load, lambda rng: misfilled(rng.choice(files), rng))


def test_counts_larger_than_the_file(load_bytes, saved_bytes):
    for data, words in [
        (saved_bytes(SCENE, ".ply").replace(b"vertex 40", b"vertex 99999999999"), "truncated"),
        (gzip.compress(struct.pack("<4sII4x", b"NGSP", 3, 10**6)), "truncated"),
        (with_meta(saved_bytes(SCENE, ".sog"), lambda m: m | {"count": 10**6}), "8×8 pixels"),
    ]:
        with pytest.raises(FormatError, match=words):
            load_bytes(data)
    with pytest.raises(LimitError, match="more than the limit"):
        load_bytes(struct.pack("<4sII4x", b"NGSP", 3, 2**31))


def test_a_stream_that_inflates_too_far(load_bytes, saved_bytes):
    raw = gzip.decompress(saved_bytes(SCENE, ".spz", version=3))
    with pytest.raises(FormatError, match="inflates past"):
        load_bytes(gzip.compress(raw + bytes(1 << 20)))


def test_unknown_versions_are_named(load_bytes, saved_bytes):
    with pytest.raises(FormatError, match="SPZ version 5"):
        load_bytes(struct.pack("<4sII20x", b"NGSP", 5, 1))
    with pytest.raises(FormatError, match="SOG version 4"):
        load_bytes(with_meta(saved_bytes(SCENE, ".sog"), lambda meta: meta | {"version": 4}))


@pytest.mark.parametrize(
    "name", ["../data.bin", "a/../../data.bin", "..\\data.bin", "absolute", "link"]
)
def test_names_stay_inside_the_folder(tmp_path, load_bytes, saved_bytes, name):
    data, binary = split_glb(saved_bytes(SCENE, ".glb"))
    (tmp_path / "data.bin").write_bytes(binary)
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/link").symlink_to(tmp_path / "data.bin")
    name = str(tmp_path / "data.bin") if name == "absolute" else name
    meta = json.loads(zipfile.ZipFile(io.BytesIO(saved_bytes(SCENE, ".sog"))).read("meta.json"))
    meta["means"]["files"][0] = name
    for content in (data | {"buffers": [{"uri": name}]}, meta):
        with pytest.raises(FormatError, match="outside the scene's folder"):
            load_bytes(json.dumps(content).encode(), "inner/scene.json")
    assert len(load_bytes(json.dumps(data | {"buffers": [{"uri": "data.bin"}]}).encode())) == 40


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"GIF89a", "not a scene in a known format"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b'{"frames": []}', "holds cameras"),
        (gzip.compress(b"ply\n"), "unpack it"),
    ],
)
def test_other_things_are_named(load_bytes, data, words):
    with pytest.raises(FormatError, match=words):
        load_bytes(data, "scene.ply")


def test_a_web_page_is_not_read_as_two_splats(load_bytes):
    with pytest.raises(FormatError, match="a web page"):
        load_bytes(b"<html>".ljust(64), "scene.splat")


def test_a_checkpoint_is_named(tmp_path):
    pytest.importorskip("torch").save({"splats": {}}, tmp_path / "ckpt.pt")
    with pytest.raises(FormatError, match="PyTorch checkpoint"):
        tilesplat.load(tmp_path / "ckpt.pt")
