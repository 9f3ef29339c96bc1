"""The buffers that one frame at a time works in, and the graphs that are bound to them."""

from struct import Struct

from tilesplat.cuda.driver import Gpu, Graph
from tilesplat.cuda.kernels import layout as at
from tilesplat.cuda.kernels.blend_tensor import monomial_table
from tilesplat.cuda.memory import Buffer, Stream, device_bytes
from tilesplat.cuda.prepared import PreparedScenes, bind
from tilesplat.cuda.program import Program

_ADDRESS = Struct("Q")
_LEAST_PAIRS = 1 << 16
_GROWTH = 1.25
_PER_SPLAT = {"clusters", "extents", "records", "details"}
_COUNTERS = {"counters", "bins", "corners"}  # Atomic operations need the device's own memory.


class Workspace:
    """Buffers only grow. Growing one drops the graphs, which hold its address."""

    def __init__(self, gpu: Gpu, scenes: PreparedScenes) -> None:
        self._gpu, self._scenes = gpu, scenes
        self.stream = Stream(gpu)
        self._frame_words = at.frame_words(len(scenes.origins))
        self.buffers = {
            "host_frame": Buffer(gpu, 4 * self._frame_words, host=True),
            "status": Buffer(gpu, 8, host=True),
            "flaw": Buffer(gpu, 4, host=True),
        }
        self.host_frame, status, flaw = (
            memoryview(buffer.host_bytes()).cast("B") for buffer in self.buffers.values()
        )
        self.status, self.flaw = status.cast("i"), flaw.cast("i")
        self.pair_capacity, self.layer_capacity = self._allowed(max(scenes.slots, _LEAST_PAIRS)), 0
        self._graphs: dict[Program, Graph] = {}
        self._require(
            counters=at.COUNTER_WORDS,
            bins=at.BIN_WORDS * at.MAX_BINS,
            corners=at.MAX_BINS,
            lists=2 * at.MAX_BINS,
            frame=self._frame_words,
            busiest_first=at.MAX_BINS,
        )
        self.buffers["corners"].fill(0, self.stream)

    @property
    def size(self) -> int:
        return device_bytes(self.buffers.values())

    def point(self, word: int, buffer: Buffer) -> None:
        """Puts a buffer's address in the frame."""
        _ADDRESS.pack_into(self.host_frame, 4 * word, buffer.address)

    def graph(self, program: Program) -> Graph:
        if program not in self._graphs:
            graph = self._record(program)
            self._graphs[program] = graph
        return self._graphs[program]

    def grow(self, pairs: int, layers: int) -> None:
        """Makes room for what a window reported that it needs."""
        if pairs > self.pair_capacity:
            self.pair_capacity = max(pairs, self._allowed(pairs * _GROWTH))
        if layers > self.layer_capacity:
            self.layer_capacity = int(layers * _GROWTH)
        self._graphs.clear()

    def shrink(self) -> None:
        """Gives up the room for pairs, after there was too little memory for it."""
        self.pair_capacity, self.layer_capacity = self._allowed(_LEAST_PAIRS), 0
        self._graphs.clear()
        for name in ("keys", "spare_keys", "layers"):
            self.buffers.pop(name, None)

    def _allowed(self, pairs: float) -> int:
        return int(min(pairs, self._scenes.budget.most_pairs))

    def _record(self, program: Program) -> Graph:
        gpu, scenes, pairs = self._gpu, self._scenes, self.pair_capacity
        gpu.load(program.kernels)
        blocks = {kernel.name: gpu.resident_blocks(kernel) for kernel in program.kernels}
        warps = scenes.cluster_count * at.WARP
        for kernel in program.kernels:
            if kernel.name in ("begin", "plan"):
                blocks[kernel.name] = 1
            elif kernel.name == "cull":
                blocks["cull"] = -(-scenes.cluster_count // kernel.threads)
            elif kernel.name == "project":
                blocks["project"] = min(blocks["project"], -(-warps // kernel.threads))
        self._require(
            clusters=2 * scenes.cluster_count,
            extents=2 * scenes.slots,
            records=at.RECORD_WORDS * scenes.slots,
            details=at.DETAIL_WORDS * scenes.slots * program.blend.details,
            fill_extras=2 * (pairs // at.FILL_PART),
            sort_extras=pairs // program.run,
            blend_extras=program.most_parts,
            keys=2 * pairs,
            spare_keys=2 * pairs,
            layers=program.blend.layer_words
            * (blocks["blend"] + (self.layer_capacity if program.most_parts else 0)),
        )
        numbers = {
            "frame_words": self._frame_words,
            "cluster_count": scenes.cluster_count,
            "splat_words": scenes.encoding.words,
            "feature_count": scenes.feature_count,
            "pair_capacity": pairs,
            "fill_extra_capacity": pairs // at.FILL_PART,
            "layer_capacity": self.layer_capacity,
            "chunk": program.blend.chunk,
            "most_parts": program.most_parts,
        }
        monomials = f"monomials {program.bin_size}"
        if monomials not in self.buffers:
            table = monomial_table(program.blend)
            self._require(**{monomials: table.nbytes // 4})
            self.buffers[monomials].upload(table, self.stream)
        values = scenes.buffers | self.buffers | numbers | {"monomials": self.buffers[monomials]}
        launches = [bind(kernel, blocks[kernel.name], values) for kernel in program.kernels]
        return gpu.record(launches, self.stream.handle, program.timed)

    def _require(self, **words: int) -> None:
        for name, count in words.items():
            if name not in self.buffers or self.buffers[name].size < 4 * count:
                self._graphs.clear()
                self.buffers.pop(name, None)  # Free the old one first.
                self.buffers[name] = self._new(name, 4 * count)

    def _new(self, name: str, size: int) -> Buffer:
        budget = self._scenes.budget
        if name in _COUNTERS:
            return budget.lists.on_device(size)
        return (budget.splats if name in _PER_SPLAT else budget.lists).anywhere(size)
