"""The plain image, its modes, presets and types."""

import numpy as np
import pytest
from rendering.checks import FIELDS, changed, check, draw
from support import assert_same_image, data_path, psnr, random_scene, small_camera

import tilesplat
from tilesplat import Metadata, Options, Renderer, reference


@pytest.mark.parametrize("degree", range(5))
def test_each_sh_degree(device, degree):
    assert check(device, random_scene(60, seed=degree, degree=degree)).alpha.max() > 0.9


@pytest.mark.parametrize(
    "option",
    [
        {"antialiased": True},
        {"antialiased": True, "filter_size": 0.1},
        {"filter_size": 0.0},
        {"sort": "distance"},
        {"blend_space": "linear"},
        {"scale": 1.7},
        {"scale": 0.0},
        {"max_sh_degree": 1},
        {"alpha_cutoff": 1e-3},
    ],
    ids=str,
)
def test_each_option(device, option):
    check(device, random_scene(60), options=Options(**option), background=(0.1, 0.3, 0.6))


def test_a_high_alpha_cutoff(device):
    frame = check(device, random_scene(40), options=Options(alpha_cutoff=0.1), preset="quality")
    assert frame.alpha[frame.alpha > 0].min() > 0.099


def test_a_high_transmittance_cutoff_loses_no_more_than_that(device):
    scene = random_scene(100, degree=0, size=0.3)
    frame = draw(device, scene, options=Options(transmittance_cutoff=0.05))
    assert abs(frame.rgba - reference.render(scene, small_camera()).rgba).max() < 0.055


@pytest.mark.parametrize(
    "metadata",
    [
        Metadata(antialiased=True, filter_size=0.1, sort="distance"),
        Metadata(color_space="linear"),
        Metadata(color_space="linear", blend_space="srgb"),
    ],
    ids=["antialiased", "linear", "linear blended in srgb"],
)
def test_what_a_file_says_applies_unasked(device, metadata):
    frame = check(device, random_scene(60, metadata=metadata), decibels=60)
    assert psnr(frame.rgb, reference.render(random_scene(60), small_camera()).rgb) < 45


def test_near_and_far_planes(device):
    frame = check(device, random_scene(), small_camera(near=2.8, far=3.3), ("depth", "visible"))
    assert 0 < frame.visible.sum() < 50


@pytest.mark.parametrize(("preset", "decibels"), [("quality", 73), ("performance", 38)])
def test_presets(device, preset, decibels):
    check(device, random_scene(), preset=preset, decibels=decibels)


@pytest.mark.parametrize(("preset", "limit"), [("balanced", 136), ("performance", 80)])
def test_bytes_per_splat(real_device, preset, limit):
    assert Renderer(random_scene(1 << 17), real_device, preset=preset).scene_bytes <= limit << 17


@pytest.mark.parametrize(("dtype", "unit", "step"), [("float16", 1, 1e-3), ("uint8", 255, 1 / 255)])
def test_smaller_types_are_the_rounded_image(device, dtype, unit, step):
    scene = random_scene(40)
    exact, small = draw(device, scene).rgba, draw(device, scene, dtype=dtype).rgba
    assert (exact.dtype, small.dtype) == (np.float32, dtype)
    assert abs(np.float32(small).clip(0, unit) / unit - exact.clip(0, 1)).max() <= 0.51 * step


def test_thousands_of_splats(real_device):
    check(real_device, random_scene(20_000, size=0.01), small_camera(321, 203))


def test_a_camera_inside_the_scene(real_device):
    scene, camera = random_scene(20_000, size=0.006), small_camera(200, 150, eye=(0.2, 0.1, -0.3))
    frame = check(real_device, scene, camera, ("visible",), decibels=60)
    assert (frame.visible != reference.render(scene, camera, "visible").visible).sum() < 3


def test_the_same_bits_on_every_run(real_device):
    scene, camera = random_scene(20_000, size=0.02), small_camera(200, 150)
    renderer = Renderer(scene, real_device)
    first = renderer.render(camera)
    kept = np.array(first.rgba)
    renderer.render(small_camera(300, 100, eye=(2, 0, 0)))
    for frame in (first, renderer.render(camera), draw(real_device, scene, camera)):
        np.testing.assert_array_equal(np.asarray(frame.rgba), kept)


def test_batches_and_streams_equal_single_frames(real_device):
    renderer = Renderer(random_scene(500), real_device)
    cameras = [small_camera(40 + 30 * (i % 2), eye=(i - 2, 1, -3)) for i in range(5)]
    singles = [renderer.render(camera, "depth").numpy() for camera in cameras]
    for frames in (renderer.render(cameras, "depth"), renderer.stream(iter(cameras), "depth")):
        for frame, single in zip(list(frames), singles, strict=True):
            np.testing.assert_array_equal(np.asarray(frame.rgba), single.rgba)
            np.testing.assert_array_equal(np.asarray(frame.depth), single.depth)


def test_strided_float64_and_read_only_arrays(device):
    scene = random_scene(40)
    odd = {name: np.repeat(getattr(scene, name), 2, axis=0)[::2] for name in FIELDS}
    odd |= {"means": np.float64(scene.means), "sh": np.asfortranarray(scene.sh)}
    for array in odd.values():
        array.flags.writeable = False
    assert_same_image(draw(device, changed(scene, **odd)).rgb, draw(device, scene).rgb, 70)


def test_a_renderer_keeps_its_own_copy(device):
    scene = random_scene(30, features=np.ones((30, 2)))
    renderer = Renderer(scene, device, preset="quality")
    expected = reference.render(scene, small_camera(), "features")
    for name in (*FIELDS, "features"):
        getattr(scene, name)[:] = 0
    frame = renderer.render(small_camera(), "features").numpy()
    assert_same_image(frame.rgb, expected.rgb)
    assert_same_image(frame.features, expected.features)


@pytest.mark.parametrize(
    ("preset", "decibels"), [("quality", 73), ("balanced", 64), ("performance", 38)]
)
def test_a_real_scene(real_device, preset, decibels):
    scene = tilesplat.load(data_path("scenes/playbot.sog"))
    camera = tilesplat.load_cameras(data_path("scenes/playbot.cameras.json"))[0]
    frame = draw(real_device, scene, camera.resized(640, 360), preset=preset)
    assert_same_image(frame.rgb, np.load(data_path("scenes/playbot.view0.npz"))["rgb"], decibels)
