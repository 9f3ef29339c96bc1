"""What a job keeps in its folder, so that it can be resumed and replaces no file of the user's.

The file is JSON Lines. The first line holds the format's version and the job's fingerprints. The
second claims the names of this job's files and of earlier jobs'. Each further line maps the files
of one finished frame to their sizes. A file that is merely there does not count, since another job
may have left it.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tilesplat.core.errors import FormatError, InputError
from tilesplat.formats.atomic import atomic_output

NAME = ".tilesplat-job.jsonl"
VERSION = 1

Sizes = dict[str, int]  # in bytes, by file name
Noted = dict[str, Any]  # the same, with None for a file that is only claimed

_AFRESH = "use another folder, or leave out resume to draw every frame again"
_DIFFERENCES = {"scene": "another scene", "cameras": "other cameras", "options": "other options"}


class Journal:
    """Only the process that runs the job writes to it."""

    def __init__(self, folder: Path, fingerprints: dict[str, str]) -> None:
        self.folder, self.path = folder, folder / NAME
        self._header = {"version": VERSION} | fingerprints

    def read(self) -> Noted:
        noted: Noted = {}
        with suppress(FileNotFoundError), self.path.open("rb") as lines:
            for line in islice(lines, 1, None):
                with suppress(ValueError, TypeError):  # A crash may tear a line.
                    noted.update(json.loads(line))
        return noted

    def check_replaceable(self, files: Iterable[str], noted: Noted) -> None:
        """Frames are named after cameras, and so are a dataset's photos."""
        for name in files:
            if name not in noted and (self.folder / name).exists():
                raise InputError(
                    f"{self.folder / name} exists, and no {NAME} beside it says that tilesplat "
                    "wrote it: use another folder, or give overwrite to replace it"
                )

    def finished(self, files: Iterable[str], noted: Noted) -> Sizes:
        """Those of the job's files that are whole. Another job's folder is refused."""
        if not self.path.exists():
            return {}
        with self.path.open("rb") as lines:
            self._check(lines.readline())
        return {name: noted[name] for name in files if noted.get(name) == self._size_of(name)}

    def begin(self, claimed: Iterable[str], finished: Iterable[Sizes]) -> None:
        with atomic_output(self.path) as partial, partial.open("w") as file:
            file.writelines(map(_line, chain((self._header, dict.fromkeys(claimed)), finished)))

    def note(self, frames: Iterable[Sizes]) -> Iterator[Sizes]:
        """The frames, each once it is noted."""
        with self.path.open("a", buffering=1) as file:
            for sizes in frames:
                file.write(_line(sizes))
                yield sizes

    def is_here(self) -> bool:
        """Whether this machine sees the journal that the job began."""
        with suppress(FileNotFoundError), self.path.open() as file:
            return file.readline() == _line(self._header)
        return False

    def _check(self, line: bytes) -> None:
        try:
            header = json.loads(line)
            version = header["version"]
        except (ValueError, TypeError, KeyError):
            raise FormatError(f"cannot resume: {self.path} is damaged; {_AFRESH}") from None
        if version != VERSION:
            raise FormatError(
                f"cannot resume: {self.path} is of version {version!r}, and this tilesplat reads "
                f"version {VERSION}; {_AFRESH}"
            )
        found = [what for key, what in _DIFFERENCES.items() if header.get(key) != self._header[key]]
        if found:
            raise InputError(
                f"cannot resume: {self.folder} was made from {' and '.join(found)}; {_AFRESH}"
            )

    def _size_of(self, name: str) -> int:
        try:
            return (self.folder / name).stat().st_size
        except FileNotFoundError:
            return -1


def _line(values: object) -> str:
    return json.dumps(values) + "\n"
