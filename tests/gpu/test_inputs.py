"""Backgrounds and mesh buffers that are already on the GPU."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same_image, random_scene, small_camera

from tilesplat import InputError, LimitError, MeshBuffer, Renderer, reference
from tilesplat.farm import render_folder

SCENE, CAMERA = random_scene(12, degree=0, size=0.2), small_camera(11, 7)


@pytest.fixture
def renderer(gpu_device):
    return Renderer(SCENE, gpu_device)


def described(array, **changes):
    return SimpleNamespace(
        ndim=3, __cuda_array_interface__=array.__cuda_array_interface__ | changes
    )


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_any_slice_of_a_frame_is_a_background(renderer, dtype):
    wide = renderer.render(small_camera(23, 7), background=(0.2, 0.9, 0.5), dtype=dtype).rgba
    for image in (wide[:, :11, :3], wide[::-1, 1::2, 1:], wide[:, :11:-1, 2::-1]):
        frame = renderer.render(CAMERA, background=image)
        on_host = np.asarray(image)
        np.testing.assert_array_equal(frame.rgba, renderer.render(CAMERA, background=on_host).rgba)
        assert_same_image(frame.rgb, reference.render(SCENE, CAMERA, background=on_host).rgb)


def test_a_frame_is_a_mesh_buffer(renderer):
    other = renderer.render(small_camera(11, 7, eye=(3, 0, 0)), "median_depth")
    mesh = MeshBuffer(other.rgb, other.median_depth)
    assert 0 < np.count_nonzero(other.median_depth) < 77
    other = other.numpy()
    expected = reference.render(
        SCENE, CAMERA, "depth", mesh=MeshBuffer(other.rgb, other.median_depth)
    )
    for frame in renderer.render([CAMERA] * 4, "depth", mesh=mesh):
        assert_same_image(frame.rgba, expected.rgba, 60)
        np.testing.assert_allclose(frame.depth, expected.depth, rtol=3e-3)


def test_what_cannot_be_read_is_refused(renderer, tmp_path):
    image = renderer.render(CAMERA).rgb
    address, in_host_memory = image.__cuda_array_interface__["data"][0], np.zeros(999)
    for changes, error, words in [
        ({"typestr": "<f8"}, InputError, "float32 or float16 or uint8"),
        ({"shape": (7, 11, 4)}, InputError, "shape"),
        ({"shape": (0, 11, 3)}, InputError, "no pixels"),
        ({"data": (address + 1, False)}, InputError, "aligned"),
        ({"data": (in_host_memory.ctypes.data, False)}, InputError, "not on the renderer's device"),
        ({"strides": (2**32, 16, 4)}, LimitError, "spread"),
    ]:
        with pytest.raises(error, match=words):
            renderer.render(CAMERA, background=described(image, **changes))
    with pytest.raises(InputError, match="on a GPU"):
        Renderer(SCENE, "cpu").render(CAMERA, background=image)
    for drawing in ({"background": image}, {"mesh": MeshBuffer(image, image[..., 0])}):
        with pytest.raises(InputError, match="on a GPU"):
            render_folder(SCENE, [CAMERA], tmp_path, **drawing)


def test_an_infinite_colour_is_refused_and_the_next_frame_is_drawn(renderer):
    overflowed = renderer.render(CAMERA, background=(1e6, 0, 0), dtype="float16").rgb
    with pytest.raises(InputError, match="infinity"):
        renderer.render([CAMERA] * 3, background=overflowed)
    frame = renderer.render(CAMERA, background=np.zeros((7, 11, 3), np.uint8))
    assert_same_image(frame.rgb, reference.render(SCENE, CAMERA).rgb)


def test_each_frame_reads_what_a_tensor_holds_then(cuda):
    torch = pytest.importorskip("torch")
    planes, depth = torch.zeros(3, 7, 11, device=cuda), torch.full((7, 11), 0.5, device=cuda).half()
    renderer, mesh = Renderer(SCENE, cuda), MeshBuffer(planes.permute(1, 2, 0), depth)
    for grey in (0.25, 0.75):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(100_000_000)
            planes.fill_(grey)
        np.testing.assert_allclose(renderer.render(CAMERA, mesh=mesh).rgb, grey)
    with pytest.raises(InputError, match="detach"):
        MeshBuffer(planes.requires_grad_().permute(1, 2, 0), depth)
