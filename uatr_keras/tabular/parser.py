"""Parsing of delimited text with any common separator and encoding, and optional title rows."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from uatr_keras.errors import UatrError
from uatr_keras.storage.csv_io import unescape_cell
from uatr_keras.tabular.name_normalization import normalize_name

MAX_TABLE_BYTES = 128 * 2**20
MAX_TABLE_ROWS = 500_000
HEAD_BYTES = 2**16
TABLE_SUFFIXES = (".txt", ".csv", ".tsv")

_ENCODINGS = ("utf_8", "utf_16", "cp1252")
_SEPARATORS = "\t,;|"
_MAX_TITLE_ROWS = 50

# The 1-based line number of a row, and its cells.
Row = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class ParsedTable:
    """A rectangular table of text cells.

    Attributes:
        path: File that the table was read from.
        headings: Cells of the header row.
        rows: The non-blank rows below the header. Each has one cell per heading.
        separator: Field separator.
    """

    path: Path
    headings: tuple[str, ...]
    rows: tuple[Row, ...]
    separator: str

    def get_column(self, column_index: int) -> list[str]:
        """Return the cell at `column_index` of each row."""
        return [cells[column_index] for _, cells in self.rows]


def decode_text(data: bytes) -> str | None:
    """Decode `data` as UTF-8, UTF-16 or Windows-1252. Return None for any other encoding."""
    matches = charset_normalizer.from_bytes(data, cp_isolation=list(_ENCODINGS), threshold=1.0)
    # Short Cyrillic or Chinese UTF-8 text can score better as Windows-1252, so UTF-8 has priority.
    utf8_matches = (match for match in matches if "utf_8" in match.could_be_from_charset)
    best_match = next(utf8_matches, matches.best())
    return None if best_match is None else str(best_match)


def read_text(path: Path) -> str:
    """Read and decode the entire file at `path`.

    Raises:
        UatrError: If the file exceeds `MAX_TABLE_BYTES` or has an unsupported encoding.
    """
    size_bytes = path.stat().st_size
    if size_bytes > MAX_TABLE_BYTES:
        raise UatrError(
            f"{path} has {size_bytes / 2**20:.1f} MiB, which is larger than the limit of "
            f"{MAX_TABLE_BYTES >> 20} MiB. Split it into several files."
        )
    text = decode_text(path.read_bytes())
    if text is None:
        raise UatrError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    return text


def read_head(path: Path) -> str:
    """Read and decode the first `HEAD_BYTES` of `path`. Return "" for binary data."""
    with path.open("rb") as file:
        return decode_text(file.read(HEAD_BYTES)) or ""


def normalize_heading(cell: str) -> str:
    """Return the heading `cell` in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", normalize_name(cell))


def iter_header_candidates(text: str) -> Iterator[tuple[str, int, list[str]]]:
    """Split each of the first lines of `text` by each separator that it contains.

    Yields:
        `(separator, line_number, cells)`, ordered by separator and then by 1-based line number.
    """
    lines = list(itertools.islice(io.StringIO(text[:HEAD_BYTES], newline=None), _MAX_TITLE_ROWS))
    for separator in _SEPARATORS:
        for line_number, line in enumerate(lines, start=1):
            if separator in line:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                yield separator, line_number, [cell.strip() for cell in cells]


def parse_table(
    path: Path, text: str, is_header: Callable[[list[str]], bool]
) -> ParsedTable | None:
    """Parse the rows below the first header candidate that satisfies `is_header`.

    Args:
        path: File that `text` was read from, for error messages.
        text: Decoded contents of the file.
        is_header: Predicate on the cells of a candidate row.

    Returns:
        The table, or None if no row satisfies `is_header`.

    Raises:
        UatrError: If there are more than `MAX_TABLE_ROWS` rows, a row has more cells than the
            header, or a quote is not closed.
    """
    for separator, header_line_number, headings in iter_header_candidates(text):
        if is_header(headings):
            rows = _parse_rows(path, text, separator, header_line_number, len(headings))
            return ParsedTable(path, tuple(headings), tuple(rows), separator)
    return None


def _parse_rows(
    path: Path, text: str, separator: str, header_line_number: int, column_count: int
) -> Iterator[Row]:
    """Yield the non-blank rows after `header_line_number`, padded to `column_count` cells."""
    lines = io.StringIO(text, newline=None).readlines()
    if len(lines) > MAX_TABLE_ROWS + _MAX_TITLE_ROWS:
        raise UatrError(
            f"{path} has {len(lines):,} lines, which is more rows than the limit of "
            f"{MAX_TABLE_ROWS:,}. Split it into several files."
        )
    for line_number, cells in _split_lines(
        path, lines[header_line_number:], separator, header_line_number + 1, column_count
    ):
        if "".join(cells[column_count:]).strip():
            raise UatrError(
                f"{path}, row {line_number}: more cells ({len(cells)}) than headings "
                f"({column_count}). Quote each cell that contains the separator {separator!r}."
            )
        if "".join(cells).strip():
            values = [unescape_cell(cell.strip()) for cell in cells[:column_count]]
            yield line_number, (*values, *[""] * (column_count - len(values)))


def _split_lines(
    path: Path, lines: list[str], separator: str, start_line_number: int, column_count: int
) -> list[Row]:
    """Split `lines` into cells.

    A quoted cell may span lines. Its quote counts as unclosed if it reaches the end of the file or
    encloses enough separators for an entire row.
    """
    # The extra line is blank unless an unclosed quote consumes it.
    reader = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []
    line_number = start_line_number
    try:
        for cells in reader:
            is_unclosed = bool(cells) and reader.line_num > len(lines)
            if is_unclosed or any(
                "\n" in cell and cell.count(separator) >= column_count - 1 for cell in cells
            ):
                raise csv.Error
            rows.append((line_number, cells))
            line_number = start_line_number + reader.line_num
    except csv.Error:
        if separator != "\t":
            raise UatrError(
                f"{path}, row {line_number}: a quote is opened and never closed. "
                "Close or remove it."
            ) from None
        # Raven does not quote cells, so an unbalanced quote in its tables is literal text.
        return [
            (line_number, [re.sub(r'^"(.*)"$', r"\1", cell.strip()) for cell in line.split("\t")])
            for line_number, line in enumerate(lines, start=start_line_number)
        ]
    return rows
