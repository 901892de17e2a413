"""Reader and writer of Raven selection tables."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from uatr_keras.annotations.column_mapping import HEADING_ALIASES, ColumnMapping
from uatr_keras.annotations.prediction_markers import format_prediction_marker
from uatr_keras.annotations.row_parser import parse_annotations
from uatr_keras.annotations.schema import Annotation, AnnotationTable, Selection
from uatr_keras.errors import UatrError
from uatr_keras.storage.csv_io import write_csv
from uatr_keras.tabular.parser import normalize_heading, parse_table

SUFFIX = ".Table.1.selections.txt"

_HEADING_ALIASES = {
    **HEADING_ALIASES,
    "path": ("beginpath", "beginfile"),
    "start_s": ("begintimes",),
    "end_s": ("endtimes",),
    "duration_s": (),
    "file_offset_s": ("fileoffsets",),
}
# Columns that Raven or a detector computes. Raven puts each measurement's unit in parentheses.
_BUILT_IN_HEADING_PATTERN = re.compile(
    r"selection|view|channel|score|occupancy|confidence|.*\(.*\)|.*clock time|(beg|begin|end) .*",
    re.IGNORECASE,
)
_COMMENT_HEADING_PATTERN = re.compile(r"notes?|comments?|remarks?|description")
_NUMERIC_CELL_PATTERN = re.compile(r"[-+\d.,eE:/ ]+")
_CLASS_CODE_PATTERN = re.compile(r"\d{1,2}")

# Every release has written these columns first. Release 0.1.0 wrote no others.
_BASE_HEADINGS = (
    *("Selection", "View", "Channel", "Begin Time (s)", "End Time (s)"),
    *("Low Freq (Hz)", "High Freq (Hz)", "Begin Path", "File Offset (s)"),
    *("Annotation", "Score", "Clock Time"),
)
_PEAK_HEADING = "Transit Peak (s)"
_MARKER_HEADING = "Model-labelled"
_OUTPUT_HEADINGS = (
    *_BASE_HEADINGS,
    *(_PEAK_HEADING, "Peak Clock Time", "End Clock Time", _MARKER_HEADING),
)


def is_header(cells: Sequence[str]) -> bool:
    """Return whether `cells` include the headings Begin Time (s) and End Time (s)."""
    return {"begintimes", "endtimes"}.issubset(map(normalize_heading, cells))


def read_selection_table(
    path: Path, text: str, overrides: Mapping[str, str]
) -> AnnotationTable | None:
    """Parse a Raven selection table.

    Args:
        path: File that `text` was read from, for messages.
        text: Decoded contents of the file.
        overrides: Heading by role, from `--columns`.

    Returns:
        One annotation per selection, with times relative to the selection's audio file, or None if
        `text` has no Raven header.

    Raises:
        UatrError: If the label column is ambiguous, or a time or file offset is missing or invalid.
    """
    table = parse_table(path, text, is_header)
    if table is None:
        return None
    has_base_headings = table.headings[: len(_BASE_HEADINGS)] == _BASE_HEADINGS
    is_generated = has_base_headings or _MARKER_HEADING in table.headings
    if not table.rows:
        return AnnotationTable((), is_generated=is_generated)
    columns = ColumnMapping(table, overrides, _HEADING_ALIASES)
    _map_custom_label_column(columns)
    columns.reject_unmapped_candidates(["split"])
    annotations = parse_annotations(columns)
    _validate_times(columns, annotations)
    # Release 0.1.0 wrote no markers, so edits to its files cannot be detected.
    if is_generated and {_PEAK_HEADING, _MARKER_HEADING}.isdisjoint(table.headings):
        annotations = tuple(
            replace(annotation, is_unreviewed_prediction=True) for annotation in annotations
        )
    unused_headings = columns.get_headings(_list_custom_columns(columns))
    return AnnotationTable(_deduplicate_selections(annotations), unused_headings, is_generated)


def write_selection_table(path: Path, selections: Iterable[Selection]) -> None:
    """Write `selections` to `path` as a Raven table, with a marker on each unreviewed one."""
    rows = [
        _format_row(selection_number, selection)
        for selection_number, selection in enumerate(selections, start=1)
    ]
    write_csv(path, [_OUTPUT_HEADINGS, *rows], delimiter="\t")


def _list_custom_columns(columns: ColumnMapping) -> list[int]:
    """Return the indices of the unused `columns` that the user added to the table."""
    return [
        index
        for index in columns.list_unused_columns()
        if not _BUILT_IN_HEADING_PATTERN.fullmatch(columns.table.headings[index])
    ]


def _map_custom_label_column(columns: ColumnMapping) -> None:
    """Map `label` to the only suitable custom column, if no alias column contains labels.

    Raven has no standard heading for the class. The order of preference is a text column, a comment
    column, and then a column of short integer codes if it is the only custom column.
    """
    table = columns.table
    has_labels = any(columns.get_cell(cells, "label") for _, cells in table.rows)
    if has_labels or "label" in columns.overrides:
        return

    def is_matching_column(column_index: int, pattern: re.Pattern[str]) -> bool:
        return all(pattern.fullmatch(cell) for cell in table.get_column(column_index) if cell)

    has_empty_label_column = "label" in columns.index_by_role
    custom_indices = _list_custom_columns(columns)
    text_indices = [
        index for index in custom_indices if not is_matching_column(index, _NUMERIC_CELL_PATTERN)
    ]
    candidates = [
        index
        for index in text_indices
        if not _COMMENT_HEADING_PATTERN.fullmatch(columns.normalized_headings[index])
    ]
    if not candidates and not has_empty_label_column:
        candidates = text_indices
    if len(custom_indices) == 1 and is_matching_column(custom_indices[0], _CLASS_CODE_PATTERN):
        candidates = custom_indices
    if len(candidates) == 1:
        columns.index_by_role["label"] = candidates[0]
    elif candidates or not has_empty_label_column:
        raise columns.make_ambiguity_error("label", candidates or custom_indices)


def _validate_times(columns: ColumnMapping, annotations: Sequence[Annotation]) -> None:
    """Check that each row has both times, and a file offset if `annotations` span several files."""
    table = columns.table
    for annotation, (_, cells) in zip(annotations, table.rows, strict=True):
        if not (columns.get_cell(cells, "start_s") and columns.get_cell(cells, "end_s")):
            raise UatrError(
                f"{annotation.source_location}: Begin Time (s) or End Time (s) is empty. Enter "
                "both times or delete the row."
            )
    file_count = len({annotation.file for annotation in annotations})
    has_offsets = all(columns.get_cell(cells, "file_offset_s") for _, cells in table.rows)
    if file_count > 1 and not has_offsets:
        raise UatrError(
            f"{table.path} covers {file_count} audio files, so every row requires a File Offset "
            "(s) value. Add that measurement in Raven."
        )


def _deduplicate_selections(annotations: Sequence[Annotation]) -> tuple[Annotation, ...]:
    """Keep the lowest channel of each selection, which Raven repeats per view and channel."""
    annotation_by_key: dict[Annotation, Annotation] = {}
    for annotation in sorted(annotations, key=lambda annotation: annotation.channel or 1):
        key = replace(annotation, source_location="", channel=None)
        annotation_by_key.setdefault(key, annotation)
    return tuple(annotation_by_key.values())


def _format_row(selection_number: int, selection: Selection) -> list[object]:
    """Return the cells of `selection` in the order of `_OUTPUT_HEADINGS`."""
    marker = ""
    if selection.is_unreviewed_prediction:
        marker = format_prediction_marker(selection.label, selection.begin_s, selection.end_s)
    begin_time, peak_time, end_time = selection.clock_times
    return [
        selection_number,
        "Spectrogram 1",
        selection.channel,
        f"{selection.begin_s:.6f}",
        f"{selection.end_s:.6f}",
        selection.low_hz,
        selection.high_hz,
        selection.path,
        f"{selection.file_offset_s:.6f}",
        selection.label,
        f"{selection.score:.4f}",
        begin_time,
        f"{selection.peak_s:.6f}",
        peak_time,
        end_time,
        marker,
    ]
