"""The three forms of SOG: a ZIP bundle, loose files, and a streamed tree of loose scenes."""

import itertools
import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tilesplat.core.errors import FormatError
from tilesplat.core.scene import Scene
from tilesplat.formats import edit
from tilesplat.formats.checks import blank_scene, check_size, parse_json, read_json, whole
from tilesplat.formats.folders import Archive, Folder, open_archive
from tilesplat.formats.sog.read import metadata_of, read_scene

_MAX_META_BYTES = 1 << 26


def read(path: Path) -> Scene:
    """A bundle, or a meta.json."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            return read_scene(read_json(path), Folder(path))
    with open_archive(path) as archive:
        metas = [name for name in archive.namelist() if posixpath.basename(name) == "meta.json"]
        files = Archive(archive, min(metas, key=len, default=""))
        return read_scene(parse_json(files.read("meta.json", _MAX_META_BYTES)), files)


def read_streamed(path: Path) -> Scene:
    """A lod-meta.json: the finest level of each leaf, and the environment."""
    meta, folder = read_json(path), Folder(path)
    if (version := meta.get("version", 1)) != 1:
        raise FormatError(f"streamed SOG version {version!r:.20} is unknown; 1 is supported")
    runs = _finest_runs(meta["tree"], meta["filenames"])
    check_size(sum(len(run) for each in runs.values() for run in each), 0)
    parts = (_take(read(folder.path(name)), each, name) for name, each in runs.items())
    environment = [meta["environment"]] if meta.get("environment") else []
    skies = (read(folder.path(name)) for name in environment)
    scene = edit.merge(itertools.chain(parts, skies)) if runs or environment else blank_scene(0, 0)
    if "model" in meta or "comments" in meta:
        scene.metadata = metadata_of(meta)
    return scene


def _finest_runs(tree: dict[str, Any], names: list[str]) -> dict[str, list[range]]:
    runs, nodes = defaultdict(list), [tree]
    while nodes:
        node = nodes.pop()
        nodes += reversed(node.get("children") or ())
        # A leaf with no level 0 is empty at full quality: its coarse splats stand for neighbours.
        if run := (node.get("lods") or {}).get("0"):
            file, start, count = (whole(run[key], key) for key in ("file", "offset", "count"))
            runs[posixpath.normpath(names[file])].append(range(start, start + count))
    return runs


def _take(scene: Scene, runs: list[range], name: str) -> Scene:
    if max(max(run.stop for run in runs), sum(map(len, runs))) > len(scene):
        raise FormatError(f"it takes more splats from {name!r} than the {len(scene):,} there")
    wanted = np.zeros(len(scene), bool)
    for run in runs:
        wanted[run.start : run.stop] = True
    return scene if wanted.all() else edit.select(scene, wanted)
