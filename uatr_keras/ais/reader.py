"""Reading of an AIS log in CSV or NMEA format: uncompressed, gzipped or zipped."""

import codecs
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from uatr_keras.ais.csv_parser import find_header, parse_csv_log
from uatr_keras.ais.nmea_parser import SENTENCE_PATTERN, parse_nmea_log
from uatr_keras.ais.position_reports import AisLog, AisLogBuilder
from uatr_keras.errors import UatrError
from uatr_keras.tabular.parser import HEAD_BYTES, decode_text
from uatr_keras.utils.validation import require

# `zipfile` raises RuntimeError for encryption and for unsupported compression methods.
_READ_ERRORS = (
    UatrError,
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    zipfile.BadZipFile,
)


def read_ais_log(path: Path, position: tuple[float, float], radius_m: float) -> AisLog:
    """Parse an AIS log, retaining the position reports near a hydrophone.

    Args:
        path: A CSV or NMEA file, a `.gz` of one, or a `.zip` of several. Archive members in other
            formats are ignored.
        position: Latitude and longitude of the hydrophone in degrees.
        radius_m: Maximum distance of a retained report.

    Returns:
        The reports, the vessels' names and types, and the line counts.

    Raises:
        UatrError: The file cannot be read, has another format, or has only invalid lines.
    """
    builder = AisLogBuilder(position, radius_m)
    try:
        is_parsed_by_member = [_parse_member(file, builder) for file in _iter_members(path)]
        require(
            any(is_parsed_by_member), "The file is neither NMEA nor a table with an MMSI column."
        )
        ais_log = builder.build_log()
        has_vessel_data = builder.position_count > 0 or bool(ais_log.type_codes_by_mmsi)
        builder.require_valid_lines(has_vessel_data or not ais_log.invalid_line_count)
    except _READ_ERRORS as error:
        reason = getattr(error, "strerror", None) or error
        raise UatrError(f"{path} cannot be used as an AIS log: {reason}") from None
    return ais_log


def _iter_members(path: Path) -> Iterator[IO[bytes]]:
    """Yield the decompressed file `path`, or each decompressed member if it is a zip archive."""
    suffix = path.suffix.lower()
    if suffix != ".zip":
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            yield file  # type: ignore[misc]
        return
    with zipfile.ZipFile(path) as archive:
        for member_name in archive.namelist():
            if member_name.endswith("/") or member_name.startswith("__MACOSX"):
                continue
            with archive.open(member_name) as file:
                yield gzip.GzipFile(fileobj=file) if member_name.endswith(".gz") else file  # type: ignore[misc]


def _parse_member(file: IO[bytes], builder: AisLogBuilder) -> bool:
    """Parse `file` into `builder`. Return False if it is neither an AIS table nor NMEA."""
    head_bytes = file.read(HEAD_BYTES)
    file.seek(0)
    head_text = decode_text(head_bytes) or head_bytes.decode("latin-1")
    is_utf16 = head_bytes.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encoding = "utf-16" if is_utf16 else "utf8"
    if header := find_header(head_text):
        parse_csv_log(io.TextIOWrapper(file, encoding, errors="replace"), header, builder)
    elif SENTENCE_PATTERN.search(head_text):
        parse_nmea_log(io.TextIOWrapper(file, encoding, errors="replace"), builder)
    else:
        return False
    return True
