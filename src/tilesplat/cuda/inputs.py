"""Puts a shot's background and mesh buffer where `blend` reads them."""

import math
from struct import Struct

from tilesplat.core.arrays import Array
from tilesplat.core.backend import Shot
from tilesplat.core.camera import Camera
from tilesplat.core.compositing import Sky
from tilesplat.core.errors import InputError, LimitError
from tilesplat.core.rasters import GpuArray, Raster
from tilesplat.cuda.driver import Launch
from tilesplat.cuda.kernels import convert
from tilesplat.cuda.kernels import layout as at
from tilesplat.cuda.memory import Loan, Pool
from tilesplat.cuda.program import Program
from tilesplat.cuda.toolchain.kernel import Kernel
from tilesplat.cuda.workspace import Workspace
from tilesplat.maths.rays import sky_rays

CONVERT = Kernel(convert.convert, None, convert.THREADS)
_SKY = Struct("2i9fi")
_MOST_ITEMS = 2**31 - 4  # from an array's first item to its last


def rasters_of(shot: Shot) -> dict[int, Raster]:
    """By the word of the frame that holds each one's address."""
    found = {at.BACKGROUND_IN: shot.background} if isinstance(shot.background, Raster) else {}
    if shot.mesh is not None:
        found[at.MESH_RGB_IN], found[at.MESH_DEPTH_IN] = shot.mesh.rasters
    return found


class Inputs:
    """One lane's images. `start` queues their way to the device, and `finish` follows the frame."""

    def __init__(self, pool: Pool, workspace: Workspace) -> None:
        self._gpu, self._pool, self._workspace = pool.gpu, pool, workspace
        self._held: dict[int, tuple[object, Loan]] = {}  # the last image of each word
        self._staged: list[Loan] = []  # what `convert` has yet to read

    def start(self, shot: Shot, program: Program) -> None:
        self._workspace.flaw[0] = 0
        for word, raster in rasters_of(shot).items():
            if not self._holds(word, raster):
                self._gpu.load((CONVERT, *program.kernels))  # They compile side by side.
                lasting = None if raster.on_gpu else raster  # What is on a GPU may change.
                self._hold(word, lasting, self._converted(raster))
        if isinstance(shot.background, Sky):
            self._add_sky(shot.background, shot.camera)

    def finish(self) -> None:
        self._staged.clear()
        if self._workspace.flaw[0]:
            raise InputError("the background or the mesh's rgb holds a NaN or an infinity")

    def _add_sky(self, sky: Sky, camera: Camera) -> None:
        to_sky, rays = sky_rays(camera, sky.rotation)
        for word, image in ((at.BACKGROUND_IN, sky.image), (at.RAYS_IN, rays)):
            if image is not None and not self._holds(word, image):
                self._hold(word, image, self._uploaded(image))
        values = *sky.image.shape[1::-1], *to_sky.flat, rays is not None
        _SKY.pack_into(self._workspace.host_frame, 4 * at.SKY_WIDTH, *values)

    def _holds(self, word: int, image: object) -> bool:
        return word in self._held and self._held[word][0] is image

    def _hold(self, word: int, image: object, loan: Loan) -> None:
        self._held[word] = image, loan
        self._workspace.point(word, loan.buffer)

    def _uploaded(self, array: Array) -> Loan:
        loan = self._pool.lend(array.nbytes)
        loan.buffer.upload(array, self._workspace.stream)
        return loan

    def _converted(self, raster: Raster) -> Loan:
        source, size = raster.source, raster.source.dtype.itemsize
        width, channels = raster.size[1], 1 if raster.is_depth else 3
        if isinstance(source, GpuArray):
            address, strides = source.address, self._strides_of(raster.name, source)
        else:
            self._staged.append(self._uploaded(source))
            address, strides = self._staged[-1].buffer.address, [width * channels, channels, 1]
        count = math.prod(source.shape)
        loan = self._pool.lend(4 * count)
        arguments = (
            *(address & -4, address % 4 // size, size, *strides, width, channels, count),
            *(loan.buffer.address, self._workspace.buffers["flaw"].address),
        )
        launch = Launch(CONVERT, -(-count // CONVERT.threads), arguments)
        self._gpu.launch(launch, self._workspace.stream.handle)
        return loan

    def _strides_of(self, name: str, array: GpuArray) -> list[int]:
        """In items, of an array that the kernel can read without a fault."""
        size = array.dtype.itemsize
        if not self._gpu.owns(array.address):
            raise InputError(f"{name} is not on the renderer's device, cuda:{self._gpu.index}")
        if any(each % size for each in (array.address, *array.strides)):
            raise InputError(f"{name} is not aligned to its items: make a copy of it")
        strides = [each // size for each in array.strides]
        if (
            sum(abs(step) * (n - 1) for step, n in zip(strides, array.shape, strict=True))
            > _MOST_ITEMS
        ):
            raise LimitError(f"{name} is spread over too much memory: make a copy of it")
        return [*strides, 0][:3]
