"""A kernel: a function, the variant it is specialised for, and the shape of its blocks."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True)
class Kernel:
    """The function's parameters are annotated `Ints`, `Floats` or `int`, and bound by name."""

    function: Callable[..., None]
    variant: object  # a frozen dataclass, or None
    threads: int
    blocks_per_sm: int = 1  # The compiler keeps to the registers that let this many run at once.
    shared_words: int = 0

    def __hash__(self) -> int:
        return hash(self.function)  # Every launch looks a kernel up, and a variant is slow to hash.

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def parameters(self) -> dict[str, str | None]:
        """For each parameter, the type it points at, or None for an integer."""
        return {
            name: None if kind is int else kind.__metadata__[0]
            for name, kind in inspect.get_annotations(self.function).items()
            if name != "return"
        }
