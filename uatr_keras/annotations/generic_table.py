"""Reader of delimited label tables: manifests, other tools' exports and the CSV of `predict`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from uatr_keras.annotations.column_mapping import ColumnMapping, has_role_column
from uatr_keras.annotations.row_parser import parse_annotations
from uatr_keras.annotations.schema import AnnotationTable
from uatr_keras.tabular.parser import iter_header_candidates, parse_table

# The first columns of the CSV that `predict` writes. One probability column per class follows.
WINDOW_COLUMNS = ["path", "start_s", "end_s", "label", "score"]
# The label that `predict` writes for a window that it does not assign to a class.
UNKNOWN_LABEL = "unknown"

_MIN_CLASS_COUNT = 2
_GENERATED_TEXT_HEADINGS = ("time", "reason")
# Any letter except the "e" of scientific notation.
_NON_NUMERIC_PATTERN = re.compile("[a-df-z]", re.IGNORECASE)


def find_header(text: str, overrides: Mapping[str, str], roles: Sequence[str]) -> list[str] | None:
    """Find the first row that has a heading for each of `roles`.

    Args:
        text: Decoded contents of the file, or a prefix of the contents.
        overrides: Heading by role, from `--columns`.
        roles: Keys of `HEADING_ALIASES`.

    Returns:
        The cells of that row, or None if there is no such row.
    """
    for _, _, cells in iter_header_candidates(text):
        if all(has_role_column(cells, role, overrides) for role in roles):
            return cells
    return None


def is_prediction_header(headings: Sequence[str]) -> bool:
    """Return whether `headings` are those of a CSV file that `predict` wrote."""
    has_window_columns = list(headings[: len(WINDOW_COLUMNS)]) == WINDOW_COLUMNS
    has_class_columns = len(headings) >= len(WINDOW_COLUMNS) + _MIN_CLASS_COUNT
    return (has_window_columns and has_class_columns) or has_role_column(headings, "marker", {})


def map_columns(
    path: Path, text: str, overrides: Mapping[str, str], required_roles: Sequence[str]
) -> ColumnMapping | None:
    """Parse a table and map its columns to roles.

    Args:
        path: File that `text` was read from, for messages.
        text: Decoded contents of the file.
        overrides: Heading by role, from `--columns`.
        required_roles: Roles that must have a column.

    Returns:
        The mapping, or None if `text` is not delimited.

    Raises:
        UatrError: If the table is malformed or one of `required_roles` has no column.
    """
    headings = find_header(text, overrides, required_roles)
    # Without a complete header, use the closest row, so that the error can list its headings.
    for role in required_roles:
        headings = headings or find_header(text, overrides, [role])
    if headings is None:
        rows = (cells for _, _, cells in iter_header_candidates(text))
        headings = max(rows, key=len, default=None)
    table = parse_table(path, text, lambda cells: cells == headings)
    if table is None:
        return None
    columns = ColumnMapping(table, overrides)
    for role in required_roles:
        if role not in columns.index_by_role:
            raise columns.make_ambiguity_error(role, columns.list_unmapped_columns())
    return columns


def read_annotations(columns: ColumnMapping) -> AnnotationTable:
    """Read the annotations of the table that `columns` maps.

    Raises:
        UatrError: If a cell is invalid, or an unused column appears to contain times or splits.
    """
    if is_prediction_header(columns.table.headings):
        return _read_predictions(columns)
    columns.reject_unmapped_candidates(("start_s", "end_s", "split"))
    unused_headings = columns.get_headings(columns.list_unused_columns())
    return AnnotationTable(parse_annotations(columns), unused_headings)


def _read_predictions(columns: ColumnMapping) -> AnnotationTable:
    """Read a table that `predict` wrote, in which `UNKNOWN_LABEL` is not a class."""
    annotations = tuple(
        replace(annotation, label="") if annotation.label == UNKNOWN_LABEL else annotation
        for annotation in parse_annotations(columns)
    )
    # Release 0.1.0 wrote neither of these columns, so edits to its files cannot be detected.
    if "reason" not in columns.normalized_headings and "marker" not in columns.index_by_role:
        annotations = tuple(
            replace(annotation, is_unreviewed_prediction=True) for annotation in annotations
        )
    # The other columns of `predict` are numeric, so a text column was added by the user.
    user_indices = [
        index
        for index in columns.list_unused_columns()
        if columns.normalized_headings[index] not in _GENERATED_TEXT_HEADINGS
        and _NON_NUMERIC_PATTERN.search("".join(columns.table.get_column(index)))
    ]
    return AnnotationTable(annotations, columns.get_headings(user_indices), is_generated=True)
