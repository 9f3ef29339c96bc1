"""Draws the speed chart from the first table of docs/performance.md.

python benchmarks/chart.py
"""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
ROW = re.compile(r"^\| (\w+) \| (360p|1080p|4K) \| (\d+) \| (\d+) \| ([\d.]+) \|", re.MULTILINE)
LEFT, TOP, STEP, BAR, WIDTH = 120, 52, 32, 12, 720
OWN, PEER = "#1f6feb", "#9aa4b0"


def text(x, y, words, more=""):
    return f'<text x="{x:.0f}" y="{y:.0f}" {more}>{words}</text>'


def bar(y, length, color, label):
    shape = f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{BAR}" fill="{color}"/>'
    return shape + text(LEFT + length + 6, y + BAR - 2, label)


def chart(rows):
    scale = (WIDTH - LEFT - 50) / max(int(row[3]) for row in rows)
    height = TOP + STEP * len(rows) + 6
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
    yield 'font-family="sans-serif" font-size="12" fill="#24292f">'
    yield f'<rect width="{WIDTH}" height="{height}" fill="white"/>'
    yield text(LEFT, 20, "Microseconds a frame on an H100; shorter is faster", 'font-size="15"')
    yield text(LEFT, 40, "■ tilesplat", f'fill="{OWN}"')
    yield text(LEFT + 90, 40, "■ HiGS, in the same run", 'fill="#6e7781"')
    for number, (scene, size, own, peer, ratio) in enumerate(rows):
        y = TOP + STEP * number
        yield text(LEFT - 8, y + BAR + 4, f"{scene} {size}", 'text-anchor="end"')
        yield bar(y, int(own) * scale, OWN, f"{own} ({float(ratio):.1f}× as fast)")
        yield bar(y + BAR + 1, int(peer) * scale, PEER, peer)
    yield "</svg>\n"


if __name__ == "__main__":
    table = ROW.findall((DOCS / "performance.md").read_text(encoding="utf-8"))
    (DOCS / "images" / "speed.svg").write_text("\n".join(chart(table)), encoding="utf-8")
