"""Parsing of the timing table in a HARP `.x.wav` header, which has one entry for each burst."""

import re
import struct
from datetime import datetime, timedelta
from pathlib import Path

_FILENAME_PATTERN = re.compile(r"\.x\.(wav|flac)$", re.IGNORECASE)
_MAX_HEADER_BYTES = 2**22
_MAX_CHUNK_OFFSET = 1024
# Channel count, sample rate and frame size, from the start of the "fmt " chunk.
_FORMAT_CHUNK_STRUCT = struct.Struct("<10xHI4xH")
# Version and entry count, from the start of the "harp" chunk.
_HARP_CHUNK_STRUCT = struct.Struct("<8xB35xH")
_HARP_CHUNK_HEADER_BYTES = 64
# Year, month, day, hour, minute, second, millisecond, and the byte offset of the burst's samples.
_ENTRY_STRUCT = struct.Struct("<6BHI")
_ENTRY_BYTES = 32
# Version 2 extends the chunk header and each entry by this size for each channel.
_VERSION_2_CHANNEL_BYTES = 4


def read_burst_times(path: Path) -> list[tuple[float, datetime]]:
    """Read the start of each duty-cycle burst from the header of `path`.

    Returns:
        Each burst's offset in the file in seconds, and its clock time. The list is empty if the
        file has no timing table or cannot be opened.

    Raises:
        ValueError: The timing table is damaged.
    """
    if not _FILENAME_PATTERN.search(path.name):
        return []
    try:
        with path.open("rb") as file:
            header = file.read(_MAX_HEADER_BYTES)
    except OSError:  # Decoding the file reports the error.
        return []
    try:
        return _parse_timing_table(header)
    except (struct.error, ZeroDivisionError) as error:
        raise ValueError(f"{path} has a damaged HARP timing table: {error}") from error


def _parse_timing_table(header: bytes) -> list[tuple[float, datetime]]:
    format_offset = header.find(b"fmt ", 0, _MAX_CHUNK_OFFSET)
    harp_offset = header.find(b"harp", 0, _MAX_CHUNK_OFFSET)
    if format_offset < 0 or harp_offset < 0:
        return []
    channel_count, sample_rate, frame_bytes = _FORMAT_CHUNK_STRUCT.unpack_from(
        header, format_offset
    )
    version, entry_count = _HARP_CHUNK_STRUCT.unpack_from(header, harp_offset)
    extension_bytes = _VERSION_2_CHANNEL_BYTES * channel_count if version == 2 else 0
    table_offset = harp_offset + _HARP_CHUNK_HEADER_BYTES + extension_bytes
    entries = [
        _ENTRY_STRUCT.unpack_from(header, table_offset + index * (_ENTRY_BYTES + extension_bytes))
        for index in range(entry_count)
    ]
    bursts = []
    for year, *time_fields, millisecond, byte_offset in entries:
        first_byte_offset = entries[0][-1]
        offset_s = (byte_offset - first_byte_offset) / (sample_rate * frame_bytes)
        start_time = datetime(2000 + year % 100, *time_fields) + timedelta(milliseconds=millisecond)
        bursts.append((offset_s, start_time))
    return bursts
