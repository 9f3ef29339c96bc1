"""Scenes that come packed with other files: USDZ archives and trainers' folders."""

import struct
import zipfile

import pytest

import tilesplat
from tilesplat import FormatError, formats

from .files import assert_same_splats, ply_bytes, splat_columns, without
from .test_readers import USD

ROOT = '#usda 1.0\n(upAxis = "Z")\ndef "Room" (references = @./parts/splats.usdc@</World>) {}\n'


def write_usdz(path, members):
    """A ZIP of stored files, each aligned to 64 bytes. The first is the root layer."""
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            member, padding = zipfile.ZipInfo(name), -(file.tell() + 34 + len(name)) % 64
            member.extra = struct.pack("<HH", 0x1986, padding) + bytes(padding)
            archive.writestr(member, data)
    return path


@pytest.fixture
def crate(tmp_path):
    layer = pytest.importorskip("pxr.Sdf").Layer.CreateAnonymous(".usda")
    layer.ImportFromString(USD)
    layer.Export(str(tmp_path / "crate.usdc"))
    return (tmp_path / "crate.usdc").read_bytes()


@pytest.mark.parametrize("name", ["a.usdz", "a.zip", "Küche [2].USDZ"])
@pytest.mark.parametrize("layout", ["text", "binary", "referenced", "with meta.json"])
def test_usdz(tmp_path, load_bytes, crate, name, layout):
    members = {
        "text": {"scene.usda": USD},
        "binary": {"scene.usdc": crate, "thumbnail.png": b""},
        "referenced": {"default.usda": ROOT, "parts/splats.usdc": crate},
        "with meta.json": {"scene.usdc": crate, "meta.json": "{}"},
    }[layout]
    scene = tilesplat.load(write_usdz(tmp_path / name, members))
    assert_same_splats(scene, load_bytes(USD.encode()))
    assert (len(scene), scene.metadata.up) == (1, (0, 0, 1))


def test_a_usdz_that_lacks_a_layer_is_refused(tmp_path, crate):
    root = USD + ROOT.splitlines()[-1]
    with pytest.raises(FormatError, match=r"splats\.usdc"):
        tilesplat.load(write_usdz(tmp_path / "a.usdz", {"default.usda": root}))


USES = {
    "reference": '#usda 1.0\ndef "Room" (references = @%s@</World>) {}\n',
    "payload": '#usda 1.0\ndef "Room" (payload = @%s@</World>) {}\n',
    "sublayer": "#usda 1.0\n(subLayers = [@%s@])\n",
    "value clip": """#usda 1.0
def ParticleField3DGaussianSplat "Splats" (clips = {dictionary default = {
    asset[] assetPaths = [@%s@]
    double2[] active = [(0, 0)]
    asset manifestAssetPath = @./manifest.usda@
    string primPath = "/World/Splats"
}}) {}
""",
}


@pytest.fixture(params=USES)
def stage_using(request, tmp_path):
    """Writes scene/root.usda, which names a file. Splats are in scene/parts and in other."""
    pytest.importorskip("pxr")
    sampled = USD.replace("positions = [(1, 0, 0)]", "positions.timeSamples = {0: [(1, 0, 0)]}")
    for name in ("scene/parts/splats.usda", "scene/manifest.usda", "other/splats.usda"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(sampled)
    (tmp_path / "scene/link.usda").symlink_to(tmp_path / "other/splats.usda")

    def write(name):
        (tmp_path / "scene/root.usda").write_text(USES[request.param] % name)
        return tmp_path / "scene/root.usda"

    return write


def test_a_usd_stage_may_use_files_in_its_folder(stage_using):
    assert len(tilesplat.load(stage_using("./parts/splats.usda"))) == 1


@pytest.mark.parametrize("name", ["../other/splats.usda", "{}/other/splats.usda", "./link.usda"])
def test_a_usd_stage_may_not_use_files_outside_its_folder(tmp_path, stage_using, name):
    with pytest.raises(FormatError, match="outside the scene's folder"):
        tilesplat.load(stage_using(name.format(tmp_path)))


def test_a_flattened_stage_opens(tmp_path, crate):
    from pxr import Usd

    (tmp_path / "shot").mkdir()
    (tmp_path / "shot/root.usda").write_text(USES["reference"] % "../crate.usdc")
    Usd.Stage.Open(str(tmp_path / "shot/root.usda")).Export(str(tmp_path / "shot/flat.usdc"))
    flat = tilesplat.load(tmp_path / "shot/flat.usdc")
    assert_same_splats(flat, tilesplat.load(tmp_path / "crate.usdc"))


def write_step(path, count, comments=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(ply_bytes({"vertex": without(splat_columns(count), "n")}, comments))


def test_gsplats_folder(tmp_path):
    for count, step in enumerate((6999, 29999), 1):
        write_step(tmp_path / f"ply/point_cloud_{step}.ply", count)
    (tmp_path / "cfg.yml").write_text("data_dir: data/360_v2/garden\n")
    assert len(tilesplat.load(tmp_path)) == len(tilesplat.load(tmp_path / "ply")) == 2
    assert formats.find_cameras(tmp_path) is None


def test_gsplats_folder_with_only_checkpoints_says_how_to_get_a_ply(tmp_path):
    (tmp_path / "ckpts").mkdir()
    (tmp_path / "ckpts/ckpt_29999_rank0.pt").touch()
    with pytest.raises(FormatError, match="--save_ply"):
        tilesplat.load(tmp_path)


@pytest.mark.parametrize("early", ["5000", "05000"])
def test_brushs_folder(tmp_path, early):
    comments = ["Exported from Brush", "Vertical axis: y", "SplatRenderMode: mip"]
    for count, step in enumerate((early, "30000", "30000_lod1", "30000 (1)"), 1):
        write_step(tmp_path / f"export_{step}.ply", count, comments)
    scene = tilesplat.load(tmp_path)
    assert (len(scene), scene.metadata.up, scene.metadata.antialiased) == (2, (0, -1, 0), True)
