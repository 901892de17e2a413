"""Conversion of the rows of a table with mapped columns to annotations."""

import math
import re
from collections.abc import Iterator, Sequence

from uatr_keras.annotations.column_mapping import (
    SECONDS_PER_UNIT,
    ColumnMapping,
    parse_split_name,
    tokenize_heading,
)
from uatr_keras.annotations.prediction_markers import is_unedited_prediction, split_label_and_marker
from uatr_keras.annotations.schema import Annotation
from uatr_keras.errors import UatrError
from uatr_keras.tabular.name_normalization import (
    is_rounded_identifier,
    normalize_name,
    parse_optional_name,
)
from uatr_keras.tabular.number_parser import NumberParser

# The label columns that `predict` writes. The marker column does not apply to any other column,
# because a reviewer may have added that one.
_PREDICTED_LABEL_HEADINGS = ("label", "annotation")
# In these columns, 0 is the AIS value for "not available".
_NUMERIC_VESSEL_HEADINGS = ("mmsi", "imo")
_INDEX_UNIT_PATTERN = re.compile(r"samples?|frames?|idx|index")
_UNIT_PREFIX_PATTERN = re.compile(r"^.*(start|begin|set|end|stop|time|duration|dur)")


def parse_annotations(columns: ColumnMapping) -> tuple[Annotation, ...]:
    """Convert each row of `columns.table` to an annotation.

    Args:
        columns: A mapping that includes the `label` role.

    Returns:
        One annotation per row, in order. A row without times covers its entire audio file.

    Raises:
        UatrError: If a time, vessel, split or channel cell is invalid, or a cell spans lines.
    """
    return tuple(_iter_annotations(columns))


def _iter_annotations(columns: ColumnMapping) -> Iterator[Annotation]:
    """Yield the annotation of each row of `columns.table`."""
    table = columns.table
    time_indices = {
        role: index for role, index in columns.index_by_role.items() if role.endswith("_s")
    }
    time_cells = (cell for index in time_indices.values() for cell in table.get_column(index))
    parse_time = NumberParser(time_cells, table.separator)
    unit_s_by_role = {
        role: _parse_time_unit(columns, index) for role, index in time_indices.items()
    }
    label_heading = columns.normalized_headings[columns.index_by_role["label"]]
    for line_number, cells in table.rows:
        source_location = f"{table.path}, row {line_number}"
        if any("\n" in cells[index] for index in columns.index_by_role.values()):
            raise UatrError(
                f"{source_location}: a cell spans several lines. Check for an unclosed quote."
            )
        times_s = {}
        # R writes NA for an empty cell.
        if any(parse_optional_name(cells[index]) for index in time_indices.values()):
            times_s = {
                role: parse_time(cells[index], source_location) * unit_s_by_role[role]
                for role, index in time_indices.items()
                if cells[index]
            }
        start_s = times_s.get("start_s", 0.0)
        end_s = times_s.get("end_s", start_s + times_s.get("duration_s", math.inf))
        # A Raven table that covers several files measures both times from the first file's start.
        file_offset_s = times_s.get("file_offset_s", start_s)
        label, marker = split_label_and_marker(columns.get_cell(cells, "label"))
        if not marker and label_heading in _PREDICTED_LABEL_HEADINGS:
            marker = columns.get_cell(cells, "marker")
        yield Annotation(
            start_s=file_offset_s,
            end_s=end_s + (file_offset_s - start_s),
            label=label,
            source_location=source_location,
            vessels=_parse_vessels(columns, cells, source_location),
            file=columns.get_cell(cells, "path"),
            recording=parse_optional_name(columns.get_cell(cells, "recording")),
            split_name=_parse_split(columns, cells, source_location),
            channel=_parse_channel(columns.get_cell(cells, "channel"), source_location),
            is_unreviewed_prediction=is_unedited_prediction(marker, label, start_s, end_s),
        )


def _parse_time_unit(columns: ColumnMapping, column_index: int) -> float:
    """Return the length in seconds of the unit that ends the heading at `column_index`."""
    heading = columns.table.headings[column_index]
    tokens = tokenize_heading(heading)
    last_token = tokens[-1] if tokens else ""
    if _INDEX_UNIT_PATTERN.fullmatch(last_token):
        raise UatrError(
            f"{columns.table.path}: the column {heading} is not in seconds: its unit is "
            f"{last_token!r}. Add a column in seconds and specify it with --columns."
        )
    if columns.normalized_headings[column_index] == "tmin":  # The minimum time, not minutes.
        return 1.0
    return SECONDS_PER_UNIT.get(_UNIT_PREFIX_PATTERN.sub("", last_token), 1.0)


def _parse_vessels(
    columns: ColumnMapping, cells: Sequence[str], source_location: str
) -> tuple[str, ...]:
    """Return the vessel identifiers in the row `cells`, without placeholders."""
    vessels = []
    for index in columns.vessel_indices:
        cell = cells[index]
        is_numeric = columns.normalized_headings[index] in _NUMERIC_VESSEL_HEADINGS
        if is_numeric and normalize_name(cell) == "0":
            continue
        if is_rounded_identifier(cell):
            raise UatrError(
                f"{source_location}: the vessel identifier {cell} has lost digits through "
                f"rounding. Format the column {columns.table.headings[index]} as text."
            )
        if vessel := parse_optional_name(cell):
            vessels.append(vessel)
    return tuple(vessels)


def _parse_split(columns: ColumnMapping, cells: Sequence[str], source_location: str) -> str:
    """Return the split name in the row `cells`, or "" if it has none."""
    cell = columns.get_cell(cells, "split")
    if not cell:
        return ""
    try:
        return parse_split_name(cell, source_location)
    except UatrError as error:
        heading = columns.table.headings[columns.index_by_role["split"]]
        raise UatrError(
            f"{error} If the column {heading} does not contain splits, add --columns split=none."
        ) from None


def _parse_channel(cell: str, source_location: str) -> int | None:
    """Convert `cell` to a 1-based channel, or to None if it is empty."""
    if not cell:
        return None
    digits = normalize_name(cell)
    if not digits.isdecimal() or int(digits) < 1:
        raise UatrError(
            f"{source_location}: channel must be an integer of at least 1, got {cell!r}. To ignore "
            "the column, add --columns channel=none."
        )
    return int(digits)
