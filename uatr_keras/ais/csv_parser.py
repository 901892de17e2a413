"""Streaming parser for AIS tables with millions of rows, based on Arrow."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from uatr_keras.ais.column_parsers import TimeParser, parse_mmsis, parse_numbers
from uatr_keras.ais.position_reports import AisLogBuilder
from uatr_keras.ais.ship_types import parse_type_code
from uatr_keras.tabular.parser import iter_header_candidates, normalize_heading
from uatr_keras.utils.validation import require

# The normalized headings of each column role, in order of preference.
_HEADING_ALIASES = {
    "mmsi": ("mmsi", "userid", "ssvid", "mmsinumber"),
    "latitude": ("latitude", "lat", "latdeg", "latitudedeg", "latitudedegrees", "y"),
    "longitude": (
        "longitude", "lon", "long", "lng", "londeg", "longitudedeg", "longitudedegrees", "x",
    ),
    "time": (
        "basedatetime", "datetimeutc", "datetime", "timestamputc", "timestamp", "timeutc", "time",
        "utc", "msgtime", "epoch", "unixtime", "t",
    ),
    "date": ("date", "dateutc"),
    "speed": ("sog", "speed", "speedoverground", "sogknots", "speedknots"),
    "name": ("vesselname", "shipname", "name"),
    "type": ("vesseltype", "shiptype", "shipandcargotype", "shiptypecode"),
}  # fmt: skip
_EXAMPLES_BY_REQUIRED_ROLE = {
    "mmsi": "316001234",
    "time": "2024-05-01T12:00:00",
    "latitude": "48.5",
    "longitude": "-123.2",
}
# This heading identifies the Danish Maritime Authority's logs, whose dates start with the day.
_DANISH_LOG_HEADING = "typeofmobile"
# A time cell longer than this already includes the date.
_MAX_TIME_OF_DAY_LENGTH = len("12:00:00.000")
_BLOCK_BYTES = 2**22


@dataclass(frozen=True)
class CsvHeader:
    """The header of an AIS table.

    Attributes:
        separator: Cell delimiter.
        line_number: 1-based position of the header, which may follow title lines.
        headings: The cells of the header.
    """

    separator: str
    line_number: int
    headings: tuple[str, ...]


def find_header(head_text: str) -> CsvHeader | None:
    """Return the first header with an MMSI column in `head_text`, the start of a file, or None."""
    for separator, line_number, headings in iter_header_candidates(head_text):
        header = CsvHeader(separator, line_number, tuple(headings))
        if "mmsi" in _map_columns(header):
            return header
    return None


def _map_columns(header: CsvHeader) -> dict[str, int]:
    """Return the column index of each role that `header` has."""
    normalized_headings = [normalize_heading(heading) for heading in header.headings]
    index_by_role = {}
    for role, aliases in _HEADING_ALIASES.items():
        for alias in aliases:
            if alias in normalized_headings:
                index_by_role[role] = normalized_headings.index(alias)
                break
    if "time" not in index_by_role and "date" in index_by_role:
        index_by_role["time"] = index_by_role.pop("date")
    return index_by_role


def parse_csv_log(file: IO[str], header: CsvHeader, builder: AisLogBuilder) -> None:
    """Parse an AIS table. Invalid rows are counted and skipped.

    Args:
        file: The table, positioned at its start.
        header: Result of `find_header` for `file`.
        builder: Receives the reports, the static data and the line counts.

    Raises:
        UatrError: A required column is missing, the MMSIs are rounded, the date order is
            ambiguous, or all rows are invalid.
    """
    import pyarrow as pa
    from pyarrow import csv

    index_by_role = _map_columns(header)
    for role in _EXAMPLES_BY_REQUIRED_ROLE:
        require(
            role in index_by_role,
            f"The table has no {role} column. Its headings are: {', '.join(header.headings)}.",
        )
    # Headings may be empty or repeated, so the columns are named by their index.
    column_names_by_role = {role: str(index) for role, index in index_by_role.items()}
    is_danish_log = _DANISH_LOG_HEADING in map(normalize_heading, header.headings)
    time_parser = TimeParser(is_day_first=True) if is_danish_log else TimeParser()

    def skip_invalid_row(row: Any) -> str:
        if row.text.strip(f"{header.separator} \t\r\n"):
            builder.line_count += 1
            builder.invalid_line_count += 1
        return "skip"

    batches = csv.open_csv(
        _SanitizedLineReader(file),
        csv.ReadOptions(
            use_threads=False,
            block_size=_BLOCK_BYTES,
            skip_rows=header.line_number,
            column_names=[str(index) for index in range(len(header.headings))],
        ),
        csv.ParseOptions(delimiter=header.separator, invalid_row_handler=skip_invalid_row),
        csv.ConvertOptions(
            column_types=dict.fromkeys(column_names_by_role.values(), pa.string()),
            include_columns=sorted(set(column_names_by_role.values())),
            check_utf8=False,
        ),
    )
    for batch in batches:
        cells_by_role = {role: batch[name] for role, name in column_names_by_role.items()}
        _parse_batch(cells_by_role, time_parser, builder)
    builder.require_valid_lines(
        builder.line_count > builder.invalid_line_count or not builder.line_count
    )


class _SanitizedLineReader(io.RawIOBase):
    """A binary view of a text file that returns complete lines of valid UTF-8, as Arrow requires.

    If a line has an odd number of quotes, each quote is replaced with a space. An unclosed quote
    would otherwise merge the following lines into one cell.
    """

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        # At most `size / 4` characters are read, because each takes up to 4 bytes in UTF-8.
        text = self._file.read(size // 5) + self._file.readline(size // 20)
        block = np.frombuffer(bytearray(text, "utf-8"), np.uint8)
        quote_offsets = np.flatnonzero(block == ord('"'))
        if len(quote_offsets):
            line_indices = np.searchsorted(np.flatnonzero(block == ord("\n")), quote_offsets)
            is_unbalanced = np.bincount(line_indices)[line_indices] % 2 == 1
            block[quote_offsets[is_unbalanced]] = ord(" ")
        return block.tobytes()


def _parse_batch(
    cells_by_role: dict[str, Any], time_parser: TimeParser, builder: AisLogBuilder
) -> None:
    """Parse one batch of Arrow string columns into `builder`."""
    import pyarrow.compute as pc

    if "date" in cells_by_role:
        time_cells = _prepend_dates(cells_by_role["date"], cells_by_role["time"])
        cells_by_role = {**cells_by_role, "time": time_cells}
    mmsis = _parse_distinct_cells(cells_by_role["mmsi"], parse_mmsis)
    times_s = _parse_distinct_cells(cells_by_role["time"], time_parser.parse_times)
    coordinates = np.array(
        [parse_numbers(cells_by_role["latitude"]), parse_numbers(cells_by_role["longitude"])]
    )
    if "speed" in cells_by_role:
        speeds_knots = _parse_distinct_cells(cells_by_role["speed"], parse_numbers)
    else:
        speeds_knots = np.full(len(mmsis), np.nan)

    # The first axis is in the order of `_EXAMPLES_BY_REQUIRED_ROLE`.
    is_cell_valid = np.isfinite([mmsis, times_s, *coordinates])
    is_valid = is_cell_valid.all(axis=0)
    is_blank = np.asarray(pc.equal(cells_by_role["mmsi"], "")) & np.isnan(times_s)
    invalid_indices = np.flatnonzero(~is_valid & ~is_blank)
    builder.line_count += int(np.sum(~is_blank))
    builder.invalid_line_count += len(invalid_indices)
    if len(invalid_indices) and not builder.first_error_message:
        row_index = invalid_indices[0]
        role = list(_EXAMPLES_BY_REQUIRED_ROLE)[is_cell_valid[:, row_index].argmin()]
        builder.first_error_message = (
            f'The first invalid row has the {role} "{cells_by_role[role][row_index]}", expected a '
            f"value such as {_EXAMPLES_BY_REQUIRED_ROLE[role]}."
        )

    builder.add_reports(
        mmsis[is_valid].astype(int),
        times_s[is_valid],
        coordinates[:, is_valid],
        speeds_knots[is_valid],
    )
    _add_static_data(mmsis, cells_by_role, builder)


def _prepend_dates(date_cells: Any, time_cells: Any) -> Any:
    """Prepend `date_cells` to those `time_cells` that contain only a time of day."""
    import pyarrow.compute as pc

    has_date = pc.greater(pc.binary_length(time_cells), _MAX_TIME_OF_DAY_LENGTH)
    joined_cells = pc.binary_join_element_wise(date_cells, time_cells, " ")
    return pc.if_else(has_date, time_cells, joined_cells)


def _parse_distinct_cells(cells: Any, parse_cells: Callable[[Any], np.ndarray]) -> np.ndarray:
    """Return `parse_cells(cells)`, parsing each distinct string only once."""
    encoded_cells = cells.dictionary_encode()
    return parse_cells(encoded_cells.dictionary)[np.asarray(encoded_cells.indices)]


def _add_static_data(
    mmsis: np.ndarray, cells_by_role: dict[str, Any], builder: AisLogBuilder
) -> None:
    """Add each distinct combination of MMSI, ship type and vessel name to `builder`."""
    import pyarrow as pa

    columns: dict[str, Any] = {
        role: cells_by_role[role] for role in ("type", "name") if role in cells_by_role
    }
    if not columns:
        return
    table = pa.table({"mmsi": mmsis, **columns}).filter(np.isfinite(mmsis))
    for row in table.group_by(table.column_names).aggregate([]).to_pylist():
        type_code = parse_type_code(row.get("type", ""))
        builder.add_static_data(int(row["mmsi"]), type_code, row.get("name", ""))
