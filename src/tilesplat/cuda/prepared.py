"""Scenes in the form that the kernels read; see kernels/encoding.py."""

from collections.abc import Mapping, Sequence

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.core.errors import LimitError
from tilesplat.core.scene import Scene
from tilesplat.cuda.driver import Gpu, Launch
from tilesplat.cuda.kernels import prepare
from tilesplat.cuda.kernels.encoding import FIELD_BITS, Encoding
from tilesplat.cuda.kernels.layout import BOUNDS_WORDS, CLUSTER
from tilesplat.cuda.memory import Buffer, Stream
from tilesplat.cuda.toolchain.kernel import Kernel
from tilesplat.maths.clusters import morton_order

MAX_SPLATS = 1 << 29
_BATCH = 1 << 18  # splats on their way to the device at once


def bind(kernel: Kernel, blocks: int, values: Mapping[str, Buffer | int]) -> Launch:
    """A launch whose arguments are looked up by the names of the kernel's parameters."""
    found = [values[name] for name in kernel.parameters]
    return Launch(kernel, blocks, [v.address if isinstance(v, Buffer) else v for v in found])


def prepare_kernels(encoding: Encoding) -> tuple[Kernel, Kernel]:
    return Kernel(prepare.encode, encoding, prepare.THREADS), Kernel(
        prepare.bound, encoding, prepare.THREADS
    )


class PreparedScenes:
    """Each scene fills whole clusters, in Morton order. Invisible splats pad the last one."""

    def __init__(self, gpu: Gpu, scenes: Sequence[Scene], preset: str) -> None:
        self.count = sum(map(len, scenes))
        if self.count > MAX_SPLATS:
            raise LimitError(f"{self.count:,} splats are past the limit of {MAX_SPLATS:,}")
        self.encoding = Encoding(FIELD_BITS[preset], max(scene.sh_degree for scene in scenes))
        # Float32 positions are kept as they are. Float64 ones are rounded about the scene's bulk.
        self.origins = [
            scene.bulk.centre if scene.means.dtype == np.float64 else (0.0, 0.0, 0.0)
            for scene in scenes
        ]
        clusters = [max(-(-len(scene) // CLUSTER), 1) for scene in scenes]
        self.cluster_count = sum(clusters)
        self.slots = self.cluster_count * CLUSTER
        self.feature_count = 0 if scenes[0].features is None else scenes[0].features.shape[1]
        self._gpu, self._stream = gpu, Stream(gpu)
        self._feature_stride = -(-self.feature_count // 4) * 4
        self.buffers = {
            "splats": Buffer(gpu, 4 * self.encoding.words * self.slots),
            "bounds": Buffer(gpu, 4 * BOUNDS_WORDS * self.cluster_count),
            "users": Buffer(gpu, 4 * self.slots),  # the user's index of each slot
            "features": Buffer(gpu, 4 * self._feature_stride * self.count),
        }
        self.size = sum(buffer.size for buffer in self.buffers.values())
        dropped = Buffer(gpu, 4)
        dropped.fill(0, self._stream)
        first_user = first_cluster = 0
        for number, (scene, count) in enumerate(zip(scenes, clusters, strict=True)):
            self._add(
                number, scene, first_user, range(first_cluster, first_cluster + count), dropped
            )
            first_user, first_cluster = first_user + len(scene), first_cluster + count
        self.dropped = int(dropped.download(np.int32, 1, self._stream)[0])

    def _add(
        self, number: int, scene: Scene, first_user: int, clusters: range, dropped: Buffer
    ) -> None:
        gpu, stream, first_slot = self._gpu, self._stream, clusters.start * CLUSTER
        encode, bound = prepare_kernels(self.encoding)
        gpu.load((encode, bound))
        order = morton_order(scene)
        self.buffers["users"].upload(order + first_user, stream, 4 * first_slot)
        slots = np.empty_like(order)
        slots[order] = np.arange(first_slot, first_slot + len(scene), dtype=np.int32)
        staging: dict[str, Buffer] = {}
        for start in range(0, len(scene), _BATCH):
            part = slice(start, start + _BATCH)
            arrays = self._batch(scene, number, part, first_user) | {"slots": slots[part]}
            staging = staging or {name: Buffer(gpu, a.nbytes) for name, a in arrays.items()}
            for name, array in arrays.items():
                staging[name].upload(array, stream)
            count = len(arrays["slots"])
            sizes = {"count": count, "sh_floats": 3 * scene.sh.shape[1], "dropped": dropped}
            launch = bind(encode, -(-count // encode.threads), self.buffers | staging | sizes)
            gpu.launch(launch, stream.handle)
        blocks = -(-len(clusters) * CLUSTER // bound.threads)
        ends = {
            "first": clusters.start,
            "stop": clusters.stop,
            "scene": number,
            "count": len(scene),
        }
        gpu.launch(bind(bound, blocks, self.buffers | ends), stream.handle)
        gpu.wait(stream.handle)

    def _batch(self, scene: Scene, number: int, part: slice, first_user: int) -> dict[str, Array]:
        """The float32 arrays of some splats. Their features go straight to their final place."""
        means, opacities = scene.means[part], scene.opacities[part]
        if means.dtype == np.float64:
            with np.errstate(over="ignore"):
                means = (means - self.origins[number]).astype(np.float32)
        if scene.features is not None:
            features = scene.features[part]
            opacities = np.where(np.isfinite(features).all(axis=1), opacities, np.float32("nan"))
            padded = np.pad(features, ((0, 0), (0, self._feature_stride - self.feature_count)))
            offset = 4 * self._feature_stride * (first_user + part.start)
            self.buffers["features"].upload(padded, self._stream, offset)
        arrays = {"quats": scene.quats, "scales": scene.scales, "sh": scene.sh}
        return {name: a[part] for name, a in arrays.items()} | {
            "means": means,
            "opacities": opacities,
        }
