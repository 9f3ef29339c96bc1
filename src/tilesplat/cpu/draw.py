"""Draws bins from start to finish. A thread owns one bin at a time, and all that it writes."""

from tilesplat.core.arrays import Array
from tilesplat.cpu.blend import blend
from tilesplat.cpu.canvas import Blending, Window
from tilesplat.cpu.compiler import kernel
from tilesplat.cpu.composite import Backdrop, Images, finish, start
from tilesplat.cpu.fill import fill
from tilesplat.cpu.layout import BIN, Projected
from tilesplat.cpu.plan import Plan
from tilesplat.cpu.primitives import at, take_next
from tilesplat.cpu.sort import sort


@kernel
def draw(
    plan: Plan,
    splats: Projected,
    how: Blending,
    backdrop: Backdrop,
    out: Images,
    list_lengths: Array,
    queue: Array,
    lists: Array,
    planes: Array,
) -> None:
    """Takes jobs until none is left. `lists` [2, longest] and `planes` are this thread's own."""
    height, width, columns = out.rgba.shape[0], out.rgba.shape[1], list_lengths.shape[1]
    items, spare, canvas = at(lists, 0), at(lists, lists.shape[1]), at(planes, 0)
    while True:
        job = take_next(at(queue, 0))
        if job >= len(plan.first_bins):
            break
        first = plan.first_bins[job]
        for number in range(first, min(first + plan.run, list_lengths.size)):
            row, column = divmod(number, columns)
            left, top = BIN * column, BIN * row
            window = Window(left, top, min(width - left, BIN), min(height - top, BIN), width)
            count = list_lengths[row, column] = fill(splats, column, row, items)
            sort(items, spare, count, at(splats.indices, 0))
            start(canvas, window, how, backdrop)
            blend(items, count, splats, window, how, canvas)
            finish(canvas, window, how, backdrop, out)
