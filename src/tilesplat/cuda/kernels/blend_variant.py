"""What `blend` is specialised for, and the layout of its shared memory that follows."""

from dataclasses import dataclass

from tilesplat.cuda.kernels.fill import FillVariant
from tilesplat.cuda.kernels.layout import TILE_COLUMNS, TILE_ROWS, TILES, WARP

MASK_STRIDE = 35  # Odd, so that 32 lanes reach 32 banks; and a word to spare after each row.


@dataclass(frozen=True)
class BlendVariant(FillVariant):
    tile_width: int
    tile_height: int
    threads: int
    chunk: int  # how many entries of a list are in shared memory at once
    exact: bool  # float32 with the exact stop, instead of tensor cores
    outputs: tuple[str, ...]  # of those that blending makes, besides rgb and alpha
    background: str  # "color", "image" or "sky"
    mesh: bool
    linear: bool  # whether colours are blended in linear light
    details: bool  # whether `project` writes details

    @property
    def bin_width(self) -> int:
        return self.tile_width * TILE_COLUMNS

    @property
    def bin_height(self) -> int:
        return self.tile_height * TILE_ROWS

    @property
    def tile_width_bits(self) -> int:
        return self.tile_width.bit_length() - 1

    @property
    def tile_pixels(self) -> int:
        return self.tile_width * self.tile_height

    @property
    def groups(self) -> int:
        """The tensor cores take a tile 16 pixels at a time."""
        return self.tile_pixels // 16

    @property
    def pixels_per_lane(self) -> int:
        return max(self.tile_pixels // WARP, 1)

    @property
    def quads(self) -> int:
        """How many of a pixel's three quads are in use; see pixels.py."""
        if {"median_depth", "index", "contributors"} & set(self.outputs):
            return 3
        return 2 if {"depth", "normals"} & set(self.outputs) else 1

    @property
    def layer_words(self) -> int:
        return 4 * self.quads * TILES * self.tile_pixels

    @property
    def plane(self) -> int:
        """An entry is four words in each of a few planes. A blank entry ends each plane."""
        return 4 * (self.chunk + 1)

    @property
    def masks(self) -> int:
        """For each tile, a bit for each entry that touches it."""
        further = 1 + ("normals" in self.outputs) if self.exact else "depth" in self.outputs
        return (2 + further) * self.plane

    @property
    def hit_lists(self) -> int:
        """For each warp, the entries that touch its tile, as 16-bit numbers."""
        return self.masks + TILES * MASK_STRIDE

    @property
    def hit_list_words(self) -> int:
        return max((self.chunk + WARP) // 2, 4 * self.quads * self.tile_pixels)

    @property
    def light(self) -> int:
        """For each tile, the most transmittance left in it; negative once it is finished."""
        return self.hit_lists + self.threads // WARP * self.hit_list_words

    @property
    def item(self) -> int:
        """Two quads that take turns to hold the block's next piece of work."""
        return self.light + TILES

    @property
    def next_tile(self) -> int:
        return self.item + 8

    @property
    def arrivals(self) -> int:
        return self.next_tile + 1

    @property
    def parts_done(self) -> int:
        return self.arrivals + 1

    @property
    def shared_words(self) -> int:
        return self.parts_done + 1
