"""Chooses the kernels for a frame, and the size of its tiles."""

from dataclasses import dataclass
from typing import NamedTuple

from tilesplat.core.lens import WIDE_MODELS
from tilesplat.core.options import Settings
from tilesplat.cuda.kernels import blend, cull, fill, plan, project, sort, sort_run
from tilesplat.cuda.kernels.blend_variant import BlendVariant
from tilesplat.cuda.kernels.encoding import Encoding
from tilesplat.cuda.toolchain.kernel import Kernel

Tile = tuple[int, int]

_EXACT_OUTPUTS = {"median_depth", "normals", "index", "contributors", "features"}
_EXACT_TILE = (4, 8)  # one pixel a lane
_LEAST_TENSOR_FILTER = 0.1  # A sharper splat's quadratic is too steep for float16 pairs.
_MOST_PARTS = 1024  # About twice the blocks of `blend` that a large GPU runs at once.


class BlendShape(NamedTuple):
    threads: int
    blocks_per_sm: int
    chunk: int


BLEND_SHAPES = {
    (4, 4): BlendShape(256, 4, 1024),
    (4, 8): BlendShape(256, 4, 1024),
    (8, 4): BlendShape(256, 4, 1024),
    (8, 8): BlendShape(256, 3, 1024),
}


@dataclass(frozen=True, eq=False)
class Program:
    """The kernels of one graph, in order."""

    kernels: tuple[Kernel, ...]
    blend: BlendVariant
    bin_size: tuple[int, int]
    most_parts: int  # 0 if lists must be blended whole
    timed: bool


def choose_tile(pixels: int, splats: int) -> Tile:
    """Small tiles waste fewer evaluations on small splats, and large ones make fewer pairs."""
    if pixels < 600_000:
        return 4, 4
    return (4, 8) if pixels < 4_000_000 else (8, 8)


def build_program(
    encoding: Encoding, settings: Settings, lens: str, background: str, mesh: bool, tile: Tile
) -> Program:
    outputs = settings.outputs
    wide, wraps = lens in WIDE_MODELS, lens == "equirectangular"
    by_distance = settings.sort == "distance" and not wide
    exact = bool(
        outputs & _EXACT_OUTPUTS
        or mesh
        or wraps
        or not encoding.fields
        or settings.filter_size < _LEAST_TENSOR_FILTER
    )
    details = exact or (by_distance and "depth" in outputs)
    projection = project.ProjectVariant(
        field_bits=encoding.field_bits,
        sh_degree=min(encoding.sh_degree, settings.max_sh_degree),
        lens=lens,
        wide=wide,
        antialiased=settings.antialiased,
        sort_by_distance=by_distance,
        convert_to=None if settings.blend_space == settings.color_space else settings.blend_space,
        details=details,
        normals="normals" in outputs,
    )
    tile = _EXACT_TILE if exact else tile
    threads, blocks_per_sm, chunk = BLEND_SHAPES[tile]
    blending = BlendVariant(
        wraps=wraps,
        tile_width=tile[0],
        tile_height=tile[1],
        threads=threads,
        chunk=min(chunk, 512 if exact else 768 if "depth" in outputs else chunk),
        exact=exact,
        outputs=tuple(sorted(outputs - {"visible", "stats"})),
        background=background,
        mesh=mesh,
        linear=settings.blend_space == "linear",
        details=details,
    )
    kernels = [
        Kernel(cull.begin, None, cull.THREADS),
        Kernel(cull.cull, cull.CullVariant(lens, wide), cull.THREADS),
        Kernel(
            project.project,
            projection,
            project.THREADS,
            4 if encoding.fields else 2,
            project.SHARED_WORDS,
        ),
        Kernel(plan.plan, None, plan.THREADS, 1, plan.SHARED_WORDS),
        Kernel(fill.fill, fill.FillVariant(wraps), fill.THREADS, 10),
        Kernel(sort.sort, None, sort_run.THREADS, 1536 // sort_run.THREADS, sort.SHARED_WORDS),
        Kernel(blend.blend, blending, threads, blocks_per_sm, blending.shared_words),
    ]
    if outputs & {"visible", "stats"}:
        kernels.append(Kernel(project.mark_visible, None, project.THREADS))
    bin_size, most_parts = (blending.bin_width, blending.bin_height), 0 if exact else _MOST_PARTS
    return Program(tuple(kernels), blending, bin_size, most_parts, "stats" in outputs)
