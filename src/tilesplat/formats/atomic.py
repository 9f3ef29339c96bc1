"""Outputs that appear whole or not at all."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tilesplat.core.errors import InputError

_STEM = 40  # characters that a temporary file keeps of its target's name
_TEMPORARY = re.compile(r"\.(.+)\.[0-9a-f]{8}(\.\w+)")


@contextmanager
def atomic_output(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty temporary file, in the same folder and with the same suffix, to write to.

    It replaces `path` when the block ends, and is removed if the block raises or is interrupted.
    Missing folders are made. A link is followed, and a replaced file's permissions are kept.
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(path))
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a device or a pipe, and the output must be a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(
        f".{target.stem[:_STEM]}.{secrets.token_hex(4)}{Path(path).suffix}"
    )
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    try:
        yield temporary
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def sweep(folder: Path, names: Iterable[str]) -> None:
    """Remove what killed processes had half written of these files."""
    own = {(Path(name).stem[:_STEM], Path(name).suffix) for name in names}
    for name in os.listdir(folder):
        if (match := _TEMPORARY.fullmatch(name)) and match.groups() in own:
            (folder / name).unlink(missing_ok=True)
