import numpy as np
import pytest
from support import random_scene, small_camera

from tilesplat import Renderer


def test_slices_match_numpy(gpu_device):
    rgba = (
        Renderer(random_scene(20, degree=0, size=0.3), gpu_device).render(small_camera(9, 7)).rgba
    )
    whole = np.asarray(rgba)
    for key in (np.s_[2], np.s_[1:5, ::2], np.s_[::-1, 3, 1:], np.s_[..., 3], np.s_[3, 4, 0]):
        np.testing.assert_array_equal(rgba[key], whole[key])
    np.testing.assert_array_equal(rgba[1:][..., :3][2], whole[3, :, :3])
    with pytest.raises(TypeError, match="asarray"):
        rgba[[0, 1]]


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_torch_shares_the_memory(cuda, dtype):
    torch = pytest.importorskip("torch")
    frame = Renderer(random_scene(), cuda).render(small_camera(), ("index", "visible"), dtype=dtype)
    for image in (frame.rgba, frame.rgb, frame.alpha, frame.index, frame.visible):
        tensor = torch.from_dlpack(image)
        assert tensor.data_ptr() == image.__cuda_array_interface__["data"][0]
        np.testing.assert_array_equal(tensor.cpu().numpy(), image)


def test_memory_is_not_reused_while_another_stream_reads_it(cuda):
    torch = pytest.importorskip("torch")
    renderer, camera = Renderer(random_scene(), cuda), small_camera()
    expected = np.array(renderer.render(camera).rgb)
    with torch.cuda.stream(torch.cuda.Stream()):
        shared = torch.from_dlpack(renderer.render(camera).rgb)
        torch.cuda._sleep(200_000_000)
        late_copy = shared.clone()
        del shared
    for _ in range(10):
        torch.from_dlpack(renderer.render(camera, background=(1, 0, 1)).rgb)
    torch.cuda.synchronize()
    np.testing.assert_array_equal(late_copy.cpu().numpy(), expected)
