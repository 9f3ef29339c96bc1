"""The commands `convert` and `info`."""

import json
from pathlib import Path

import numpy as np
import pytest
import typer
from support import random_scene
from typer.testing import CliRunner

import tilesplat
from tilesplat import InputError, Metadata, edit
from tilesplat.cli.convert import convert
from tilesplat.cli.info import info

from .files import assert_same_splats, ply_bytes, splat_columns

SCENE = random_scene()


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tilesplat.save(SCENE, "a.ply")
    app = typer.Typer()
    for command in (convert, info):
        app.command()(command)

    def run(line):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def test_edits_apply_in_the_documented_order(run):
    flags = "--crop 0,-9,-9,9,9,9 --move -1,0,0 --rotate 0,0,90 --scale 2"
    run(f"convert a.ply b.ply {flags} --sh-degree 1 --min-opacity 0.5")
    moved = edit.move(edit.rotate(edit.scale(SCENE, 2), (0, 0, 90)), (-1, 0, 0))
    kept = edit.select(moved, (moved.means[:, 0] >= 0) & (moved.opacities >= 0.5))
    assert_same_splats(tilesplat.load("b.ply"), edit.lower_degree(kept, 1))


def test_inputs_are_stood_the_same_way_up(run):
    run("convert a.ply b.glb")
    run("convert b.glb a.ply c.ply")
    assert_same_splats(tilesplat.load("c.ply"), edit.merge([SCENE, SCENE]))


def test_ply_to_ply_is_the_same_file(run):
    Path("z.ply").write_bytes(ply_bytes({"vertex": splat_columns()}, ["Vertical Axis: z"]))
    run("convert z.ply y.ply")
    assert Path("y.ply").read_bytes() == Path("z.ply").read_bytes()


def test_up_turns_a_scene_or_only_labels_it(run):
    run("convert a.ply turned.ply --up +z")
    run("convert a.ply labelled.ply --up +z --keep-frame")
    turned, labelled = tilesplat.load("turned.ply"), tilesplat.load("labelled.ply")
    np.testing.assert_allclose(-turned.means[:, 1], SCENE.means[:, 2])
    assert np.array_equal(labelled.means, SCENE.means)
    assert labelled.metadata.up == (0, 0, 1)


def test_nothing_is_replaced_unless_asked(run):
    with pytest.raises(InputError, match="--overwrite"):
        run("convert a.ply a.ply --sh-degree 0")
    with pytest.raises(InputError, match="leave none"):
        run("convert a.ply a.ply --overwrite --crop 5,5,5,6,6,6")
    assert tilesplat.load("a.ply").sh_degree == 3
    run("convert a.ply a.ply --sh-degree 0 --overwrite")
    assert tilesplat.load("a.ply").sh_degree == 0


def test_info(run):
    scene = random_scene(metadata=Metadata(True, comments=("[red]\x1b[2J",)))
    scene.means[0] = np.nan
    tilesplat.save(scene, "b.ply")
    facts = json.loads(run("info b.ply --json"))
    assert [facts[key] for key in ("format", "splats", "invalid", "antialiased")] == [
        "PLY",
        100,
        1,
        True,
    ]
    assert r"[red]\x1b[2J" in run("info b.ply")
