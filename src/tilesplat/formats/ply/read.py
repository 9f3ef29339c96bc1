"""Reading a PLY of splats, a block at a time, straight into the scene's arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.core.camera import Camera
from tilesplat.core.scene import Extras, Metadata, Scene
from tilesplat.formats.blocks import for_blocks
from tilesplat.formats.checks import blank_scene
from tilesplat.formats.codes import dc_of
from tilesplat.formats.comments import with_comments
from tilesplat.formats.ply import columns
from tilesplat.formats.ply.body import Table, open_tables
from tilesplat.formats.ply.header import read_header

_BLOCK_BYTES = 1 << 20


def read(path: Path) -> Scene:
    with path.open("rb") as file:
        header = read_header(file)
        columns.check_splats(header)
        tables = open_tables(path, file, header)
    scene = _read_splats(tables.pop("vertex"))
    elements = tuple(table.as_element() for table in tables.values())
    scene.extras = replace(scene.extras, elements=elements, info=tuple(header.info))
    scene.metadata = with_comments(Metadata(), header.comments)
    return scene


def _read_splats(table: Table) -> Scene:
    dtype, count = table.layout.dtype(), table.layout.rows
    names = [each.name for each in table.layout.properties]
    degree = columns.degree_in(names)
    scene = blank_scene(count, degree, any(dtype[name] == np.float64 for name in columns.MEANS))
    sh = scene.sh.reshape(count, 3 * (degree + 1) ** 2)
    direct = [
        (columns.MEANS, scene.means),
        (columns.QUATS, scene.quats),
        (columns.sh_names(degree), sh),
    ]
    exact = {name for group, _ in direct for name in group}
    kept = {name: np.empty(count, dtype[name]) for name in names if name not in exact}

    def decode(block: slice) -> None:
        rows = table.read(block)
        flat = rows.view(np.float32).reshape(len(rows), -1)
        for group, array in direct:
            np.take(flat, [names.index(n) for n in group], axis=1, out=array[block], mode="clip")
        for name, column in kept.items():
            column[block] = rows[name]
        scene.scales[block], scene.opacities[block] = columns.decode_shape(
            {n: c[block] for n, c in kept.items()}
        )

    for_blocks(decode, count, 4096)
    return scene
