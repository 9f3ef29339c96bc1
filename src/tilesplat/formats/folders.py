"""The other files that a scene names, found only inside its own folder or archive."""

import posixpath
import zipfile
from pathlib import Path, PureWindowsPath
from typing import Protocol

from tilesplat.core.errors import FormatError


class Files(Protocol):
    def read(self, name: str, limit: int) -> bytes:
        """A file that the scene's header allows at most `limit` bytes."""


class Folder:
    """The folder of the file `anchor`."""

    def __init__(self, anchor: Path) -> None:
        self.root = anchor.parent
        # Download caches make every file a link into one store, the anchor included.
        self._allowed = (self.root.resolve(), anchor.resolve().parent)

    def holds(self, path: Path) -> bool:
        return any(path.resolve().is_relative_to(folder) for folder in self._allowed)

    def path(self, name: str) -> Path:
        path = self.root / _inside(name)
        if not path.is_file():
            raise FormatError(f"it needs the file {name!r:.200}, which is missing from its folder")
        if not self.holds(path):
            raise FormatError(f"{name!r:.200} is a link that points outside the scene's folder")
        return path

    def read(self, name: str, limit: int) -> bytes:
        path = self.path(name)
        _check_length(name, path.stat().st_size, limit)
        return path.read_bytes()


class Archive:
    """The folder of the member `anchor` in a ZIP file."""

    def __init__(self, archive: zipfile.ZipFile, anchor: str) -> None:
        self._archive = archive
        self._root = posixpath.dirname(anchor)

    def read(self, name: str, limit: int) -> bytes:
        try:
            member = self._archive.getinfo(posixpath.join(self._root, _inside(name)))
        except KeyError:
            raise FormatError(f"the archive lacks the file {name!r:.200}") from None
        _check_length(name, member.file_size, limit)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError(f"{name!r:.200} in the archive is neither stored nor deflated")
        try:
            with self._archive.open(member) as stream:
                return stream.read(member.file_size + 1)
        except (zipfile.BadZipFile, OSError, RuntimeError) as error:
            raise FormatError(f"{name!r:.200} in the archive is corrupt ({error})") from error


def open_archive(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise FormatError(f"the ZIP archive is truncated or corrupt ({error})") from error


def _inside(name: str) -> str:
    relative = posixpath.normpath(name.replace("\\", "/"))
    if PureWindowsPath(name).anchor or "://" in name or relative.split("/")[0] == "..":
        raise FormatError(f"the name {name!r:.200} points outside the scene's folder")
    return relative


def _check_length(name: str, length: int, limit: int) -> None:
    if length > limit:
        raise FormatError(
            f"{name!r:.200} has {length:,} bytes, and the scene's header implies at most {limit:,}"
        )
