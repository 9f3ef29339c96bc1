"""The controls of one browser. The values that come back from it are not trusted."""

import html
from collections.abc import Callable, Sequence
from typing import Any

from tilesplat.core.camera import Camera
from tilesplat.core.options import PRESETS
from tilesplat.core.scene import MAX_SH_DEGREE
from tilesplat.viewer.loop import Report
from tilesplat.viewer.space import MAX_FOV, MIN_FOV, clamped
from tilesplat.viewer.stage import Look, Stage

PICTURES = {
    "Colour": "rgb",
    "Alpha": "alpha",
    "Depth": "depth",
    "Median depth": "median_depth",
    "Normals": "normals",
    "Splat index": "index",
    "Ellipses": "ellipses",
    "Tiles": "tiles",
    "Overdraw": "overdraw",
}
_NO_CAMERA = "Choose…"


class Panel:
    def __init__(self, gui: Any, stage: Stage, cameras: Sequence[Camera], fov: float) -> None:
        self._stage, look = stage, stage.first_look
        degree = max(scene.sh_degree for scene in stage.content.scenes)
        self._top_degree = max(degree, 1)
        with gui.add_folder("Picture"):
            self._picture = gui.add_dropdown("Output", tuple(PICTURES))
            self._preset = gui.add_dropdown("Preset", tuple(PRESETS), initial_value=look.preset)
            top = self._top_degree
            self._degree = gui.add_slider("SH degree", 0, top, 1, min(look.sh_degree, top))
            self._background = gui.add_rgb("Background", (0, 0, 0))
            self.screenshot = gui.add_button("Save a screenshot")
        self._cameras = {
            f"{n}: {camera.name}".rstrip(": "): camera for n, camera in enumerate(cameras)
        }
        with gui.add_folder("Camera"):
            self.fov = gui.add_slider(
                "Field of view", MIN_FOV, MAX_FOV, 1.0, clamped(round(fov), MIN_FOV, MAX_FOV)
            )
            self.jump = gui.add_dropdown(
                "Jump to", (_NO_CAMERA, *self._cameras), visible=bool(cameras)
            )
            self.reset = gui.add_button("Frame the scene")
        with gui.add_folder("Statistics"):
            self._figures = gui.add_html(_table({"Device": stage.device}))

    def on_change(self, callback: Callable[[Any], None]) -> None:
        for control in (self._picture, self._preset, self._degree, self._background):
            control.on_update(callback)

    @property
    def look(self) -> Look:
        preset, degree = self._preset.value, int(clamped(self._degree.value, 0, self._top_degree))
        return Look(
            PICTURES.get(self._picture.value, "rgb"),
            preset if preset in PRESETS else "balanced",
            MAX_SH_DEGREE if degree == self._top_degree else degree,  # An update may bring more.
            tuple(
                clamped(channel, 0, 255) / 255 for channel in (*self._background.value, 0, 0, 0)[:3]
            ),
        )

    @property
    def chosen_camera(self) -> Camera | None:
        return self._cameras.get(self.jump.value)

    def show(self, report: Report | str) -> None:
        if isinstance(report, str):
            self._figures.content = _table({"Error": report})
            return
        stats, splats = report.stats, sum(map(len, self._stage.content.scenes))
        rows = {
            "Frames a second": f"{report.fps:.0f}" if report.fps else "at rest",
            "Size": "{}×{} on {}".format(*report.size, self._stage.device),
            "Visible": f"{stats.visible:,} of {splats:,}",
            "Pairs": f"{stats.pairs:,}",
            "Longest list": f"{stats.longest_list:,}",
        }
        times = {stage: f"{value:.2f} ms" for stage, value in stats.stage_ms.items()}
        self._figures.content = _table(rows | times)


def _table(rows: dict[str, str]) -> str:
    cells = "".join(
        f'<tr><td>{html.escape(name)}</td><td align="right">{html.escape(value)}</td></tr>'
        for name, value in rows.items()
    )
    return f'<table style="width:100%;padding:0 0.8em 0.5em;font-size:0.75em">{cells}</table>'
