"""The tools take what users are likely to hand them, or say what they want."""

from pathlib import Path

import numpy as np
import pytest
from support import random_scene, small_camera

import tilesplat
from tilesplat import InputError, frame_scene, orbit, picture, psnr, reference, smooth_path, ssim

SCENE, CAMERA = random_scene(20), small_camera()
AXIS = (0, 0, 0), (0, -1, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: frame_scene("garden.sog"), "not str: tilesplat.load reads"),
        (lambda: frame_scene([]), "no scene"),
        (lambda: frame_scene(SCENE, Path("cameras.json")), "load_cameras"),
        (lambda: list(orbit(frame_scene(SCENE), *AXIS, 4)), "a Camera, not Framing"),
        (lambda: list(orbit(CAMERA, *AXIS, 2.5 * 30)), "whole number"),
        (lambda: list(smooth_path([np.eye(4)] * 2, 4)), "a Camera, not ndarray"),
        (lambda: list(smooth_path([CAMERA], -1)), "whole number"),
        (lambda: picture(np.zeros((4, 4)), "depth"), "one Frame"),
        (lambda: tilesplat.save_image(np.zeros((4, 4, 3)), "a.png"), "a path and then an image"),
        (lambda: tilesplat.save_image("a.png", np.zeros((0, 4, 3))), "no pixels"),
        (lambda: tilesplat.save_image("a.png", np.full((4, 4, 3), 128)), "255 as uint8"),
        (lambda: psnr(np.zeros((4, 4, 3)), np.full((4, 4, 3), 128)), "255 as uint8"),
        (lambda: tilesplat.save_video([], "a.mp4"), "a path and then frames"),
        (lambda: tilesplat.load(["a.ply", "b.ply"]), "one path"),
        (lambda: tilesplat.load_cameras([CAMERA]), "one path"),
        (lambda: psnr(np.zeros((4, 4, 3)), np.full((4, 4, 3), np.nan)), "NaN"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_one_camera_or_an_iterator_stands_for_a_list():
    np.testing.assert_array_equal(frame_scene(SCENE, CAMERA).eye, frame_scene(SCENE, [CAMERA]).eye)
    assert len(list(smooth_path(orbit(CAMERA, *AXIS, 4), 9))) == 9


@pytest.mark.parametrize("metric", [psnr, ssim])
def test_metrics_take_frames(metric):
    one, other = (reference.render(random_scene(20, seed), CAMERA) for seed in (0, 1))
    assert metric(one, other) == metric(one.rgb, other.rgb)
