"""The docs' Python, and the scripts under examples/, run as written."""

import re
import runpy

import numpy as np
import pytest
from PIL import Image
from support import ROOT

import tilesplat


@pytest.fixture(autouse=True)
def small_demo(monkeypatch, tmp_path):
    full = tilesplat.demo_scene
    monkeypatch.setattr(tilesplat, "demo_scene", lambda detail=1: full(detail / 50))
    monkeypatch.chdir(tmp_path)


def run_page(name):
    text, names = (ROOT / "docs" / name).read_text(encoding="utf-8"), {}
    for number, code in enumerate(re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)):
        exec(compile(code, f"{name}, example {number + 1}", "exec"), names)
    return set(re.findall(r"\(images/([^)]+)\)", text))


def test_the_library_page_makes_the_pictures_it_shows(tmp_path):
    shown = run_page("api.md")
    assert all((ROOT / "docs/images" / name).exists() for name in shown)
    made = {path.name: np.asarray(Image.open(path)) for path in tmp_path.glob("*.jpg")}
    assert made.keys() == shown - {"simulator.jpg"}
    assert all(pixels.std() > 2 for pixels in made.values())
    assert len({pixels.tobytes() for pixels in made.values()}) == len(made)


def test_the_viewer_page(tmp_path):
    run_page("viewer.md")
    assert {path.name for path in tmp_path.iterdir()} == {"orbit.mp4", "flight.webm"}


def test_the_simulator_moves_things():
    main = runpy.run_path(str(ROOT / "examples/simulator.py"))["main"]
    main(["--steps", "3", "--size", "40", "--device", "cpu"])
    with Image.open("simulator.png") as sheets:
        assert (sheets.size, sheets.n_frames) == ((8 * 40, 4 * 40), 3)
        red, green, blue = np.asarray(sheets.convert("RGB")).astype(int).transpose(2, 0, 1)
    assert ((red > 150) & (green < red / 2) & (blue < red / 4)).any()  # the mesh's ball
