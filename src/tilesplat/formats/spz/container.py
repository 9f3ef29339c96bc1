"""An SPZ file's header and its six compressed arrays of bytes."""

import io
import struct
import zlib
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import zstandard

from tilesplat.core.arrays import Array
from tilesplat.core.errors import FormatError
from tilesplat.formats.blocks import THREADS, blocks, in_threads
from tilesplat.formats.checks import check_size, need_bytes
from tilesplat.formats.spz.deflate import PIECE, Gunzip, gzip

MAGIC = b"NGSP"
ANTIALIASED, EXTENDED, SPARK_TREE = 0x1, 0x2, 0x80
_HEADER = struct.Struct("<4sIIBBBB")
_MAX_EXTENSION_BYTES = 1 << 24
_DEFLATE_RATIO, _ZSTD_RATIO = 1032, 32768  # the most that each can inflate


class Header(NamedTuple):
    version: int
    splats: int
    degree: int
    fractional_bits: int
    flags: int

    @property
    def widths(self) -> list[int]:
        """Bytes a splat: positions, alphas, colours, scales, rotations, harmonics."""
        position, rotation = 6 if self.version == 1 else 9, 3 if self.version < 3 else 4
        return [position, 1, 3, 3, rotation, 3 * (self.degree + 1) ** 2 - 3]


def unpack(data: bytes) -> tuple[Header, list[Array], bytes]:
    """The header, the arrays as [N, width], and the extension records."""
    zipped = not data.startswith(MAGIC)
    stream: Any = Gunzip(data) if zipped else io.BytesIO(data)
    try:
        header = _parse(stream.read(_HEADER.size))
        if header.version == 4:
            return header, *_unpack_streams(data, header)
        most = len(data) * (_DEFLATE_RATIO if zipped else 1)
        need_bytes(header.splats * sum(header.widths), most, f"{header.splats:,} splats")
        arrays = [_inflate(stream, header.splats, width) for width in header.widths]
        if header.flags & SPARK_TREE:  # Parents overlap their children, so only leaves are kept.
            leaves = ~_inflate(stream, header.splats, 2).any(axis=1)
            _inflate(stream, header.splats, 4)
            arrays = [array[leaves] for array in arrays]
        extensions = stream.read(_MAX_EXTENSION_BYTES if header.flags & EXTENDED else 0)
        _expect_end(stream)
    except (EOFError, zlib.error, zstandard.ZstdError) as error:
        raise FormatError(f"its compressed data is truncated or corrupt ({error})") from error
    return header, arrays, extensions


def pack(header: Header, arrays: list[Array], file: BinaryIO) -> None:
    parts = [array.reshape(-1).data for array in arrays if array.size]
    if header.version < 4:
        file.writelines(gzip([memoryview(_HEADER.pack(MAGIC, *header, 0)), *parts]))
        return
    compressor = zstandard.ZstdCompressor(3, write_checksum=True, threads=THREADS)
    streams = [compressor.compress(part) for part in parts]
    file.write(_HEADER.pack(MAGIC, *header, len(streams)) + struct.pack("<I12x", 32))
    for stream, part in zip(streams, parts, strict=True):
        file.write(struct.pack("<QQ", len(stream), len(part)))
    file.writelines(streams)


def _parse(data: bytes) -> Header:
    if not data.startswith(MAGIC):
        raise FormatError("this gzip file does not hold an SPZ scene: unpack it first")
    need_bytes(_HEADER.size, len(data), "the header")
    header = Header(*_HEADER.unpack(data)[1:-1])
    if not 1 <= header.version <= 4:
        raise FormatError(f"SPZ version {header.version} is unknown; versions 1 to 4 are supported")
    check_size(header.splats, header.degree)
    return header


def _unpack_streams(data: bytes, header: Header) -> tuple[list[Array], bytes]:
    need_bytes(32, len(data), "the header")
    streams, table = struct.unpack_from("<BI", data, 15)
    widths = [width for width in header.widths if width * header.splats]
    if streams != len(widths):
        raise FormatError(f"it has {streams} streams, and its header implies {len(widths)}")
    start, jobs = table + 16 * streams, []
    need_bytes(start, len(data), "the table of streams")
    for (packed, raw), width in zip(
        struct.iter_unpack("<QQ", data[table:start]), widths, strict=True
    ):
        need_bytes(packed, len(data) - start, "a stream")
        if raw != header.splats * width or raw > packed * _ZSTD_RATIO:
            raise FormatError(f"a stream's size does not match its {header.splats:,} splats")
        jobs.append((memoryview(data)[start : start + packed], width))
        start += packed

    def inflate(job: tuple[memoryview, int]) -> Array:
        with zstandard.ZstdDecompressor().stream_reader(job[0]) as stream:
            array = _inflate(stream, header.splats, job[1])
            _expect_end(stream)
        return array

    arrays = list(in_threads(inflate, jobs))
    arrays += [np.empty((header.splats, width), np.uint8) for width in header.widths[streams:]]
    return arrays, data[32:table]


def _inflate(stream: Any, count: int, width: int) -> Array:
    array = np.empty(count * width, np.uint8)
    for piece in blocks(len(array), PIECE):
        if stream.readinto(array[piece].data) < piece.stop - piece.start:
            raise FormatError(f"truncated: its data ends before its {count:,} splats do")
    return array.reshape(count, width)


def _expect_end(stream: Any) -> None:
    if stream.read(1):
        raise FormatError("its data inflates past the size that its header implies")
