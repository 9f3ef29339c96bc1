"""What the training kernels are specialised for, and the layout of shared memory that follows."""

from dataclasses import dataclass

from tilesplat.cuda.kernels.layout import TILE_COLUMNS, TILE_ROWS, WARP

TILE = 8  # pixels a side
BIN_WIDTH, BIN_HEIGHT = TILE * TILE_COLUMNS, TILE * TILE_ROWS


@dataclass(frozen=True)
class BinVariant:
    """What the stages that training shares with rendering ask of their variant."""

    lens = "pinhole"  # No lens of training wraps round.
    wraps, copies = False, (0,)
    tile_width = tile_height = TILE
    bin_width, bin_height = BIN_WIDTH, BIN_HEIGHT


@dataclass(frozen=True)
class ShadeVariant:
    """How many of a splat's coefficients each of the two tensors stores."""

    in_colors: int
    in_sh: int

    threads = 128

    @property
    def coefficients(self) -> int:
        return self.in_colors + self.in_sh

    @property
    def row(self) -> int:
        return 3 * self.in_sh

    @property
    def in_quads(self) -> bool:
        return self.row % 4 == 0

    @property
    def stride(self) -> int:
        """Between rows in shared memory. An odd number of quads meets no bank twice."""
        return self.row | 4 if self.in_quads else self.row

    @property
    def shared_words(self) -> int:
        return self.threads * self.stride


@dataclass(frozen=True)
class TileVariant:
    channels: int  # 3, or a multiple of 4
    max_alpha: float
    absolute: bool = False  # whether the backward pass sums absolute gradients too
    batch: int = 16  # splats whose terms are in shared memory at once, in the backward pass

    threads = 64

    @property
    def value_quads(self) -> int:
        return -(-self.channels // 4)

    @property
    def entry_quads(self) -> int:
        return -(-(7 + self.channels) // 4)

    @property
    def entry_words(self) -> int:
        """A warp's memory starts with 32 entries, as planes of one quad of each."""
        return 4 * WARP * self.entry_quads

    @property
    def terms(self) -> int:
        """The image's gradient comes next, a plane for each channel, and then the terms."""
        return self.entry_words + self.channels * TILE * TILE

    @property
    def backward_words(self) -> int:
        return self.terms + self.batch * TERM_ROW

    @property
    def parts(self) -> int:
        """How many lanes share the sums of one splat."""
        return WARP // self.batch

    @property
    def part_steps(self) -> tuple[int, ...]:
        return tuple(step for step in (4, 8, 16) if step >= self.batch)


TERM_ROW = 4 * WARP + 4  # a quad from each lane, and one to spare that keeps rows off one bank
