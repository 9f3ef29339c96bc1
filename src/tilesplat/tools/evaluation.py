"""Scoring a scene against the photos it was made from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tilesplat.core.arrays import Array
from tilesplat.core.camera import Camera
from tilesplat.core.compositing import BLACK, Color
from tilesplat.core.errors import InputError
from tilesplat.core.options import Options
from tilesplat.formats.images import read_image
from tilesplat.renderer import Renderer
from tilesplat.tools.cameras import has_proportions
from tilesplat.tools.metrics import psnr, ssim
from tilesplat.tools.sequences import in_parallel

Photo = tuple[Camera, Path]


class Score(NamedTuple):
    photo: Path
    psnr: float
    ssim: float


def held_out(photos: Sequence[Photo], every: int = 8) -> list[Photo]:
    """The usual test split: in the order of their names, the first and every `every`th after."""
    if every < 1:
        raise InputError(f"every must be 1 or more, not {every}")
    return sorted(photos, key=lambda photo: str(photo[1]))[::every]


def evaluate(
    renderer: Renderer,
    photos: Sequence[Photo],
    options: Options | None = None,
    background: Color = BLACK,
) -> Iterator[Score]:
    """Draw each camera at its photo's size and compare. Clear parts of both get `background`."""

    def score(photo: Photo) -> Score:
        camera, path = photo
        expected = read_image(path, background)
        camera = _at_photo_size(camera, expected, path)
        image = renderer.render(camera, options=options, background=background).numpy().rgb
        return Score(path, psnr(image, expected), ssim(image, expected))

    return in_parallel(score, photos)


def _at_photo_size(camera: Camera, photo: Array, path: Path) -> Camera:
    height, width = photo.shape[:2]
    if not has_proportions(camera, width, height):
        raise InputError(
            f"{path} is {width}×{height}, which is no scaling of its "
            f"{camera.width}×{camera.height} camera: was it cropped or turned?"
        )
    return camera.resized(width, height)
