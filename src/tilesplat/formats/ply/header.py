"""The header of a PLY file."""

from dataclasses import dataclass, field
from typing import BinaryIO, NamedTuple

import numpy as np

from tilesplat.core.errors import FormatError, LimitError

MAX_HEADER_BYTES = 1 << 22
MAX_PROPERTIES = 16384

NAME_OF_TYPE = {
    **{"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort"},
    **{"i4": "int", "u4": "uint", "f4": "float", "f8": "double"},
}
TYPES = {name: code for code, name in NAME_OF_TYPE.items()} | {
    np.dtype(code).name: code for code in NAME_OF_TYPE
}
_ENCODINGS = ("ascii", "binary_little_endian", "binary_big_endian")


class Property(NamedTuple):
    name: str
    code: str  # NumPy's, with no byte order
    length_code: str | None = None  # for a list, the type of its length

    def __str__(self) -> str:
        kind = f"list {NAME_OF_TYPE[self.length_code]} " if self.length_code else ""
        return f"{kind}{NAME_OF_TYPE[self.code]} {self.name}"


@dataclass
class Layout:
    """One element's part of the header."""

    name: str
    rows: int
    properties: list[Property] = field(default_factory=list)

    @property
    def has_lists(self) -> bool:
        return any(each.length_code for each in self.properties)

    def dtype(self, order: str = "<") -> np.dtype:
        if self.has_lists:
            raise FormatError(f"the element {self.name!r} has a list, where splats have numbers")
        return np.dtype([(each.name, order + each.code) for each in self.properties])


@dataclass
class Header:
    encoding: str = ""
    comments: list[str] = field(default_factory=list)
    info: list[str] = field(default_factory=list)
    layouts: dict[str, Layout] = field(default_factory=dict)

    @property
    def order(self) -> str:
        return ">" if self.encoding == "binary_big_endian" else "<"

    def names(self, element: str) -> list[str]:
        """The properties of an element, and none if it is absent."""
        layout = self.layouts.get(element)
        return [each.name for each in layout.properties] if layout else []


def read_header(file: BinaryIO) -> Header:
    """Parse the header, and leave `file` at the first byte of data."""
    header = Header()
    file.readline(16)
    while line := file.readline(MAX_HEADER_BYTES):
        if file.tell() > MAX_HEADER_BYTES:
            raise LimitError(f"the PLY header does not end within {MAX_HEADER_BYTES:,} bytes")
        if line.strip() == b"end_header":
            return _checked(header)
        if line.endswith(b"\n"):
            _add_line(header, line.decode(errors="surrogateescape").rstrip("\r\n"))
    raise FormatError("truncated: the PLY header has no end_header line")


def _add_line(header: Header, line: str) -> None:
    last = next(reversed(header.layouts.values()), None)
    match line.split():
        case []:
            pass
        case ["comment" | "obj_info" as keyword, *_]:
            text = line.lstrip()[len(keyword) + 1 :]
            (header.comments if keyword == "comment" else header.info).append(text)
        case ["format", encoding, _] if encoding in _ENCODINGS:
            header.encoding = encoding
        case ["element", name, rows] if rows.isdecimal() and name not in header.layouts:
            header.layouts[name] = Layout(name, int(rows))
        case ["property", kind, name] if last and kind in TYPES:
            last.properties.append(Property(name, TYPES[kind]))
        case ["property", "list", length, kind, name] if last and {length, kind} <= set(TYPES):
            last.properties.append(Property(name, TYPES[kind], TYPES[length]))
        case _:
            raise FormatError(f"the PLY header has an invalid line: {line!r:.80}")


def _checked(header: Header) -> Header:
    if not header.encoding:
        raise FormatError("the PLY header has no format line")
    if sum(len(layout.properties) + 1 for layout in header.layouts.values()) > MAX_PROPERTIES:
        raise LimitError(f"a PLY file may have at most {MAX_PROPERTIES:,} properties")
    return header


def header_bytes(comments: list[str], info: list[str], elements: list[list[str]]) -> bytes:
    """A binary little-endian header. An element is its name and count, then its properties."""
    lines = ["ply", "format binary_little_endian 1.0"]
    lines += [f"comment {text}" for text in comments] + [f"obj_info {text}" for text in info]
    for title, *properties in elements:
        lines += [f"element {title}", *(f"property {each}" for each in properties)]
    return "\n".join([*lines, "end_header\n"]).encode(errors="surrogateescape")


def describe(name: str, rows: int, dtype: np.dtype) -> list[str]:
    """An element of plain numbers, as `header_bytes` takes it."""
    properties = (Property(field, dtype[field].str[1:]) for field in dtype.names or ())
    return [f"{name} {rows}", *map(str, properties)]
