"""Orders a scene into clusters and packs it, once."""

from typing import Any, NamedTuple

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.core.scene import Scene
from tilesplat.cpu import threads
from tilesplat.cpu.lanes import WIDTH
from tilesplat.cpu.layout import CLUSTER, Clusters
from tilesplat.maths.clusters import morton_order

DC_GAIN = 4.0  # The first coefficient is stored this much smaller, which suits it to the others.
_BATCH = 16  # Clusters at a time: few enough for the temporaries to stay in cache.
_HUGE = 1e37


class Storage(NamedTuple):
    """The types of a prepared scene. A uint16 scale is the upper half of a float32."""

    quats: Any
    scales: Any
    opacities: Any
    sh: Any


STORAGE = {
    "quality": Storage(np.float32, np.float32, np.float32, np.float32),
    "balanced": Storage(np.int16, np.float32, np.uint16, np.int16),
    "performance": Storage(np.int8, np.uint16, np.uint16, np.int8),
}


class Prepared(NamedTuple):
    clusters: Clusters
    origin: tuple[float, ...]
    dropped: int


def prepare(scene: Scene, first_index: int, preset: str, thread_count: int) -> Prepared:
    """A copy of the scene's valid splats, whose indices start at `first_index`."""
    order = morton_order(scene)
    order = order[scene.valid()[order]]
    count = len(order)
    order = np.append(order, np.repeat(order[-1:], -count % CLUSTER)).reshape(-1, CLUSTER)
    # Float32 positions are exact as they are; moving them would only round them.
    origin = scene.bulk.centre if scene.means.dtype == np.float64 else (0.0, 0.0, 0.0)
    clusters = _allocate(order + np.int32(first_index), scene.sh.shape[1], STORAGE[preset])
    starts = range(0, len(order), _BATCH)
    workers = max(min(thread_count, len(starts), 4), 1)  # More would only queue for the GIL.

    def pack(worker: int) -> None:
        for start in starts[worker::workers]:
            part = Clusters._make(array[start : start + _BATCH] for array in clusters)
            _pack_geometry(part, scene, order[start : start + _BATCH], origin)
            _pack_harmonics(part, _planes(scene.sh, order[start : start + _BATCH]))

    threads.run(pack, workers)
    clusters.opacities.reshape(-1)[count:] = 0
    return Prepared(clusters, origin, len(scene) - count)


def unit_of(dtype: Any) -> int:
    """What stands for 1 in a type."""
    return 1 if dtype == np.float32 else int(np.iinfo(dtype).max)


def _allocate(indices: Array, coefficients: int, storage: Storage) -> Clusters:
    count = len(indices)
    return Clusters(
        bounds=np.empty((count, 7), np.float32),
        means=np.empty((count, 3, CLUSTER), np.float32),
        quats=np.empty((count, 4, CLUSTER), storage.quats),
        scales=np.empty((count, 3, CLUSTER), storage.scales),
        opacities=np.empty((count, CLUSTER), storage.opacities),
        sh=np.empty((count, CLUSTER // WIDTH, coefficients, 3, WIDTH), storage.sh),
        sh_exponents=np.empty((count, CLUSTER), np.uint8),
        indices=indices,
    )


def _planes(array: Array, order: Array) -> Array:
    """[clusters, values, 256]: each value of the splats side by side."""
    rows = array.take(order, axis=0) if array.flags.c_contiguous else array[order]
    return np.ascontiguousarray(rows.reshape(*order.shape, -1).transpose(0, 2, 1))


def _quantised(values: Array, dtype: Any) -> Array:
    return values if dtype == np.float32 else np.rint(values * unit_of(dtype))


def _pack_geometry(part: Clusters, scene: Scene, order: Array, origin: tuple[float, ...]) -> None:
    part.means[:] = (_planes(scene.means, order) - np.array(origin)[:, None]).clip(-_HUGE, _HUGE)
    quats = _planes(scene.quats, order)
    part.quats[:] = _quantised(quats / np.abs(quats).max(axis=1, keepdims=True), part.quats.dtype)
    scales = np.minimum(np.abs(_planes(scene.scales, order)), np.float32(_HUGE))
    halved = part.scales.dtype == np.uint16
    part.scales[:] = (scales.view(np.uint32) + 0x8000) >> 16 if halved else scales
    part.opacities[:] = _quantised(scene.opacities[order].clip(0, 1), part.opacities.dtype)
    low, high = part.means.min(axis=2), part.means.max(axis=2)
    centre = part.bounds[:, :3] = (low + high) / 2
    part.bounds[:, 3:6] = np.maximum(high - centre, centre - low)
    part.bounds[:, 6] = scales.max(axis=(1, 2))


def _pack_harmonics(part: Clusters, sh: Array) -> None:
    """Each splat's coefficients become fractions of a power of two."""
    sh[:, :3] /= DC_GAIN
    largest = np.maximum(sh.max(axis=1), -sh.min(axis=1))
    if largest.max() > 1e30:
        sh, largest = sh.clip(-1e30, 1e30), largest.clip(max=1e30)
    exponents = np.frexp(largest)[1].clip(-60)
    part.sh_exponents[:] = exponents + 127
    sh *= np.ldexp(np.float32(1), -exponents)[:, None]
    stored = _quantised(sh, part.sh.dtype).astype(part.sh.dtype, copy=False)
    part.sh[:] = stored.reshape(len(sh), -1, 3, CLUSTER // WIDTH, WIDTH).transpose(0, 3, 1, 2, 4)
