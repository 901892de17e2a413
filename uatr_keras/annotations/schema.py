"""Data classes for the rows that are read from and written to label files."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Annotation:
    """One row of a manifest or label file.

    Attributes:
        start_s: Start offset in the audio file.
        end_s: End offset in the audio file, or infinity for the end of the file.
        label: Class name, or empty if the row has none.
        source_location: "PATH, row N", for messages.
        vessels: Identifiers of the row's one vessel, such as its name and its MMSI.
        file: Audio path as written in the row, or empty if the row has none.
        recording: Recording identifier, or empty.
        split_name: Split that the row assigns, or empty.
        channel: 1-based channel, or None if the row has none.
        is_unreviewed_prediction: True if a model wrote the row and no user edited or accepted it.
    """

    start_s: float
    end_s: float
    label: str
    source_location: str
    vessels: tuple[str, ...] = ()
    file: str = ""
    recording: str = ""
    split_name: str = ""
    channel: int | None = None
    is_unreviewed_prediction: bool = False


@dataclass(frozen=True)
class AnnotationTable:
    """The contents of one manifest or label file.

    Attributes:
        annotations: The parsed rows.
        unused_columns: Headings of the non-empty columns that have no role.
        is_generated: True if `predict` or `survey` wrote the file, even if it was edited later.
    """

    annotations: tuple[Annotation, ...]
    unused_columns: tuple[str, ...] = ()
    is_generated: bool = False


@dataclass(frozen=True, kw_only=True)
class Selection:
    """One transit to write to a label file.

    Attributes:
        channel: 1-based channel.
        begin_s: Start of the transit. Like `peak_s` and `end_s`, it is measured from the start of
            the first audio file that the label file covers.
        peak_s: Time of the transit's peak.
        end_s: End of the transit.
        low_hz: Lower frequency bound of the selection.
        high_hz: Upper frequency bound of the selection.
        path: Audio file in which the transit starts.
        file_offset_s: Start of the transit within `path`.
        label: Class name.
        score: Probability of `label`.
        clock_times: ISO 8601 times of the start, peak and end. An unknown time is empty.
        is_unreviewed_prediction: True if no user has reviewed the transit.
    """

    channel: int
    begin_s: float
    peak_s: float
    end_s: float
    low_hz: float
    high_hz: float
    path: str
    file_offset_s: float
    label: str
    score: float
    clock_times: Sequence[str]
    is_unreviewed_prediction: bool = True
