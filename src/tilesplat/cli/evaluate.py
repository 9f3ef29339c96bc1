"""`tilesplat eval`."""

import json
import math
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from tilesplat import formats
from tilesplat.cli.console import with_progress
from tilesplat.cli.flags import DeviceFlags, DrawFlags, Json, SceneFile, parse_color, with_groups


@with_groups
def evaluate(
    scene: SceneFile,
    dataset: Annotated[Path, typer.Argument(help="A COLMAP folder or a transforms.json.")],
    machine: DeviceFlags,
    drawing: DrawFlags,
    every: Annotated[int, typer.Option(help="Score every Nth photo, by name.")] = 8,
    background: Annotated[str, typer.Option(help="Behind scene and photos alike.")] = "black",
    as_json: Json = False,
) -> None:
    """Score a scene against its photos: PSNR and SSIM."""
    from tilesplat.tools import evaluation

    options, color = drawing.options(), parse_color(background)
    photos = evaluation.held_out(formats.load_photo_set(dataset), every)
    scoring = evaluation.evaluate(machine.renderer(formats.load(scene)), photos, options, color)
    scores = list(with_progress(scoring, len(photos), "scoring"))
    psnr, ssim = fmean(each.psnr for each in scores), fmean(each.ssim for each in scores)
    if as_json:
        rows = [{"photo": str(s.photo), "psnr": finite(s.psnr), "ssim": s.ssim} for s in scores]
        typer.echo(json.dumps({"psnr": finite(psnr), "ssim": ssim, "photos": rows}, indent=2))
    else:
        typer.echo(f"PSNR {psnr:.2f} dB, SSIM {ssim:.4f}, over {len(scores)} photo(s)")


def finite(decibels: float | None) -> float | None:
    """JSON has no infinity, so the PSNR of equal images is null."""
    return None if decibels == math.inf else decibels
