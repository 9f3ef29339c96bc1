"""A GPU in Python, which runs the kernels' own source on small scenes."""

from emulator.gpu import EmulatedGpu

__all__ = ["EmulatedGpu"]
