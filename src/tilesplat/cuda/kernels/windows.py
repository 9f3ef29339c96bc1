"""How a frame is cut into windows of bins that the kernels can take."""

from tilesplat.cuda.kernels.layout import MAX_BINS, MAX_BINS_A_SIDE

Window = tuple[int, int, int, int]  # the first column and row of bins, and how many of each

MOST_PAIRS = 1 << 26  # A window with more is halved, so that its keys stay near a gigabyte.


def fits(window: Window) -> bool:
    _, _, columns, rows = window
    return columns * rows <= MAX_BINS and max(columns, rows) <= MAX_BINS_A_SIDE


def halves(window: Window) -> tuple[Window, Window]:
    column, row, columns, rows = window
    if columns > rows:
        half = columns // 2
        return (column, row, half, rows), (column + half, row, columns - half, rows)
    half = rows // 2
    return (column, row, columns, half), (column, row + half, columns, rows - half)
