"""The output files of `predict`: windows as CSV rows, and transits as label files."""

import collections
import itertools
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from uatr_keras.annotations import audacity, raven
from uatr_keras.annotations.generic_table import WINDOW_COLUMNS
from uatr_keras.annotations.prediction_markers import MARKER_HEADING, format_prediction_marker
from uatr_keras.annotations.schema import Selection
from uatr_keras.audio.timestamps import format_iso_time
from uatr_keras.inference.results import RecordingPredictions, Transit
from uatr_keras.inference.transits import get_transit_clock_times, split_transits_by_file
from uatr_keras.settings import FrontEnd
from uatr_keras.storage.csv_io import format_class_columns, write_csv
from uatr_keras.storage.overwrite_guard import guard_output, is_replaceable
from uatr_keras.utils.diagnostics import Category, diagnose_items, log_diagnostics

logger = logging.getLogger(__name__)

_LABEL_SUFFIXES = {"raven": raven.SUFFIX, "audacity": audacity.SUFFIX}
_LABEL_WRITERS = {"raven": raven.write_selection_table, "audacity": audacity.write_label_track}


def format_window_header(class_names: Sequence[str], *, include_time: bool) -> list[str]:
    """Return the CSV header for `class_names`, with a `time` column if `include_time` is true."""
    time_columns = ["time"] if include_time else []
    trailing_columns = [*time_columns, "vessel_score", "reason", MARKER_HEADING]
    class_columns = format_class_columns(class_names, [*WINDOW_COLUMNS, *trailing_columns])
    return [*WINDOW_COLUMNS, *class_columns, *trailing_columns]


def iter_window_rows(
    recording: RecordingPredictions, *, include_time: bool
) -> Iterator[list[object]]:
    """Format the windows of a recording as CSV rows.

    Args:
        recording: The predictions and detections.
        include_time: Whether to include the `time` column.

    Yields:
        One row for each window, in the columns of `format_window_header`.
    """
    class_names = recording.windows.class_names
    for start_s, end_s, label, is_unknown, probabilities, vessel_score, reason in zip(
        recording.start_s.round(4).tolist(),
        recording.end_s.round(4).tolist(),
        recording.labels,
        recording.is_unknown,
        recording.probabilities.astype(float).round(6).tolist(),
        recording.vessel_score.round(3).tolist(),
        recording.reasons,
        strict=True,
    ):
        score = 0.0 if is_unknown else probabilities[class_names.index(label)]
        row = [recording.path, start_s, end_s, label, score, *probabilities]
        if include_time:
            row.append(format_iso_time(recording.timestamp.get_clock_time(start_s)))
        yield [*row, vessel_score, reason, format_prediction_marker(label, start_s, end_s)]


def write_window_csv(path: Path, recordings: Sequence[RecordingPredictions]) -> None:
    """Write the windows of one or more `recordings` to the CSV file `path`."""
    include_time = any(recording.timestamp.start for recording in recordings)
    header = format_window_header(recordings[0].class_names, include_time=include_time)
    rows = (
        row
        for recording in recordings
        for row in iter_window_rows(recording, include_time=include_time)
    )
    write_csv(path, itertools.chain([header], rows))


def write_label_file(
    path: Path,
    label_format: str,
    recordings: Sequence[RecordingPredictions],
    transits: Sequence[Transit],
    front_end: FrontEnd,
) -> None:
    """Write `transits` to one label file, on the time axis of the concatenated `recordings`.

    Args:
        path: The file to write.
        label_format: "raven" or "audacity".
        recordings: The recordings that the positions of `transits` index.
        transits: The transits to write, one per row.
        front_end: The model's front end, which sets each row's frequency range.
    """
    _LABEL_WRITERS[label_format](path, _iter_selections(recordings, transits, front_end))


def write_label_directory(
    output_directory: Path,
    label_format: str,
    recordings: Sequence[RecordingPredictions],
    transits: Sequence[Transit],
    front_end: FrontEnd,
    *,
    overwrite: bool,
) -> None:
    """Write one label file per recording into `output_directory`.

    Args:
        output_directory: The root under which the directory tree of the audio is mirrored.
        label_format: "raven" or "audacity".
        recordings: The recordings that the positions of `transits` index.
        transits: The transits to write, each clipped to the recordings that it overlaps.
        front_end: The model's front end, which sets each row's frequency range.
        overwrite: Whether to replace label files that the user created or edited. If false, they
            are skipped with a warning.
    """
    audio_paths = [Path(recording.path) for recording in recordings]
    label_paths = _compute_label_paths(output_directory, audio_paths, _LABEL_SUFFIXES[label_format])
    transits_by_file = split_transits_by_file(transits, recordings)
    skipped_paths = []
    for path, recording, file_transits in zip(
        label_paths, recordings, transits_by_file, strict=True
    ):
        if not overwrite and not is_replaceable(path):
            skipped_paths.append(path)
        elif recording.windows.window_count:
            with guard_output(path, overwrite):
                write_label_file(path, label_format, [recording], file_transits, front_end)
    diagnostics = diagnose_items(
        Category.INFORMATION,
        "Skipped existing label files that are not unmodified outputs of predict",
        skipped_paths,
        remedy="Add --overwrite to replace them.",
    )
    log_diagnostics(logger, diagnostics)


def _iter_selections(
    recordings: Sequence[RecordingPredictions], transits: Sequence[Transit], front_end: FrontEnd
) -> Iterator[Selection]:
    durations_s = (recording.windows.duration_s for recording in recordings)
    offsets_s = [0.0, *itertools.accumulate(durations_s)]
    for transit in transits:
        nyquist_frequencies_hz = [
            recording.windows.sample_rate / 2
            for recording in recordings[transit.start.file : transit.end.file + 1]
            if recording.windows.sample_rate
        ]
        high_hz = min(front_end.top_hz, *nyquist_frequencies_hz)
        start_recording = recordings[transit.start.file]
        clock_times = get_transit_clock_times(transit, recordings)
        yield Selection(
            channel=start_recording.windows.channel,
            begin_s=offsets_s[transit.start.file] + transit.start.seconds,
            peak_s=offsets_s[transit.peak.file] + transit.peak.seconds,
            end_s=offsets_s[transit.end.file] + transit.end.seconds,
            low_hz=front_end.min_hz if front_end.min_hz < high_hz else 0.0,
            high_hz=high_hz,
            path=str(Path(start_recording.path).absolute()) if start_recording.path else "",
            file_offset_s=transit.start.seconds,
            label=transit.label,
            score=transit.score,
            clock_times=[format_iso_time(clock_time) for clock_time in clock_times],
        )


def _compute_label_paths(
    output_directory: Path, audio_paths: Sequence[Path], suffix: str
) -> list[Path]:
    """Mirror the directory tree of `audio_paths` in `output_directory`, with the label `suffix`."""
    audio_directories = [path.absolute().parent for path in audio_paths]
    audio_root = Path(os.path.commonpath(audio_directories))
    # If the audio is inside `output_directory`, each label file is written beside its recording.
    if audio_root.is_relative_to(output_directory.absolute()):
        audio_root = output_directory.absolute()
    destinations = [
        (output_directory / directory.relative_to(audio_root), path)
        for directory, path in zip(audio_directories, audio_paths, strict=True)
    ]
    stem_counts = collections.Counter((directory, path.stem) for directory, path in destinations)
    label_paths = []
    for directory, path in destinations:
        # Equal stems would collide, so x.wav beside x.flac gets x.wav.txt.
        base_name = path.stem if stem_counts[directory, path.stem] == 1 else path.name
        label_paths.append(directory / f"{base_name}{suffix}")
    return label_paths
