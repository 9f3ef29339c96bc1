"""Loading a scene."""

import os
from dataclasses import replace
from pathlib import Path

from tilesplat.core.axes import as_up
from tilesplat.core.scene import Scene
from tilesplat.formats.checks import parse_json, reading


def load(path: str | os.PathLike[str], *, up: str | None = None) -> Scene:
    """Read a scene. `up`, such as "+z" or "-y", overrides what the file says."""
    from tilesplat.formats.folders import Archive, open_archive
    from tilesplat.formats.ply.read import read
    from tilesplat.formats.sog.read import read_scene

    path = Path(path)
    with reading(path, "scene"), path.open("rb") as file:
        if file.read(3) == b"ply":
            scene = read(path)
        else:
            with open_archive(path) as archive:
                files = Archive(archive, "meta.json")
                scene = read_scene(parse_json(files.read("meta.json", 1 << 26)), files)
    if up:
        scene.metadata = replace(scene.metadata, up=as_up(up))
    return scene
