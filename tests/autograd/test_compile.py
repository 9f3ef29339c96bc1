"""The training kernels compile, with no GPU, for the oldest one, which lacks some primitives."""

import re

import pytest

pytest.importorskip("cuda.bindings")

from gpu.test_compile import SHARED_BYTES, disassemble

from tilesplat.cuda.toolchain.cache import compile_kernels
from tilesplat.cuda.training import lists, stages


def test_kernels_compile_without_float64_or_spills(tmp_path):
    own = [kernel for kernel in lists.SORT_KERNELS if "training" in kernel.function.__module__]
    own += (
        stages.PLACE_CAMERA,
        *stages.projection_kernels(1, 3),
        *lists.blend_kernels(4, 0.99, True),
    )
    for kernel, cubin in zip(own, compile_kernels(own, 75), strict=True):
        code = disassemble(cubin, tmp_path)
        assert "EXIT" in code
        assert not re.findall(r"\bD(?:ADD|MUL|FMA|SETP)\b|\.F64", code), kernel
        assert len(re.findall(r"\bSTL\b", code)) <= 24, kernel


def test_the_largest_variants_fit_in_shared_memory():
    largest = *stages.projection_kernels(0, 25), *lists.blend_kernels(16, 0.99, True)
    for kernel in largest + lists.SORT_KERNELS:
        assert 4 * kernel.shared_words <= SHARED_BYTES[75], kernel
