"""Chooses the kernels for a frame, and the sizes of their work."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tilesplat.core.lens import WIDE_MODELS
from tilesplat.core.options import Settings
from tilesplat.cuda.kernels import blend, cull, fill, plan, project, sort
from tilesplat.cuda.kernels.blend_variant import BlendVariant
from tilesplat.cuda.kernels.encoding import Encoding
from tilesplat.cuda.kernels.layout import TILES
from tilesplat.cuda.kernels.sort_run import SortVariant
from tilesplat.cuda.toolchain.kernel import Kernel

TILES_BY_PIXELS = {(4, 4): 700_000, (4, 8): 4_500_000, (8, 8): 1 << 62}  # the most for each

_EXACT_OUTPUTS = {"median_depth", "normals", "index", "contributors", "features"}
_EXACT_TILE = (4, 8)  # one pixel a lane
_LEAST_TENSOR_FILTER = 0.1  # A sharper splat's quadratic is too steep for float16 pairs.
_MOST_PARTS = 1024  # About twice the blocks of `blend` that a large GPU runs at once.
_BLEND_THREADS = 256
_CHUNK = 1024  # Smaller where entries are larger, so that four blocks still share an H100's SM.


class Sizes(NamedTuple):
    tile: tuple[int, int]
    run_bits: int


class Scenery(NamedTuple):
    """What a shot brings that changes the kernels."""

    lens: str = "pinhole"
    background: str = "color"
    mesh: bool = False


@dataclass(frozen=True, eq=False)
class Program:
    """The kernels of one graph, in order."""

    kernels: tuple[Kernel, ...]
    blend: BlendVariant
    bin_size: tuple[int, int]
    run: int
    most_parts: int  # 0 if lists must be blended whole
    timed: bool
    reads_images: bool  # a background or a mesh buffer


_one_of_each = cache(Program)  # Settings that need the same kernels share a graph.


def choose_sizes(pixels: int, splats: int, architecture: int) -> Sizes:
    """From the frame and the scene alone, so that no image depends on the one before it.

    Small tiles waste fewer evaluations on small splats, and large ones make fewer pairs. Long runs
    spare a few long lists their merges, and short runs keep many short lists in flight.
    """
    tile = next(tile for tile, most in TILES_BY_PIXELS.items() if pixels <= most)
    bins = pixels // (TILES * tile[0] * tile[1])
    if splats < 200_000 or bins > 1200:
        return Sizes(tile, 11)
    return Sizes(tile, 13 if bins <= 600 and architecture >= 80 else 12)  # sm_75 has 64 KB.


def build_program(
    encoding: Encoding, settings: Settings, scenery: Scenery, sizes: Sizes, levels: bool = False
) -> Program:
    blending = _blend_variant(encoding, settings, scenery, sizes.tile)
    projection = _project_variant(encoding, settings, scenery.lens, blending.details)
    sorting = SortVariant(sizes.run_bits)
    project_blocks, sort_blocks = 4 if encoding.fields else 2, 1280 // sorting.threads
    blend_blocks = 2 if "features" in settings.outputs else 3 if blending.exact else 4
    kernels = [
        Kernel(cull.begin, None, cull.THREADS),
        Kernel(cull.cull, cull.CullVariant(scenery.lens, projection.wide, levels), cull.THREADS),
        Kernel(project.project, projection, project.THREADS, project_blocks, project.SHARED_WORDS),
        Kernel(plan.plan, sorting, plan.THREADS, 1, plan.SHARED_WORDS),
        Kernel(fill.fill, fill.FillVariant(blending.wraps), fill.THREADS, 8),
        Kernel(sort.sort, sorting, sorting.threads, sort_blocks, sorting.shared_words),
        Kernel(blend.blend, blending, blending.threads, blend_blocks, blending.shared_words),
    ]
    if settings.outputs & {"visible", "stats"}:
        kernels.append(Kernel(project.mark_visible, None, project.THREADS))
    return _one_of_each(
        tuple(kernels),
        blending,
        (blending.bin_width, blending.bin_height),
        sorting.run,
        0 if blending.exact else _MOST_PARTS,
        "stats" in settings.outputs,
        scenery.mesh or scenery.background != "color",
    )


def _sorts_by_other_than_depth(settings: Settings, lens: str) -> bool:
    return settings.sort == "distance" and lens not in WIDE_MODELS


def _project_variant(
    encoding: Encoding, settings: Settings, lens: str, details: bool
) -> project.ProjectVariant:
    return project.ProjectVariant(
        field_bits=encoding.field_bits,
        sh_degree=min(encoding.sh_degree, settings.max_sh_degree),
        lens=lens,
        wide=lens in WIDE_MODELS,
        antialiased=settings.antialiased,
        sort_by_distance=_sorts_by_other_than_depth(settings, lens),
        convert_to=None if settings.blend_space == settings.color_space else settings.blend_space,
        details=details,
        normals="normals" in settings.outputs,
    )


def _blend_variant(
    encoding: Encoding, settings: Settings, scenery: Scenery, tile: tuple[int, int]
) -> BlendVariant:
    outputs, wraps = settings.outputs, scenery.lens == "equirectangular"
    exact = bool(
        outputs & _EXACT_OUTPUTS
        or scenery.mesh
        or wraps
        or not encoding.fields
        or settings.filter_size < _LEAST_TENSOR_FILTER
    )
    depth = "depth" in outputs
    tile_width, tile_height = _EXACT_TILE if exact else tile
    return BlendVariant(
        wraps=wraps,
        tile_width=tile_width,
        tile_height=tile_height,
        threads=_BLEND_THREADS,
        chunk=min(_CHUNK, 512 if exact else 704 if depth else _CHUNK),
        exact=exact,
        outputs=tuple(sorted(outputs - {"visible", "stats"})),
        background=scenery.background,
        mesh=scenery.mesh,
        linear=settings.blend_space == "linear",
        details=exact or (depth and _sorts_by_other_than_depth(settings, scenery.lens)),
    )
