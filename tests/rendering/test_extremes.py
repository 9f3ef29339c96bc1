"""Random scenes whose sizes, scales, opacities and depths span many orders of magnitude."""

import numpy as np
import pytest
from rendering.cameras import random_pose
from rendering.checks import draw
from support import psnr, random_scene

from tilesplat import Camera, Options, reference


def extreme_case(seed, most_splats=3000, longest_side=200):
    """A scene, a camera that faces most of it, and options."""
    rng = np.random.default_rng(seed)

    def spread(low, high, *shape):
        """Powers of ten, over a range of exponents that is itself drawn from `low` to `high`."""
        return 10 ** rng.uniform(*np.sort(rng.uniform(low, high, 2)), shape)

    count, unit = int(most_splats ** rng.random()), 10 ** rng.uniform(-6, 6)
    width, height = np.rint(8 * (longest_side / 8) ** rng.random(2))
    pose, fov = random_pose(seed, shift=unit), 170 * 10 ** rng.uniform(-2, 0)
    camera = Camera.from_fov(pose, fov, width, height, near=unit * 10 ** rng.uniform(-4, -1))

    focal, depths = camera.intrinsics[0], unit * spread(-2, 6, count, 1)
    across = rng.normal(0, 0.4, (count, 2)) * (width, height) / focal
    seen = np.column_stack([across, rng.choice([1, -1], count, p=[0.95, 0.05])]) * depths
    pixels = spread(-4, 4, count, 1) * spread(-4, 0.5, count, 3) * (rng.random((count, 3)) > 0.03)
    scene = random_scene(
        count,
        seed,
        degree=int(rng.integers(4)),
        means=((seen - pose[:3, 3]) @ pose[:3, :3]).astype(np.float32),
        scales=pixels * depths / focal,
        opacities=spread(-3, 0.7, count),
    )
    return scene, camera, Options(antialiased=bool(rng.random() < 0.3))


def score(device, scene, camera, options):
    """The PSNR against the reference, with its stop or without, and whether anything shows."""
    rgba = draw(device, scene, camera, options=options).rgba
    expected = [reference.render(scene, camera, options=options, stop=s) for s in (True, False)]
    assert np.isfinite(rgba).all()
    return max(psnr(rgba[..., :3], each.rgb) for each in expected), expected[0].alpha.any()


def assert_faithful(device, seeds, **limits):
    scores = {seed: score(device, *extreme_case(seed, **limits)) for seed in seeds}
    assert {seed: decibels for seed, (decibels, _) in scores.items() if decibels < 55} == {}
    assert np.mean([shows for _, shows in scores.values()]) > 0.6


@pytest.mark.parametrize("first", range(0, 1000, 250))
def test_a_thousand_extreme_scenes(real_device, first):
    assert_faithful(real_device, range(first, first + 250))


def test_small_extreme_scenes(gpu_device):
    assert_faithful(gpu_device, range(360, 376), most_splats=100, longest_side=40)
