"""Hands tensors to the GPU's training kernels. See `core.training.Stages`."""

from functools import cache

from tilesplat.core.training import Screen, Splats, Tensor, Viewpoint
from tilesplat.cuda.kernels.layout import WARP
from tilesplat.cuda.toolchain.kernel import Kernel
from tilesplat.cuda.training import project
from tilesplat.cuda.training.launcher import Launcher, Values
from tilesplat.cuda.training.lists import CudaLists
from tilesplat.cuda.training.variants import ShadeVariant

PLACE_CAMERA = Kernel(project.place_camera, None, WARP)
_GRADIENT_NAMES = tuple(f"d_{name}" for name in Splats._fields + Screen._fields)


@cache
def projection_kernels(in_colors: int, in_sh: int) -> tuple[Kernel, Kernel]:
    """Forward and backward, for tensors that store so many coefficients."""
    variant = ShadeVariant(in_colors, in_sh)
    return (
        Kernel(project.project_raw, variant, variant.threads, 7, variant.shared_words),
        Kernel(project.project_backward, variant, variant.threads, 5, variant.shared_words),
    )


class CudaStages:
    def __init__(self, launcher: Launcher) -> None:
        self._launcher = launcher

    def project(self, splats: Splats, viewpoint: Viewpoint, view: Tensor, out: Screen) -> None:
        values = _values(splats, view)
        values.update(zip(Viewpoint._fields + Screen._fields, viewpoint + out, strict=True))
        values["row"], values["column"] = viewpoint.pose.stride()
        self._launcher.run(values, (PLACE_CAMERA, 1), _job(splats, backward=False))

    def project_backward(
        self, splats: Splats, view: Tensor, radii: Tensor, given: Screen, out: Splats, sums: Tensor
    ) -> None:
        values = _values(splats, view)
        values.update(zip(_GRADIENT_NAMES, out + given, strict=True))
        values.update(radii=radii, means2d_stride=given.means2d.stride(0))
        values.update(sums=sums, sum_rows=sums.shape[0])
        self._launcher.run(values, _job(splats, backward=True))

    def sort(self, records: Tensor, width: int, height: int) -> CudaLists:
        return CudaLists(self._launcher, records, width, height)


def _values(splats: Splats, view: Tensor) -> Values:
    return dict(zip(Splats._fields, splats, strict=True), view=view, count=splats.means.shape[0])


def _job(splats: Splats, backward: bool) -> tuple[Kernel, int]:
    in_sh = 0 if splats.sh is None else splats.sh.shape[1]
    kernel = projection_kernels(int(splats.colors is not None), in_sh)[backward]
    return kernel, max(-(-splats.means.shape[0] // kernel.threads), 1)
