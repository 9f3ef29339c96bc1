from pathlib import Path

import pytest
from support import random_scene

import tilesplat
from tilesplat.cli.main import run


@pytest.fixture
def render(capsys, monkeypatch, tmp_path):
    """Runs `tilesplat render` on a small scene, and returns its status and remarks."""
    monkeypatch.chdir(tmp_path)
    tilesplat.save(random_scene(60, size=0.15), "scene.ply")

    def command(flags, scene="scene.ply"):
        status = run(["render", scene, "--size", "48x36", "--device", "cpu", *flags.split()])
        return status, capsys.readouterr().err

    return command


@pytest.fixture
def contents():
    """The bytes of a folder's files, hidden ones too, but for the journal."""
    return lambda folder: {
        path.name: path.read_bytes() for path in Path(folder).iterdir() if path.suffix != ".jsonl"
    }
