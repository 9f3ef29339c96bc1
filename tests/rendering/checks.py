"""Renders on a device and with the reference, and compares every output."""

import numpy as np
from support import assert_same_image, small_camera

from tilesplat import Renderer, Scene, reference

IMAGES = ("depth", "median_depth", "normals", "index", "contributors")
EDGE = {"decibels": 55, "stop": False}  # for contrived scenes
FIELDS = ("means", "quats", "scales", "opacities", "sh")


def draw(device, scene, camera=None, outputs=("rgb",), preset="balanced", **rest):
    """A frame of NumPy arrays."""
    with Renderer(scene, device, preset=preset) as renderer:
        return renderer.render(camera or small_camera(), outputs, **rest).numpy()


def check(
    device, scene, camera=None, outputs=("rgb",), decibels=64, stop=True, preset="balanced", **rest
):
    """Assert that a device agrees with the reference, and return the device's frame."""
    camera = camera or small_camera()
    frame = draw(device, scene, camera, outputs, preset, **rest)
    expected = reference.render(scene, camera, outputs, stop=stop, **rest)
    assert np.isfinite(frame.rgba).all()
    assert_same_image(frame.rgb, expected.rgb, decibels)
    assert_same_image(frame.alpha, expected.alpha, decibels - 3)
    for name in set(outputs) - {"rgb", "stats"}:
        assert_same_output(name, getattr(frame, name), getattr(expected, name))
    return frame


def assert_same_output(name, actual, expected):
    """Nearly everywhere: one rounding may tip a cut-off, or the choice between two splats."""
    assert actual.shape == expected.shape
    assert actual.dtype == (np.float32 if expected.dtype == np.float64 else expected.dtype)
    relative, absolute, share = {
        "depth": (3e-3, 0, 0.98),
        "median_depth": (1e-4, 0, 0.98),
        "normals": (0, 0.02, 0.98),
        "features": (5e-3, 5e-3, 0.99),
        "contributors": (0, 0, 0.93),
    }.get(name, (0, 0, 0.98))
    close = np.isclose(actual, expected, relative, absolute).mean()
    assert close >= share, f"{name} is right at only {close:.1%} of its values"


def blobs(means, scales=0.3, opacities=0.5, colors=1.0, quats=(1, 0, 0, 0), **rest):
    """A scene from values that broadcast."""
    count = len(means)
    return Scene(
        np.float32(means),
        np.broadcast_to(quats, (count, 4)),
        np.broadcast_to(scales, (count, 3)),
        np.broadcast_to(opacities, count),
        colors=np.broadcast_to(colors, (count, 3)),
        **rest,
    )


def changed(scene, **changes):
    """The scene with some of its arrays replaced."""
    return Scene(**{name: getattr(scene, name) for name in FIELDS} | changes)


def joined(*scenes):
    return Scene(*(np.concatenate([getattr(each, name) for each in scenes]) for name in FIELDS))
