"""examples/train.py, from photos and a COLMAP model to a PLY."""

import re
import runpy

import numpy as np
import pytest
from PIL import Image
from support import ROOT, random_scene, small_camera

import tilesplat
from tilesplat import reference

torch = pytest.importorskip("torch")


@pytest.fixture
def example():
    return runpy.run_path(str(ROOT / "examples/train.py"))


@pytest.fixture
def capture(tmp_path):
    """Sixteen photos of a small scene, and a third of its splats' means as points."""
    pycolmap = pytest.importorskip("pycolmap")
    scene, model = random_scene(45, degree=0, size=0.18), tmp_path / "sparse/0"
    model.mkdir(parents=True)
    (tmp_path / "images").mkdir()
    lines = []
    for number, angle in enumerate(np.linspace(0, 6, 16), 1):
        camera = small_camera(40, 30, (3 * np.sin(angle), np.cos(3 * angle), 3 * np.cos(angle)))
        pixels = reference.render(scene, camera).rgb.clip(0, 1) * 255
        Image.fromarray(pixels.round().astype(np.uint8)).save(tmp_path / f"images/{number:02}.png")
        x, y, z, w = pycolmap.Rotation3d(camera.world_to_camera[:3, :3]).quat
        pose = " ".join(map(str, (w, x, y, z, *camera.world_to_camera[:3, 3])))
        lines.append(f"{number} {pose} 1 {number:02}.png\n\n")
    (model / "images.txt").write_text("".join(lines))
    (model / "cameras.txt").write_text(f"1 PINHOLE 40 30 {' '.join(map(str, camera.intrinsics))}\n")
    points = (f"{k} {x} {y} {z} 128 128 128 0\n" for k, (x, y, z) in enumerate(scene.means[::3], 1))
    (model / "points3D.txt").write_text("".join(points))
    return tmp_path


def test_a_tiny_fit(example, capture, capsys, fast_place):
    example["main"](
        [str(capture), str(capture / "scene.ply"), "--steps", "700", "--device", fast_place]
    )
    score = float(re.search(r"([\d.]+) dB on 2 held-out", capsys.readouterr().out)[1])
    scene, camera = tilesplat.load(capture / "scene.ply"), tilesplat.load_cameras(capture)[0]
    photo = np.asarray(Image.open(capture / "images" / camera.name))
    assert len(scene) > 45
    assert min(score, tilesplat.psnr(reference.render(scene, camera).rgb, photo)) > 22


def test_distortion_is_not_dropped_in_silence(example, capture):
    (capture / "sparse/0/cameras.txt").write_text("1 SIMPLE_RADIAL 40 30 35 20 15 0.1\n")
    with pytest.raises(SystemExit, match="image_undistorter"):
        example["main"]([str(capture), str(capture / "scene.ply")])


def test_the_loss_holds_ssim(example):
    x, y = torch.zeros(2, 3, 40, 40)  # Black borders, where the two pad differently.
    x[:, 10:30, 10:30], y[:, 10:30, 10:30] = torch.rand(
        2, 3, 20, 20, generator=torch.manual_seed(0)
    )
    window = torch.exp(-((torch.arange(11.0) - 5) ** 2) / 4.5)
    loss = example["photo_loss"](x, y, (window / window.sum()).repeat(12, 1, 1, 1))
    unlike = (1 - tilesplat.ssim(x.permute(1, 2, 0).numpy(), y.permute(1, 2, 0).numpy())) * 0.75**2
    assert loss.item() == pytest.approx(0.8 * (x - y).abs().mean().item() + 0.2 * unlike, rel=1e-4)
