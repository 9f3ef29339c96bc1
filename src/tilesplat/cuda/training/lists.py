"""Sorts records into bins, and blends them. See `core.training.Lists`.

The host waits once, to learn how many pairs to make room for. An image that is too large or too
crowded for one window is taken in several, and sorted again for each pass, so memory stays bounded.
"""

from collections.abc import Iterable, Iterator
from functools import cache

from tilesplat.core.training import Paint, Pixels, Tensor
from tilesplat.cuda.kernels import counting, fill, plan, sort
from tilesplat.cuda.kernels import layout as at
from tilesplat.cuda.kernels.layout import TILES
from tilesplat.cuda.kernels.sort_run import SortVariant
from tilesplat.cuda.kernels.windows import MOST_PAIRS, Window, fits, halves
from tilesplat.cuda.toolchain.kernel import Kernel
from tilesplat.cuda.training import binning
from tilesplat.cuda.training.blend import blend_raw
from tilesplat.cuda.training.blend_backward import blend_backward
from tilesplat.cuda.training.launcher import Launcher, Values
from tilesplat.cuda.training.variants import BIN_HEIGHT, BIN_WIDTH, BinVariant, TileVariant

_SORTING = SortVariant(12)
SORT_KERNELS = (
    Kernel(binning.open_window, None, binning.THREADS),
    Kernel(binning.count, BinVariant(), binning.THREADS, 6, counting.SHARED_WORDS),
    Kernel(plan.plan, _SORTING, plan.THREADS, 1, plan.SHARED_WORDS),
    Kernel(fill.fill, fill.FillVariant(wraps=False), fill.THREADS, 8),
    Kernel(sort.sort, _SORTING, _SORTING.threads, 2, _SORTING.shared_words),
    Kernel(binning.mark_tiles, BinVariant(), binning.THREADS, 6),
)


@cache
def blend_kernels(channels: int, max_alpha: float, absolute: bool) -> tuple[Kernel, Kernel]:
    """Forward and backward."""
    channels = 3 if channels <= 3 else channels + -channels % 4
    plain, full = TileVariant(channels, max_alpha), TileVariant(channels, max_alpha, absolute)
    warps, is_narrow = plain.threads // at.WARP, channels <= 4
    return (
        Kernel(blend_raw, plain, plain.threads, 16 if is_narrow else 8, warps * plain.entry_words),
        Kernel(
            blend_backward, full, full.threads, 10 if is_narrow else 4, warps * full.backward_words
        ),
    )


class CudaLists:
    def __init__(self, launcher: Launcher, records: Tensor, width: int, height: int) -> None:
        self._launcher, self._records, self._size = launcher, records, (width, height)
        self._whole = 0, 0, -(-width // BIN_WIDTH), -(-height // BIN_HEIGHT)
        self._sorted = self._sort(self._whole)

    def blend(self, paint: Paint, out: Pixels) -> None:
        kernel, _ = blend_kernels(paint.channels, paint.max_alpha, False)
        self._over_tiles(kernel, paint, out, {})

    def blend_backward(
        self, paint: Paint, pixels: Pixels, records: Tensor, values: Tensor, absolute: bool
    ) -> None:
        _, kernel = blend_kernels(paint.channels, paint.max_alpha, absolute)
        row, column = (0, 0) if pixels.alpha is None else pixels.alpha.stride()
        more = {
            "d_records": records,
            "d_values": values,
            "has_alpha": int(pixels.alpha is not None),
        }
        more.update(alpha_row_stride=row, alpha_column_stride=column)
        self._over_tiles(kernel, paint, pixels, more)

    def _over_tiles(self, kernel: Kernel, paint: Paint, pixels: Pixels, values: Values) -> None:
        values.update(paint._asdict(), **pixels._asdict())
        values.update(
            value_stride=paint.values.stride(0), has_background=int(paint.background is not None)
        )
        values["row_stride"], values["column_stride"], values["channel_stride"] = (
            pixels.image.stride()
        )
        windows: Iterable[Values] = [self._sorted] if self._sorted else self._parts(self._whole)
        for window in windows:
            blocks = window["bin_count"] * TILES * at.WARP // kernel.threads
            self._launcher.run(values | window, (kernel, blocks))

    def _parts(self, window: Window) -> Iterator[Values]:
        for half in halves(window):
            values = self._sort(half)
            yield from [values] if values else self._parts(half)

    def _sort(self, window: Window) -> Values | None:
        """What blending needs, or None if the window must be halved."""
        if not fits(window):
            return None
        launcher, new = self._launcher, self._launcher.new_words
        open_window, count, plan, fill, sort, mark_tiles = SORT_KERNELS
        _, counters, _, fillers, sorters, _ = launcher.load(*SORT_KERNELS)
        values = self._scratch(window)
        values["status"], status = launcher.status()
        counters = min(counters, -(-self._records.shape[0] // count.threads))
        launcher.run(values, (open_window, 1), (count, counters), (plan, 1), wait=True)
        pairs, bins = status[at.PAIRS_NEEDED], values["bin_count"]
        if pairs > values["pair_capacity"]:
            return None
        parts = min(pairs // (bins * mark_tiles.threads) + 1, 32)
        # The masks take the place of the spare keys, once those have been sorted.
        spare = new(max(2 * pairs, pairs + TILES * bins))
        values.update(keys=new(2 * pairs), spare_keys=spare, masks=spare, parts=parts)
        launcher.run(values, (fill, fillers), (sort, sorters), (mark_tiles, bins * parts))
        return values

    def _scratch(self, window: Window) -> Values:
        slots, bins = self._records.shape[0], window[2] * window[3]
        capacity = slots if bins == 1 else min(MOST_PAIRS, slots * bins)
        words = {
            "frame": at.VIEWS,
            "counters": at.COUNTER_WORDS,
            "corners": bins,
            "bins": at.BIN_WORDS * bins,
            "lists": 2 * bins,
            "busiest_first": bins,
            "clusters": 2 * (slots // at.CLUSTER),
            "users": slots,
            "extents": 2 * slots,
            "fill_extras": 2 * (capacity // at.FILL_PART),
            "sort_extras": capacity // _SORTING.run,
        }
        values = self._launcher.buffers(words)
        values.update(zip(("width", "height"), self._size, strict=True))
        values.update(zip(("column", "row", "columns", "rows"), window, strict=True))
        return values | {
            "records": self._records,
            "bin_count": bins,
            "cluster_count": slots // at.CLUSTER,
            "pair_capacity": capacity,
            "fill_extra_capacity": capacity // at.FILL_PART,
            # A warp blends its tile's whole list.
            "blend_extras": None,
            "layer_capacity": 0,
            "chunk": 1,
            "most_parts": 0,
        }
