import numpy as np
from support import random_scene, small_camera

import tilesplat
from tilesplat.viewer.stage import Look, Stage

SCENE = random_scene(20_000, degree=0, size=0.01)
FAR = "render scene.ply --device cpu --size 48x36 --fov 50 --eye 0,0,-9 --target 0,0,0"


def test_render_takes_levels_of_detail_and_a_budget(tilesplat_command):
    tilesplat.save(SCENE, "scene.ply")

    def drawn(flags):
        status, _, remarks = tilesplat_command(f"{FAR} {flags} -o out.npy")
        assert status == 0, remarks
        return np.load("out.npy")

    full = drawn("")
    np.testing.assert_array_equal(drawn("--lod --lod-error 0"), full)
    np.testing.assert_array_equal(drawn("--memory-budget 0.5"), full)
    assert not np.array_equal(drawn("--lod --lod-error 4"), full)
    status, _, remarks = tilesplat_command(f"{FAR} --lod-error 4 -o out.npy")
    assert status == 1
    assert "lod" in remarks


def test_the_viewer_draws_fewer_splats_with_levels_of_detail():
    camera, coarse = small_camera(eye=(0, 0, -9)), tilesplat.Options(lod_error=4)
    _, full = Stage(SCENE, "cpu").draw(camera, Look(), measure=True)
    _, merged = Stage(SCENE, "cpu", options=coarse, lod=True).draw(camera, Look(), measure=True)
    assert merged.pairs < full.pairs / 2
