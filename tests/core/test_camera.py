import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tilesplat import Camera, InputError, Lens, LimitError

K = [[50, 0, 32], [0, 60, 20], [0, 0, 1]]
GOOD = {"world_to_camera": np.eye(4), "K": K, "width": 64, "height": 48}
points = st.tuples(*[st.integers(-9, 9)] * 3)


@given(points, points)
def test_look_at_puts_the_target_on_the_axis(eye, target):
    assume(eye != target)
    camera = Camera.look_at(eye, target)
    distance = np.linalg.norm(np.subtract(eye, target))
    np.testing.assert_allclose(
        camera.world_to_camera @ (*target, 1), (0, 0, distance, 1), atol=1e-9
    )
    np.testing.assert_allclose(camera.position, eye, atol=1e-9)
    assert np.linalg.det(camera.world_to_camera) == pytest.approx(1)
    assert camera.world_to_camera[1, 1] >= 0


def test_field_of_view():
    camera = Camera.from_fov(np.eye(4), 90, 200, 100)
    assert camera.intrinsics == pytest.approx((50, 50, 100, 50))
    assert camera.fov == pytest.approx(90)


def test_opengl_cameras_look_down_minus_z():
    camera = Camera.from_opengl(np.eye(4), K, 64, 48)
    np.testing.assert_allclose(camera.world_to_camera @ (1, 2, -3, 1), (1, -2, 3, 1))
    np.testing.assert_allclose(camera.opengl_camera_to_world, np.eye(4))


def test_resizing_keeps_the_view():
    camera = Camera(**GOOD, near=0.5, lens=Lens("fisheye", (0.1,))).resized(128, 24)
    assert camera.intrinsics == (100, 30, 64, 10)
    assert (camera.near, camera.lens.params) == (0.5, (0.1, 0, 0, 0))


def test_a_camera_copies_its_matrices():
    pose = np.eye(4)
    camera = Camera(pose[:3], K, 64, 48)
    pose[0, 3] = 5
    np.testing.assert_array_equal(camera.world_to_camera, np.eye(4))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"world_to_camera": np.eye(3)}, "shape"),
        ({"world_to_camera": np.diag([2, 2, 2, 1])}, "no scale"),
        ({"world_to_camera": np.eye(4) + np.eye(4, k=-3)}, "transposed"),
        ({"world_to_camera": np.full((4, 4), np.nan)}, "NaN"),
        ({"K": np.transpose(K)}, "form"),
        ({"K": np.zeros((3, 3))}, "focal"),
        ({"width": 0}, "width"),
        ({"height": 2.5}, "whole"),
        ({"near": -1}, "near"),
        ({"near": 2, "far": 1}, "far"),
        ({"lens": "fisheye"}, "Lens"),
    ],
)
def test_bad_cameras(change, message):
    with pytest.raises(InputError, match=message):
        Camera(**GOOD | change)


def test_the_size_limit():
    with pytest.raises(LimitError, match="16384"):
        Camera(**GOOD | {"width": 16385})


@pytest.mark.parametrize("arguments", [("zoom",), ("fov", (1, 2)), ("fov", (np.nan,))])
def test_bad_lenses(arguments):
    with pytest.raises(InputError, match="lens"):
        Lens(*arguments)
