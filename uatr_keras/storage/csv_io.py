"""Reading and writing CSV files, with spreadsheet formulas escaped."""

import csv
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TextIO

from uatr_keras.storage.atomic import write_atomically
from uatr_keras.utils.formatting import replace_surrogates

# Leading apostrophes match too, so that escaping is reversible.
_FORMULA_PATTERN = re.compile(r"'*\s*[=+\-@]")


def write_csv(path: Path, rows: Iterable[Sequence[object]], *, delimiter: str = ",") -> None:
    """Write `rows` to `path` atomically, as UTF-8 in the format of `write_csv_rows`.

    Args:
        path: The file to create or replace.
        rows: The cells of each row, including the header row.
        delimiter: The column separator.
    """
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        write_csv_rows(file, rows, delimiter)


def write_csv_rows(file: TextIO, rows: Iterable[Sequence[object]], delimiter: str = ",") -> None:
    """Write each of `rows` to `file` as it is produced, with LF line endings.

    Args:
        file: A text stream that is open for writing.
        rows: The cells of each row. A string that a spreadsheet would evaluate as a formula gets a
            leading apostrophe.
        delimiter: The column separator.
    """

    # `csv.writer` quotes a cell that contains CR only if its line terminator is CRLF, so the
    # terminator is replaced afterwards.
    def write_line(line: str) -> None:
        file.write(replace_surrogates(line.removesuffix("\r\n")) + "\n")

    csv.writer(SimpleNamespace(write=write_line), delimiter=delimiter).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and _FORMULA_PATTERN.match(cell) else cell
            for cell in row
        ]
        for row in rows
    )


def format_class_columns(
    class_names: Iterable[str], reserved_headings: Collection[str]
) -> list[str]:
    """Return a column heading for each of `class_names`.

    Args:
        class_names: The classes, in column order.
        reserved_headings: The table's other headings, in lower case. A class name that equals one
            of them, ignoring case, gets the suffix " (class)".

    Returns:
        The headings, in the order of `class_names`.
    """
    return [
        f"{name} (class)" if name.casefold() in reserved_headings else name for name in class_names
    ]


def read_csv(path: Path) -> list[list[str]]:
    """Return the rows, header included, of the file that `write_csv` wrote to `path`."""
    with path.open(newline="", encoding="utf-8") as file:
        return [[unescape_cell(cell) for cell in row] for row in csv.reader(file)]


def unescape_cell(cell: str) -> str:
    """Remove the apostrophe from `cell` if `write_csv_rows` added one to escape a formula."""
    return cell.removeprefix("'") if _FORMULA_PATTERN.match(cell) else cell
