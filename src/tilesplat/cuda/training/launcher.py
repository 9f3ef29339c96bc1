"""Runs kernels on another library's stream, in that library's memory."""

import threading
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

from tilesplat.core.training import Tensor
from tilesplat.cuda.driver import Gpu, Launch
from tilesplat.cuda.memory import Buffer
from tilesplat.cuda.toolchain.kernel import Kernel

Values = dict[str, Any]  # kernels' arguments by name: tensors, integers, or None for no tensor


class Launcher:
    """`new_words(count)` allocates int32, and `stream()` names the stream that is current."""

    def __init__(
        self, gpu: Gpu, new_words: Callable[[int], Tensor], stream: Callable[[], int]
    ) -> None:
        self.new_words, self._gpu, self._stream = new_words, gpu, stream
        self._of_thread = threading.local()
        self.load = cache(self._load)

    def run(self, values: Values, *jobs: tuple[Kernel, int], wait: bool = False) -> None:
        """Starts kernels with so many blocks each."""
        gpu, stream, address = self._gpu, self._stream(), self.address
        with gpu:
            for kernel, blocks in jobs:
                self.load(kernel)
                found = map(values.__getitem__, kernel.parameters)
                arguments = [v if type(v) is int else 0 if v is None else address(v) for v in found]
                gpu.launch(Launch(kernel, blocks, arguments), stream)
            if wait:
                gpu.wait(stream)

    def address(self, tensor: Tensor) -> int:
        address: int = tensor.data_ptr()
        return address

    def buffers(self, words: dict[str, int]) -> Values:
        """Buffers of so many words each, from one allocation that lasts as long as the result."""
        *starts, total = accumulate((count + -count % 32 for count in words.values()), initial=0)
        memory = self.new_words(total)
        first = memory.data_ptr()
        values: Values = {name: first + 4 * at for name, at in zip(words, starts, strict=True)}
        return values | {"memory": memory}

    def status(self) -> tuple[int, memoryview]:
        """Two words of this thread's own that kernels can write: their address and values."""
        own = self._of_thread
        if not hasattr(own, "status"):
            with self._gpu:
                own.buffer = Buffer(self._gpu, 8, host=True)
            own.status = own.buffer.address, memoryview(own.buffer.host_bytes()).cast("B").cast("i")
        status: tuple[int, memoryview] = own.status
        return status

    def _load(self, *kernels: Kernel) -> list[int]:
        """Compiles side by side what is missing. Returns how many blocks of each run at once."""
        with self._gpu:
            self._gpu.load(kernels)
            return [self._gpu.resident_blocks(kernel) for kernel in kernels]
