"""Reader and writer of Audacity label tracks: one "start<TAB>end<TAB>text" line per label."""

import re
from collections.abc import Iterable
from pathlib import Path

from uatr_keras.annotations.prediction_markers import (
    format_prediction_marker,
    is_unedited_prediction,
    split_label_and_marker,
)
from uatr_keras.annotations.schema import Annotation, AnnotationTable, Selection
from uatr_keras.storage.atomic import write_text
from uatr_keras.tabular.number_parser import NumberParser

SUFFIX = ".txt"

_LABEL_LINE_PATTERN = re.compile(r'"?\d[\d.,e+-]*"?\t"?\d[\d.,e+-]*"?(\t|$)', re.IGNORECASE)
# Audacity writes the frequency range of a spectral selection on a separate line with this prefix.
_FREQUENCY_LINE_PREFIX = "\\"


def is_label_track(text: str) -> bool:
    """Return whether any line of `text` starts with two tab-separated numbers."""
    return any(map(_LABEL_LINE_PATTERN.match, text.splitlines()))


def read_label_track(path: Path, text: str) -> AnnotationTable | None:
    """Parse an Audacity label track.

    Args:
        path: File that `text` was read from, for messages.
        text: Decoded contents of the file. Blank text is a track without labels.

    Returns:
        The annotations, or None if `text` is not a label track.

    Raises:
        UatrError: If a line has an invalid start or end time.
    """
    rows = {
        line_number: _split_line(line)
        for line_number, line in enumerate(text.splitlines(), start=1)
        if line.strip() and not line.startswith(_FREQUENCY_LINE_PREFIX)
    }
    if rows and not is_label_track(text):
        return None
    parse_time = NumberParser(cell for cells in rows.values() for cell in cells[:2])
    annotations = []
    has_markers = False
    for line_number, (start_cell, end_cell, label_cell) in rows.items():
        source_location = f"{path}, row {line_number}"
        start_s = parse_time(start_cell, source_location)
        end_s = parse_time(end_cell, source_location)
        label, marker = split_label_and_marker(label_cell)
        has_markers = has_markers or bool(marker)
        annotations.append(
            Annotation(
                start_s,
                end_s,
                label,
                source_location,
                is_unreviewed_prediction=is_unedited_prediction(marker, label, start_s, end_s),
            )
        )
    return AnnotationTable(tuple(annotations), is_generated=has_markers)


def write_label_track(path: Path, selections: Iterable[Selection]) -> None:
    """Write `selections` to `path` as a label track, each with its score and prediction marker."""
    write_text(path, "".join(map(_format_line, selections)))


def _split_line(line: str) -> list[str]:
    """Return the start, end and text cells of `line`. Missing cells are empty."""
    cells = [cell.strip().strip('"') for cell in line.split("\t")]
    return [*cells, "", ""][:3]


def _format_line(selection: Selection) -> str:
    """Format `selection` as one line of a label track."""
    marker = format_prediction_marker(selection.label, selection.begin_s, selection.end_s)
    text = f"{selection.label} ({selection.score:.2f}, {marker})"
    return f"{selection.begin_s:.6f}\t{selection.end_s:.6f}\t{text}\n"
