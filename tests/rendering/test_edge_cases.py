"""Scenes that trip other renderers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rendering.cameras import axis_camera, random_pose
from rendering.checks import EDGE, FIELDS, IMAGES, blobs, changed, check, draw, joined
from support import assert_same_image, random_scene, small_camera

from tilesplat import LimitError, Options, Renderer, Scene, edit, reference


@pytest.mark.parametrize("scene", [random_scene(0), blobs([[0, 0, -3], [50, 0, 1]])], ids=repr)
def test_nothing_in_view_is_the_background(device, scene):
    frame = draw(device, scene, axis_camera(), (*IMAGES, "visible"), background=(0.25, 0.5, 1))
    assert (frame.rgba == (0.25, 0.5, 1, 0)).all()
    assert (frame.index == -1).all()
    assert not (frame.depth.any() or frame.normals.any() or frame.visible.any())


@pytest.mark.parametrize("preset", ["balanced", "quality"])
def test_only_invalid_splats_are_dropped(device, preset):
    scene = random_scene(50)
    for number, name in enumerate(FIELDS):
        getattr(scene, name).reshape(50, -1)[2 * number : 2 * number + 2, -1] = np.nan, np.inf
    scene.quats[10] = 0
    assert Renderer(scene, device, preset=preset).dropped == 11
    frame = check(device, scene, outputs=("index",))
    clean = Scene(*(getattr(scene, name)[11:] for name in FIELDS))
    assert_same_image(frame.rgb, reference.render(clean, small_camera()).rgb)


@pytest.mark.parametrize(("opacity", "alpha"), [(1, 0.99), (7, 0.99), (0.0038, 0), (0, 0), (-1, 0)])
def test_extreme_opacities(device, opacity, alpha):
    frame = check(device, blobs([[0, 0, 2]], opacities=opacity), axis_camera(), **EDGE)
    assert frame.alpha.max() == pytest.approx(alpha, rel=1e-3)


def test_colour_is_clamped_at_zero_only_and_after_all_bands(device):
    sh = np.zeros((1, 4, 3))
    sh[0, 0], sh[0, 2] = np.array([-2, 2.5, -2]) / 0.2820948, np.array([2, 0, 0]) / 0.4886025
    frame = draw(device, changed(blobs([[0, 0, 2]]), sh=sh), axis_camera())
    np.testing.assert_allclose(frame.rgb[12, 16], [0.25, 1.5, 0], atol=4e-3)


@pytest.mark.parametrize("antialiased", [False, True])
def test_flat_thin_and_negative_scales(device, antialiased):
    scales = [[0, 0.3, 0.3], [0.3, 0.3, 0], [0, 0, 0], [5, 1e-9, 1e-9], [-0.2, 0.1, -0.3]]
    scene = blobs([[x, x / 2, 2] for x in (0, -0.5, 0.3, 0.5, 0.7)], scales, 0.8)
    check(device, scene, axis_camera(), options=Options(antialiased=antialiased), **EDGE)


@pytest.mark.parametrize("size", [1e3, 1e10, 1e30])
@pytest.mark.parametrize("preset", ["balanced", "quality"])
def test_a_huge_splat_covers_the_image(device, size, preset):
    frame = draw(device, blobs([[0, 0, 2]], size), axis_camera(), preset=preset)
    np.testing.assert_allclose(frame.alpha, 0.5, atol=2e-3)


@pytest.mark.parametrize("length", [1e-30, 1e30])
def test_quaternions_of_any_length(device, length):
    scene = random_scene(30)
    check(device, changed(scene, quats=scene.quats * np.float32(length)))


@pytest.mark.parametrize("factor", [1e-15, 1e-4, 1e-2, 1e6, 1e15])
def test_units_do_not_matter(device, factor):
    scene, eye = random_scene(40), np.array([0.4, -0.7, -3])
    resized = changed(scene, means=scene.means * factor, scales=scene.scales * factor)
    frame = draw(device, resized, small_camera(eye=eye * factor, near=None))
    assert_same_image(frame.rgb, reference.render(scene, small_camera(eye=eye)).rgb)


@pytest.mark.parametrize("factor", [1e-20, 1e20])
def test_units_past_float32_are_refused(factor):
    with pytest.raises(LimitError, match="scale it first"):
        Renderer(edit.scale(random_scene(40), factor), "cpu")


def test_far_outliers_change_nothing(device):
    scene = random_scene(60, degree=0)
    outliers = blobs([[0, 0, 1e7], [1e7, 0, 0], [0, -1e7, 1e7], [3e38, 0, 3e38]], opacities=0.01)
    check(device, joined(outliers, scene))


def test_a_float64_scene_far_from_the_origin(device):
    scene, camera, shift = random_scene(60), small_camera(), np.eye(4)
    shift[:3, 3] = 1e6, -2e6, 3e6
    moved = replace(camera, world_to_camera=camera.world_to_camera @ np.linalg.inv(shift))
    frame = draw(device, changed(scene, means=scene.means + shift[:3, 3]), moved)
    assert_same_image(frame.rgb, reference.render(scene, camera).rgb)


def test_scene_and_camera_rotated_together(device):
    scene, camera, pose = random_scene(60), small_camera(), random_pose(5)
    moved = replace(camera, world_to_camera=camera.world_to_camera @ np.linalg.inv(pose))
    frame = draw(device, scene, moved, poses=[pose])
    assert_same_image(frame.rgb, reference.render(scene, camera).rgb)


def wall(count, size, depths=(2,)):
    rng = np.random.default_rng(0)
    means = np.column_stack([rng.uniform(-1, 1, (count, 2)), rng.choice(depths, count)])
    return blobs(means, size, 0.6, rng.random((count, 3)))


def test_a_wall_keeps_the_scenes_order(device):
    check(device, wall(120, 0.12), axis_camera(), **EDGE)


@pytest.mark.parametrize("depths", [(2,), (2, 2.0000002, 3)], ids=str)
def test_a_large_wall_keeps_the_scenes_order(real_device, depths):
    scene = joined(wall(40_000, 0.004, depths), blobs([[0, 0, 1e7]]))
    check(real_device, scene, axis_camera(70, 70, 60.0), **EDGE)


def test_no_list_is_capped(real_device):
    rng = np.random.default_rng(0)
    means = np.column_stack([np.full((70_000, 2), -0.3), np.ones(70_000)])
    crowd = blobs(means * rng.uniform(1, 2, (70_000, 1)), 1e-4, 0.01)
    frame = check(real_device, joined(crowd, blobs([[0, 0, 5]])), axis_camera(), **EDGE)
    assert frame.alpha[12, 16] == pytest.approx(0.5, abs=1e-3)


def test_many_screen_filling_splats_in_bounded_memory(real_device):
    rng = np.random.default_rng(0)
    means = rng.uniform((-1, -1, 2), (1, 1, 9), (20_000, 3))
    scene, camera = blobs(means, 1e3, 0.5, rng.random((20_000, 3))), axis_camera(3840, 2160, 2e3)
    renderer = Renderer(scene, real_device)
    rgb = np.asarray(renderer.render(camera).rgb)
    assert renderer.workspace_bytes < 2 << 30
    expected = reference.render(scene, camera.resized(1, 1), stop=False).rgb
    assert_same_image(rgb[::97, ::97], np.broadcast_to(expected, rgb[::97, ::97].shape), 55)


@given(st.integers(0, 2**32))
def test_random_bits_never_spoil_the_image(real_device, seed):
    rng, scene = np.random.default_rng(seed), random_scene(300, seed)
    for name in FIELDS[:4]:
        bits = getattr(scene, name).reshape(-1).view(np.uint32)
        bits[rng.integers(0, len(bits), 40)] = rng.integers(0, 2**32, 40)
    frame = draw(real_device, scene)
    assert np.isfinite(frame.rgba).all()
    assert 0 <= frame.alpha.min() <= frame.alpha.max() <= 1.001
