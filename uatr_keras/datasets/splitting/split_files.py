"""Parsing of split files: a list of names, a pair of train and test lists, or a table."""

import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from uatr_keras.annotations.column_mapping import (
    HEADING_ALIASES,
    ColumnMapping,
    has_role_column,
    parse_split_name,
)
from uatr_keras.tabular.name_normalization import normalize_name
from uatr_keras.tabular.number_parser import NumberParser
from uatr_keras.tabular.parser import ParsedTable, normalize_heading, parse_table, read_text
from uatr_keras.utils.validation import require

# The tolerance for matching a listed start time with a segment's start time.
START_TOLERANCE_S = 1e-3

_SPLIT_NAME_PATTERN = re.compile(r"(?<![a-z])(train|test)(?=(ing)?(?![a-z]))", re.IGNORECASE)
# The column roles that can identify clips, in order of precedence.
_IDENTIFIER_ROLES = ("path", "recording", "vessel")


class SplitEntry(NamedTuple):
    """One row of a split file.

    Attributes:
        source_location: The file and row, for error messages.
        identifier: A path, a recording, a vessel or a dataset's recording id.
        start_range_s: The half-open range of segment start times in seconds, or None for all.
        split_name: The split that those segments belong to.
    """

    source_location: str
    identifier: str
    start_range_s: tuple[float, float] | None
    split_name: str


@dataclass(frozen=True)
class SplitFile:
    """The contents of a split file.

    Attributes:
        entries: The parsed rows of the file.
        default_split: The split of the segments that no row lists.
    """

    entries: tuple[SplitEntry, ...]
    default_split: str


def read_split_file(path: Path) -> SplitFile:
    """Parse `path` as a table if it has a split column, and otherwise as a list of names.

    Raises:
        UatrError: If `path` does not exist, or a row has an invalid time or split name.
    """
    require(path.is_file(), f"The split file {path} does not exist.")
    table = parse_table(path, read_text(path), _is_split_table_header)
    return _read_name_lists(path) if table is None else _parse_split_table(path, table)


def get_default_split(listed_splits: Collection[str]) -> str:
    """Return the split of unlisted segments: "train", unless `listed_splits` includes it."""
    return "unused" if "train" in listed_splits else "train"


def _is_split_table_header(cells: list[str]) -> bool:
    has_role_identifier = any(has_role_column(cells, role, {}) for role in _IDENTIFIER_ROLES)
    has_identifier = has_role_identifier or "id" in map(normalize_heading, cells)
    return has_identifier and has_role_column(cells, "split", {})


def _parse_split_table(path: Path, table: ParsedTable) -> SplitFile:
    roles = (*_IDENTIFIER_ROLES, "split", "start_s", "end_s")
    aliases_by_role = {role: HEADING_ALIASES[role] for role in roles}
    columns = ColumnMapping(table, {}, {**aliases_by_role, "id": ["id"]})
    identifier_role = next(
        role for role in (*_IDENTIFIER_ROLES, "id") if role in columns.index_by_role
    )
    time_cells = [
        (columns.get_cell(cells, "start_s"), columns.get_cell(cells, "end_s"))
        for _, cells in table.rows
    ]
    parse_seconds = NumberParser((cell for row in time_cells for cell in row), table.separator)

    entries = []
    for (line_number, cells), (start_cell, end_cell) in zip(table.rows, time_cells, strict=True):
        source_location = f"{path}, row {line_number}"
        start_range_s = None
        if start_cell:
            start_s = parse_seconds(start_cell, source_location)
            if end_cell:
                end_s = parse_seconds(end_cell, source_location)
            elif "end_s" in columns.index_by_role:
                end_s = math.inf
            else:  # Without an end column, a row selects the one segment that starts at start_s.
                end_s = start_s + 2 * START_TOLERANCE_S
            start_range_s = (start_s, end_s)
        split_name = parse_split_name(columns.get_cell(cells, "split"), source_location)
        identifier = columns.get_cell(cells, identifier_role)
        entries.append(SplitEntry(source_location, identifier, start_range_s, split_name))
    return SplitFile(tuple(entries), get_default_split({entry.split_name for entry in entries}))


def _read_name_lists(path: Path) -> SplitFile:
    """Read a list with one name per line, as the test split unless its file name contains "train".

    A sibling file whose name has "train" and "test" exchanged is read as the opposite split.
    """
    matches = list(_SPLIT_NAME_PATTERN.finditer(path.name))
    listed_split = matches[-1][1].lower() if matches else "test"
    opposite_split = "train" if listed_split == "test" else "test"
    path_by_split = {listed_split: path}
    if matches:
        prefix = path.name[: matches[-1].start()]
        suffix = path.name[matches[-1].end() :]
        sibling_name = normalize_name(prefix + opposite_split + suffix)
        for sibling_path in path.parent.iterdir():
            if normalize_name(sibling_path.name) == sibling_name:
                path_by_split[opposite_split] = sibling_path
    entries = tuple(
        SplitEntry(f"{list_path}, row {line_number}", line.strip().strip('"'), None, split_name)
        for split_name, list_path in path_by_split.items()
        for line_number, line in enumerate(read_text(list_path).splitlines(), start=1)
        if line.strip() and not line.startswith("#")
    )
    return SplitFile(entries, "unused" if opposite_split in path_by_split else opposite_split)
