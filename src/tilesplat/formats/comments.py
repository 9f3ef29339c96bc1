"""How trainers say in comments that a scene is antialiased, linear, or has an up axis."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tilesplat.core.axes import AXES, DEFAULT_UP, Direction, as_up, name_of
from tilesplat.core.scene import Metadata

_BRUSH_AXES = {"x": "+x", "y": "-y", "z": "-z"}
_SETTING = re.compile(
    r"(splatrendermode|antialiased|postshot\.anti_aliasing|postshot\.color\.eotf|vertical axis"
    r"|filter size|color space|blend space|sort order)\s*[:= ]\s*(.*)"
)


def with_comments(metadata: Metadata, comments: Iterable[str]) -> Metadata:
    """`metadata` with these comments and what they say. Of two that disagree, the last wins."""
    comments = tuple(comments)
    lines = [comment.strip().lower() for comment in comments]
    brush = any("exported from brush" in line for line in lines)
    changes: dict[str, Any] = {}
    for line in lines:
        if match := _SETTING.fullmatch(line):
            with suppress(ValueError):  # A comment is free text, and need not make sense.
                changes |= _setting(match[1], match[2], brush)
    return replace(metadata, comments=comments, **changes)


def comments_for(metadata: Metadata, implied: Metadata) -> list[str]:
    """The scene's comments, then one for each setting that neither they nor `implied` convey."""
    comments = [line for comment in metadata.comments for line in re.split(r"\r\n?|\n", comment)]
    if not declares_up(metadata):
        comments = [line for line in comments if not line.lower().startswith("vertical axis")]
    said = with_comments(implied, comments)
    if metadata.antialiased != said.antialiased:
        comments.append(f"SplatRenderMode: {'mip' if metadata.antialiased else 'default'}")
    if metadata.up and not _same(metadata.up, said.up):
        comments.append("Vertical axis: " + " ".join(f"{value:.17g}" for value in metadata.up))
    if metadata.filter_size != said.filter_size:
        comments.append(f"Filter size: {metadata.filter_size}")
    if metadata.color_space != said.color_space:
        comments.append(f"Color space: {metadata.color_space}")
    if (metadata.blend_space or metadata.color_space) != (said.blend_space or metadata.color_space):
        comments.append(f"Blend space: {metadata.blend_space or metadata.color_space}")
    if metadata.sort != said.sort:
        comments.append(f"Sort order: {metadata.sort}")
    return comments


def declares_up(metadata: Metadata) -> bool:
    """Whether the scene's own comments give its up axis."""
    return _same(with_comments(Metadata(), metadata.comments).up, metadata.up)


def _same(one: Direction | None, other: Direction | None) -> bool:
    return name_of(one or DEFAULT_UP) == name_of(other or DEFAULT_UP)


def _setting(key: str, value: str, brush: bool) -> dict[str, Any]:
    match key, value:
        case "splatrendermode" | "antialiased" | "postshot.anti_aliasing", _:
            return {"antialiased": value in ("mip", "1", "true")}
        case "postshot.color.eotf" | "color space", "srgb" | "linear":
            return {"color_space": value}
        case "blend space", "srgb" | "linear":
            return {"blend_space": value}
        case "sort order", "depth" | "distance":
            return {"sort": value}
        case "filter size", _ if 0 <= float(value) <= 1e4:
            return {"filter_size": float(value)}
        case "vertical axis", "x" | "y" | "z" if brush or value == "y":
            return {"up": AXES[_BRUSH_AXES[value]]}
        case "vertical axis", _:
            numbers = value.replace(",", " ").split()
            return {"up": as_up([float(n) for n in numbers] if len(numbers) == 3 else value)}
    return {}
