"""The exceptions that tilesplat raises on purpose. Each message is one line."""

import importlib
import re
import sys
from importlib.util import find_spec
from types import ModuleType


class TilesplatError(Exception):
    """The base of every error that tilesplat raises on purpose."""


class InputError(TilesplatError, ValueError):
    """An argument has the wrong shape, type or value."""


class FormatError(InputError):
    """A file is truncated, corrupt, or not what it was given as."""


class LimitError(InputError):
    """An input is past a documented limit."""


class DeviceError(TilesplatError, RuntimeError):
    """A device is missing or cannot be used."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The device has too little free memory."""


class MissingExtraError(TilesplatError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it and how to install that."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        cause = " ".join(str(error).split())
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra ({cause}): {_how_to_install(extra)}"
        ) from error


def _how_to_install(extra: str) -> str:
    """A command for this very Python, however tilesplat came to be installed in it.

    It names the extra's packages: `tilesplat[extra]` would be looked for on PyPI.
    """
    from importlib.metadata import distributions

    listed = [line for own in distributions(name="tilesplat") for line in own.requires or ()]
    found = (re.fullmatch(rf"(.+?) *; *extra == ['\"]{extra}['\"]", line) for line in listed)
    packages = " ".join(dict.fromkeys(_quoted(match[1]) for match in found if match))
    python = _quoted(sys.executable)
    install = f"{python} -m pip install" if find_spec("pip") else f"uv pip install -p {python}"
    if not packages:  # Source that was never installed, or has gained the extra since.
        return f'in a checkout of tilesplat, run {install} ".[{extra}]"'
    return f"run {install} {packages}"


def _quoted(word: str) -> str:
    """Double quotes are the ones that both POSIX and Windows shells know."""
    return word if re.fullmatch(r"[\w./\\:-]+", word) else f'"{word}"'
