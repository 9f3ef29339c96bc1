import json

import numpy as np
import pytest
from PIL import Image
from support import assert_same_image, random_scene, small_camera

from tilesplat import FormatError, InputError, Lens, edit, formats, load_cameras, reference
from tilesplat.formats.cameras.colmap import MODELS
from tilesplat.formats.rotations import from_degrees

CAMERA = small_camera(near=None)
MATRIX = CAMERA.opengl_camera_to_world.tolist()
OPTICS = {"w": 48, "h": 36, "fl_x": CAMERA.K[0, 0], "fl_y": CAMERA.K[1, 1]}


@pytest.fixture
def write(tmp_path):
    def write(data, name="transforms.json", encoding="utf-8"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        text = data if isinstance(data, str) else json.dumps(data, indent=1, ensure_ascii=False)
        (tmp_path / name).write_text(text, encoding, newline="\r\n")
        return tmp_path / name

    return write


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_inria(write, encoding):
    entry = {"img_name": "été 1", "width": 48, "height": 36, "fx": 40, "fy": 41}
    entry |= {"position": CAMERA.position, "rotation": CAMERA.camera_to_world[:3, :3].tolist()}
    (camera,) = load_cameras(write([entry], "anything.txt", encoding))
    np.testing.assert_allclose(camera.world_to_camera, CAMERA.world_to_camera, atol=1e-12)
    assert (camera.name, camera.near, camera.intrinsics) == ("été 1", 0.2, (40, 41, 24, 18))


def test_nerfstudio_keeps_each_frames_lens_and_centre(write):
    frames = [
        {"file_path": "images/left/a.png", "cx": 20, "k1": 0.1, "p2": 0.01, "k3": 0.2},
        {"file_path": "images/right/a.png", "camera_model": "OPENCV_FISHEYE", "k4": 0.3},
    ]
    frames = [frame | {"transform_matrix": MATRIX} for frame in frames]
    left, right = load_cameras(write(OPTICS | {"frames": frames}))
    np.testing.assert_allclose(left.world_to_camera, CAMERA.world_to_camera, atol=1e-12)
    assert (left.name, left.K[0, 2]) == ("left/a.png", 20)
    assert left.lens == Lens("opencv", (0.1, 0, 0, 0.01, 0.2))
    assert right.lens == Lens("fisheye", (0, 0, 0, 0.3))
    with pytest.raises(FormatError, match="FISHEYE624"):
        load_cameras(write(OPTICS | {"frames": frames, "camera_model": "FISHEYE624"}))


def test_a_nerfstudio_export_lines_up_with_its_dataset(write):
    applied = np.array([[1, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
    levelled = np.column_stack([from_degrees(np.array([20, 30, 40])), (1, 2, 3)])
    frame = {"transform_matrix": (applied @ MATRIX).tolist()}
    cameras = write(OPTICS | {"frames": [frame], "applied_transform": applied[:3].tolist()})
    parser = write({"transform": levelled.tolist(), "scale": 0.3}, "out/dataparser_transforms.json")
    scene = random_scene()
    trained = edit.transform(scene, 0.3 * levelled)
    for hint in ({"dataparser": parser}, {"scene": parser.with_name("splat.ply")}):
        (camera,) = load_cameras(cameras, **hint)
        assert_same_image(
            reference.render(trained, camera).rgb, reference.render(scene, CAMERA).rgb
        )


def test_nerf_synthetic_takes_its_size_from_its_photos(write, tmp_path):
    frames = [{"file_path": "./r_0", "transform_matrix": MATRIX}]
    path = write({"camera_angle_x": np.pi / 2, "frames": frames}, "transforms_train.json")
    with pytest.raises(InputError, match="r_0"):
        formats.load_photo_set(path)
    Image.new("RGBA", (40, 30)).save(tmp_path / "r_0.png")
    ((camera, photo),) = formats.load_photo_set(tmp_path)
    assert camera.intrinsics == pytest.approx((20, 20, 20, 15))
    assert photo == tmp_path / "r_0.png"


def test_a_camera_path(write):
    frames = [{"camera_to_world": np.ravel(MATRIX).tolist(), "fov": 50}] * 6
    data = {"render_width": 48, "render_height": 36, "fps": 30, "seconds": 0.2}
    cameras, fps = formats.load_camera_path(write(data | {"camera_path": frames}))
    assert (len(cameras), fps) == (6, 30)
    np.testing.assert_allclose(
        cameras[5].K @ cameras[5].world_to_camera[:3],
        CAMERA.K @ CAMERA.world_to_camera[:3],
        atol=1e-9,
    )


@pytest.mark.parametrize("model", MODELS)
def test_colmap_models_project_as_colmap_does(write, model):
    pycolmap = pytest.importorskip("pycolmap")
    theirs = pycolmap.Camera.create_from_model_id(
        1, getattr(pycolmap.CameraModelId, model), 60, 96, 72
    )
    for rank, index in enumerate(theirs.extra_params_idxs()):
        theirs.params[index] = 0.4 if model in ("FOV", "EUCM") else 0.05 / (rank + 1)
    write(f"1 {model} 96 72 {' '.join(map(str, theirs.params))}\n", "cameras.txt")
    (camera,) = load_cameras(write("1 1 0 0 0 0 0 0 1 a.png\n\n", "images.txt"))
    point = np.array([0.5, -0.35, 1])
    splat = random_scene(1, means=[point], scales=[[0.02] * 3], opacities=[0.9])
    alpha = reference.render(splat, camera).alpha
    centre = (np.indices(alpha.shape)[::-1] * alpha).sum(axis=(1, 2)) / alpha.sum() + 0.5
    np.testing.assert_allclose(centre, theirs.img_from_cam(point), atol=0.05)


def test_colmap_text_as_windows_saves_it_and_binary(write, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    write("# cameras\n7 SIMPLE_RADIAL 48 36 40 20 18 0.1\n", "sparse/0/cameras.txt", "utf-8-sig")
    images = "9 1 0 0 0 1 2 3 7 été\\b c.png\n\n4 0 1 0 0 0 0 0 7 a.png\n1 2 -1\n"
    write(images, "sparse/0/images.txt", "utf-8-sig")
    text = load_cameras(tmp_path)
    assert [camera.name for camera in text] == ["a.png", "été\\b c.png"]
    assert (text[1].position, text[1].lens) == ((-1, -2, -3), Lens("opencv", (0.1,)))

    model = pycolmap.synthesize_dataset(pycolmap.SyntheticDatasetOptions(num_points3D=5))
    model.write_binary(tmp_path)
    poses = {image.name: image.cam_from_world().matrix() for image in model.images.values()}
    binary = load_cameras(tmp_path / "images.bin")
    assert [camera.name for camera in binary] == sorted(poses)
    np.testing.assert_allclose(binary[0].world_to_camera[:3], poses[binary[0].name])
    for name in ("images.bin", "cameras.bin"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
        with pytest.raises(FormatError, match=f"truncated.*{name}"):
            load_cameras(tmp_path / name)
