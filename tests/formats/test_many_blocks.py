"""Scenes large enough that the readers take them in several pieces."""

import numpy as np
import pytest
from support import random_scene

from tilesplat import FormatError, edit
from tilesplat.formats import in_place

from .files import assert_same_splats, ply_bytes, splat_columns

FEW = random_scene(97, degree=1)
REPEATS = np.arange(70_000) % len(FEW)


@pytest.mark.parametrize("version", [3, 4])
def test_spz(load_bytes, saved_bytes, version):
    few, many = (
        load_bytes(saved_bytes(scene, ".spz", version=version))
        for scene in (FEW, edit.select(FEW, REPEATS))
    )
    assert_same_splats(many, edit.select(few, REPEATS), 0)


def test_sog(load_bytes, saved_bytes):
    many = load_bytes(saved_bytes(edit.select(FEW, REPEATS), ".sog", upright=False))
    nearest = np.abs(many.means[:, None] - FEW.means).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(np.bincount(nearest), np.bincount(REPEATS))
    assert_same_splats(many, edit.select(FEW, nearest), 0.05)


def test_ascii_ply(load_bytes):
    columns = splat_columns(9000, degree=3)
    columns["nx"][:8900] = columns["ny"][:] = 0
    text = ply_bytes({"vertex": columns}, encoding="ascii", newline="\r\n\r\n")
    scene = load_bytes(text.replace(b"end_header\r\n", b"end_header\r\n "))
    assert_same_splats(scene, load_bytes(ply_bytes({"vertex": columns})), 0)
    np.testing.assert_array_equal(scene.extras.properties["nx"], columns["nx"])
    with pytest.raises(FormatError, match="at row 8999"):
        load_bytes(text.rstrip() + b"x\n")


@pytest.mark.parametrize("offset", [1, 1e7])
def test_edits_in_place_equal_the_others(offset):
    matrix = np.array([[0, 2, 0, offset], [2, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]])
    expected = edit.transform(edit.select(FEW, REPEATS), matrix)
    moved = in_place.transform(edit.select(FEW, REPEATS), matrix)
    assert moved.means.dtype == expected.means.dtype
    assert_same_splats(moved, expected)
    assert_same_splats(in_place.keep(moved, REPEATS > 9), edit.select(expected, REPEATS > 9))
