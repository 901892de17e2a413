"""Detection of truncated WAV, W64, AIFF, AU and CAF files from the size in their header.

libsndfile clamps the declared size to the file size, and has no API that returns the original.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import IO

# Recorders pad a file to a disk sector boundary, so a smaller size mismatch is not an error.
MAX_PADDING_BYTES = 1024
# Programs that write to a pipe declare about 2 GiB or more as a placeholder for an unknown size.
_MIN_PLACEHOLDER_BYTES = 2**31 - 2**16
# Bounds the search in a corrupt file, where a run of zeros parses as a series of empty chunks.
_MAX_CHUNK_COUNT = 1024
_MAGIC_BYTES = 4


@dataclass(frozen=True)
class _ChunkLayout:
    """The structure of a container format that consists of chunks.

    Attributes:
        first_chunk_offset: Byte offset of the first chunk.
        header_format: `struct` format of the ID and the size that start each chunk.
        data_chunk_id: ID of the chunk that contains the samples.
        alignment_bytes: Chunks are padded to a multiple of this size.
    """

    first_chunk_offset: int
    header_format: str
    data_chunk_id: bytes
    alignment_bytes: int


_CHUNK_LAYOUTS_BY_MAGIC = {
    b"RIFF": _ChunkLayout(12, "<4sI", b"data", 2),
    b"RIFX": _ChunkLayout(12, ">4sI", b"data", 2),
    b"FORM": _ChunkLayout(12, ">4sI", b"SSND", 2),
    b"caff": _ChunkLayout(8, ">4sQ", b"data", 1),
}
# In an AU file, the offset and the size of the samples follow the magic number.
_AU_FORMATS_BY_MAGIC = {b".snd": ">II", b"dns.": "<II"}
# In a W64 file, the size of the entire file follows a 16-byte GUID that starts with the magic.
_W64_MAGIC = b"riff"
_W64_SIZE_FORMAT = "<12xQ"


def is_truncated(path: Path) -> bool:
    """Return whether the header of `path` declares more data than the file contains.

    The result is False for other formats, and for a header with a placeholder size.
    """
    with path.open("rb") as file:
        try:
            extent = _read_declared_extent(file)
        except struct.error:
            return False
    if extent is None:
        return False
    offset, declared_bytes = extent
    available_bytes = path.stat().st_size - offset
    return available_bytes + MAX_PADDING_BYTES < declared_bytes < _MIN_PLACEHOLDER_BYTES


def _read_declared_extent(file: IO[bytes]) -> tuple[int, int] | None:
    """Return the byte offset and declared size of the data in `file`, or None if unknown."""
    magic = file.read(_MAGIC_BYTES)
    if magic in _CHUNK_LAYOUTS_BY_MAGIC:
        return _find_data_chunk(file, _CHUNK_LAYOUTS_BY_MAGIC[magic])
    if magic in _AU_FORMATS_BY_MAGIC:
        return _read_fields(file, _AU_FORMATS_BY_MAGIC[magic])
    if magic == _W64_MAGIC:
        return 0, _read_fields(file, _W64_SIZE_FORMAT)[0]
    return None


def _find_data_chunk(file: IO[bytes], layout: _ChunkLayout) -> tuple[int, int] | None:
    """Return the byte offset and declared size of the data chunk, or None if there is none."""
    offset = layout.first_chunk_offset
    for _ in range(_MAX_CHUNK_COUNT):
        file.seek(offset)
        chunk_id, size_bytes = _read_fields(file, layout.header_format)
        if chunk_id == layout.data_chunk_id:
            return file.tell(), size_bytes
        if size_bytes >= _MIN_PLACEHOLDER_BYTES:
            break
        offset = file.tell() + size_bytes + size_bytes % layout.alignment_bytes
    return None


def _read_fields(file: IO[bytes], struct_format: str) -> tuple:
    return struct.unpack(struct_format, file.read(struct.calcsize(struct_format)))
