"""Writer of a survey's transits as a Raven selection table."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from uatr_keras.annotations.raven import write_selection_table
from uatr_keras.annotations.schema import Selection
from uatr_keras.storage.overwrite_guard import back_up_if_modified
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.transits import SOURCE_MODEL, Transit

_LOW_HZ = 10.0
_MAX_HIGH_HZ = 7000.0
# Subtracted from a transit's end, so that an end on a file boundary stays in the earlier file.
_END_MARGIN_S = 1e-3


def write_raven_table(
    path: Path, recorders: Sequence[Recorder], transits: Sequence[Transit], channel: int
) -> None:
    """Write one selection for each transit.

    Times are offsets into the concatenation of all files, as when Raven opens a file sequence.

    Args:
        path: The output file.
        recorders: All recorders of the survey.
        transits: The transits to write.
        channel: One-based index of the surveyed channel.
    """
    with back_up_if_modified(path):
        write_selection_table(path, _iter_selections(recorders, transits, channel))


def _iter_selections(
    recorders: Sequence[Recorder], transits: Sequence[Transit], channel: int
) -> Iterator[Selection]:
    boundaries_by_recorder = _compute_file_boundaries(recorders)
    for transit in transits:
        recorder = recorders[transit.recorder]
        begin_s, peak_s, end_s = (
            _convert_to_sequence_offset(recorder, boundaries_by_recorder[transit.recorder], time)
            for time in (transit.start, transit.peak, transit.end - _END_MARGIN_S)
        )
        file_index, file_offset_s = recorder.locate_time(transit.start)
        file = recorder.files[file_index]
        yield Selection(
            channel=channel,
            begin_s=begin_s,
            peak_s=peak_s,
            end_s=end_s,
            low_hz=_LOW_HZ,
            high_hz=min(file.sample_rate / 2, _MAX_HIGH_HZ),
            path=file.path,
            file_offset_s=file_offset_s,
            label=transit.label,
            score=(transit.score or 0.0) if transit.label_source == SOURCE_MODEL else 1.0,
            clock_times=[recorder.iso(time) for time in (transit.start, transit.peak, transit.end)],
            is_unreviewed_prediction=not transit.is_decided,
        )


def _compute_file_boundaries(recorders: Sequence[Recorder]) -> list[np.ndarray]:
    """Return each recorder's file boundaries in the sequence, in seconds, shape `(files + 1,)`."""
    boundaries_by_recorder = []
    recorder_offset_s = 0.0
    for recorder in recorders:
        file_durations_s = np.bincount(
            [burst.file_index for burst in recorder.bursts],
            weights=[burst.duration_s for burst in recorder.bursts],
        )
        boundaries_by_recorder.append(recorder_offset_s + np.r_[0, np.cumsum(file_durations_s)])
        recorder_offset_s += file_durations_s.sum()
    return boundaries_by_recorder


def _convert_to_sequence_offset(recorder: Recorder, boundaries_s: np.ndarray, time: float) -> float:
    """Convert `time` to seconds into the sequence, at most the end of the file that holds it."""
    file_index, offset_s = recorder.locate_time(time)
    return round(min(boundaries_s[file_index] + offset_s, boundaries_s[file_index + 1]), 2)
