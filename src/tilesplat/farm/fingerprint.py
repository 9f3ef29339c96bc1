"""A digest of any of a job's arguments, which is the same in every process."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tilesplat.core.arrays import Array
from tilesplat.core.compositing import MeshBuffer
from tilesplat.core.errors import InputError
from tilesplat.core.threads import in_parallel

_BLOCK_BYTES = 1 << 24


def fingerprint(value: object) -> str:
    """SHA-256 of numbers, text, arrays, and the collections and objects that hold them."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part.encode() + b"\0")
    return digest.hexdigest()


def _parts(value: Any) -> Iterator[str]:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or isinstance(value, int | float | str | bytes):
        yield ascii(value)
    elif isinstance(value, os.PathLike):
        yield ascii(os.fspath(value))
    elif isinstance(value, np.dtype | type):
        yield ascii(np.dtype(value).name)
    elif isinstance(value, list | tuple):
        yield f"[{len(value)}"
        for item in value:
            yield from _parts(item)
    elif isinstance(value, Set):
        yield from _parts(sorted(map(fingerprint, value)))
    elif isinstance(value, Mapping):
        yield from _parts(sorted(value.items()))
    elif hasattr(value, "__array__"):
        yield from _array_parts(np.atleast_1d(value))
    else:
        yield from _parts(_state_of(value))


def _array_parts(array: Array) -> Iterator[str]:
    """Large arrays go a block at a time, on all cores, so a strided one is never copied whole."""
    yield f"{array.dtype.str}{array.shape}"
    if array.nbytes <= _BLOCK_BYTES:
        yield _block_digest(array)
        return
    rows = max(1, _BLOCK_BYTES * len(array) // array.nbytes)
    yield from in_parallel(_block_digest, (array[n : n + rows] for n in range(0, len(array), rows)))


def _block_digest(block: Array) -> str:
    return hashlib.sha256(np.ascontiguousarray(block).data).hexdigest()


def _state_of(value: Any) -> dict[str, Any]:
    """An object's attributes, less those that it derives from the others."""
    if isinstance(value, MeshBuffer):
        return {"rgb": value.rgb, "depth": value.depth}
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.init}
    if not hasattr(value, "__dict__"):
        raise InputError(f"a job's arguments must be plain data, not {type(value).__name__}")
    return {
        name: item
        for name, item in vars(value).items()
        if not isinstance(getattr(type(value), name, None), cached_property)
    }
