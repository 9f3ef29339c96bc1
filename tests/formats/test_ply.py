"""PLY's dialects, and that a PLY survives a round trip bit for bit."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import small_camera

from tilesplat import FormatError, edit, reference

from .files import assert_same_splats, ply_bytes, splat_columns, without

reused = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def test_values_mean_what_the_trainer_meant(load_bytes):
    columns = splat_columns(degree=3)
    scene = load_bytes(ply_bytes({"vertex": columns}))
    assert scene.sh[2, 11, 1] == columns["f_rest_25"][2]
    assert scene.quats[1].tolist() == [columns[f"rot_{i}"][1] for i in range(4)]
    np.testing.assert_allclose(scene.scales[:, 1], np.exp(columns["scale_1"]), rtol=1e-6)
    np.testing.assert_allclose(scene.opacities, 1 / (1 + np.exp(-columns["opacity"])), rtol=1e-6)


@reused
@given(
    st.permutations([*without(splat_columns(), "n"), "flag"]),
    st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["f4", "f8"]),
)
def test_properties_are_read_by_name(load_bytes, order, encoding, newline, kind):
    columns = splat_columns()
    mixed = {n: columns[n].astype(kind) if n != "flag" else np.ones(5, "u1") for n in order}
    elements = {"before": {"a": np.arange(3, dtype="u1")}, "vertex": mixed}
    scene = load_bytes(ply_bytes(elements, ["café"], encoding, newline))
    assert_same_splats(scene, load_bytes(ply_bytes({"vertex": columns})), 0)
    assert scene.metadata.comments == ("café",)


@reused
@given(st.integers(0, 2**32), st.integers(0, 4), st.sampled_from([0, 1, 7, 4100]))
def test_any_bits_survive_a_round_trip(load_bytes, saved_bytes, seed, degree, count):
    rng = np.random.default_rng(seed)
    columns = {name: np.frombuffer(rng.bytes(4 * count), "f4") for name in splat_columns(0, degree)}
    columns |= {"label": rng.integers(0, 99, count, "u1"), "time": rng.normal(size=count)}
    elements = {"vertex": columns, "other": {"n": np.arange(2, dtype="i4")}}
    data = ply_bytes(elements, ["Offset: 1 2 3", "  Vertical Axis: z "])
    assert saved_bytes(load_bytes(data), ".ply") == data


@pytest.mark.parametrize(
    "change",
    [
        lambda c: without(c, "scale_2"),
        lambda c: c | {"filter_3D": np.full(5, 0.1, "f4")},
        lambda c: {name: column / np.float64(3) for name, column in c.items()},
    ],
    ids=["2DGS", "Mip-Splatting", "doubles"],
)
def test_dialects_survive_a_round_trip(load_bytes, saved_bytes, change):
    data = ply_bytes({"vertex": change(splat_columns())})
    assert saved_bytes(load_bytes(data), ".ply") == data


def test_lists_and_obj_info_survive(load_bytes, saved_bytes):
    header = b"obj_info hello\nelement edge 2\nproperty list uchar int ends\nend_header"
    text = ply_bytes({"vertex": splat_columns()}, encoding="ascii").replace(b"end_header", header)
    data = saved_bytes(load_bytes(text + b"2 5 6\n0\n"), ".ply")
    assert b"obj_info hello" in data
    assert data.endswith(b"\2\5\0\0\0\6\0\0\0\0")
    assert saved_bytes(load_bytes(data), ".ply") == data


def test_changes_win_over_the_numbers_that_were_read(load_bytes, saved_bytes):
    columns = splat_columns()
    columns["opacity"][1] = 40
    scene = load_bytes(ply_bytes({"vertex": columns}))
    scene.opacities[0] = 0.25
    scene = edit.scale(scene, 2)
    again = load_bytes(saved_bytes(scene, ".ply"))
    assert_same_splats(again, scene)
    assert again.extras.originals["opacity"][1] == 40


def test_infinities_are_meant_and_a_nan_spoils_one_splat(load_bytes):
    columns = splat_columns()
    columns["opacity"][:2] = np.inf, -np.inf
    columns["scale_0"][2], columns["f_rest_3"][3] = -np.inf, np.nan
    scene = load_bytes(ply_bytes({"vertex": columns}))
    assert (*scene.opacities[:2], scene.scales[2, 0]) == (1, 0, 0)
    assert scene.valid().tolist() == [True, True, True, False, True]


def test_eight_bit_colours_are_degree_zero(load_bytes):
    colors = {name: np.full(5, 51, "u1") for name in ("red", "green", "blue")}
    scene = load_bytes(ply_bytes({"vertex": without(splat_columns(), "f_") | colors}))
    np.testing.assert_allclose(0.5 + 0.2820948 * scene.sh, np.full((5, 1, 3), 0.2), atol=1e-6)


def test_discs_are_flat_and_finite_edge_on(load_bytes):
    columns = without(splat_columns(), "scale_2")
    for name in ("y", "rot_2", "rot_3"):
        columns[name][:] = 0
    columns["rot_0"][:] = columns["rot_1"][:] = 1
    scene = load_bytes(ply_bytes({"vertex": columns}))
    assert not scene.scales[:, 2].any()
    assert np.isfinite(reference.render(scene, small_camera(eye=(0, 0, -3))).rgb).all()


def test_mip_splatting_widens_and_fades(load_bytes, saved_bytes):
    columns = splat_columns()
    plain = load_bytes(ply_bytes({"vertex": columns}))
    scene = load_bytes(ply_bytes({"vertex": columns | {"filter_3D": np.full(5, 0.1, "f4")}}))
    np.testing.assert_allclose(scene.scales**2, plain.scales**2 + 0.01, rtol=1e-5)
    masses = [each.opacities * each.scales.prod(axis=1) for each in (scene, plain)]
    np.testing.assert_allclose(*masses, rtol=1e-5)
    fused = load_bytes(saved_bytes(edit.scale(scene, 2), ".ply"))
    assert_same_splats(fused, edit.scale(scene, 2))
    assert (fused.metadata.antialiased, fused.metadata.filter_size) == (True, 0.1)


@pytest.mark.parametrize(
    ("comments", "name", "value"),
    [
        (["postshot.anti_aliasing=1"], "antialiased", True),
        (["antialiased 1"], "antialiased", True),
        (["SplatRenderMode: mip", "splatrendermode: default"], "antialiased", False),
        (["Vertical Axis: z"], "up", (0, 0, 1)),
        (["Exported from Brush", "Vertical axis: z"], "up", (0, 0, -1)),
        (["Vertical axis: y"], "up", (0, -1, 0)),
        (["Vertical axis: 0 2 0"], "up", (0, 1, 0)),
        (["Vertical axis: who knows"], "up", None),
    ],
)
def test_comments_reach_the_metadata(load_bytes, comments, name, value):
    scene = load_bytes(ply_bytes({"vertex": splat_columns()}, comments))
    assert getattr(scene.metadata, name) == value


def test_sharp_brings_its_camera_which_follows_edits(load_bytes, saved_bytes):
    elements = {
        "vertex": splat_columns(degree=0),
        "extrinsic": {"extrinsic": np.eye(4, dtype="f4").ravel()},
        "intrinsic": {"intrinsic": np.array([50, 0, 32, 0, 50, 24, 0, 0, 1], "f4")},
        "image_size": {"image_size": np.array([64, 48], "u4")},
        "color_space": {"color_space": np.zeros(1, "u1")},
    }
    scene = load_bytes(ply_bytes(elements))
    assert (scene.metadata.camera.width, scene.metadata.blend_space) == (64, "linear")
    assert saved_bytes(scene, ".ply") == ply_bytes(elements)
    moved = load_bytes(saved_bytes(edit.move(scene, (1, 2, 3)), ".ply"))
    assert moved.metadata.camera.position == (1, 2, 3)


POINTS = without(splat_columns(), "f_", "scale", "rot", "opacity")


@pytest.mark.parametrize(
    ("elements", "words"),
    [
        ({"vertex": POINTS}, "a point cloud of 5 points"),
        ({"vertex": POINTS, "face": {"i": np.zeros(2, "u1")}}, "a mesh of 2 faces"),
        ({"vertex_0": POINTS, "codebook_centers": POINTS}, "reduced 3DGS"),
        ({"vertex": without(splat_columns(), "rot_3")}, "lack the properties rot_3"),
        ({"vertex": without(splat_columns(), "f_rest_8")}, "match no degree"),
    ],
)
def test_other_files_are_named(load_bytes, elements, words):
    with pytest.raises(FormatError, match=words):
        load_bytes(ply_bytes(elements))
