"""Aggregation of one recorder's files on a common time axis: coverage, levels and transits."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path

import msgspec
import numpy as np

from uatr_keras.acoustics.sensitivity import Sensitivity
from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.inference import results as inference_results
from uatr_keras.inference.results import FilePosition, RecordingPredictions, WindowPredictions
from uatr_keras.inference.transits import find_transits
from uatr_keras.surveys.level_aggregation import aggregate_levels
from uatr_keras.surveys.measurement_store import MeasurementEntry, MeasurementStore
from uatr_keras.surveys.recorder import (
    CLOCK_LOCAL,
    CLOCK_NONE,
    CLOCK_UTC,
    FileInterval,
    Recorder,
    RecorderFile,
)
from uatr_keras.surveys.results import LevelSeries
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.surveys.transits import Transit
from uatr_keras.utils.intervals import merge_intervals, subtract_intervals


@dataclass(frozen=True, eq=False)
class RecorderSummary:
    """The aggregated results of one recorder.

    Attributes:
        recorder: The recorder's files and recorded intervals.
        recordings: The predictions and detections for each of `recorder.files`.
        start_times: The start of each file on the recorder's time axis.
        transits: The recorder's transits in chronological order.
        embeddings: One feature vector per transit: the model's embedding at the peak, or without a
            model the spectral shape.
        level_series: The recorder's sound levels for each minute.
    """

    recorder: Recorder
    recordings: tuple[RecordingPredictions, ...]
    start_times: tuple[float, ...]
    transits: tuple[Transit, ...]
    embeddings: tuple[np.ndarray, ...]
    level_series: LevelSeries


def summarize_recorder(
    recorder_index: int,
    entries: Sequence[MeasurementEntry],
    recordings: Sequence[RecordingPredictions],
    measurements: MeasurementStore,
    settings: SurveySettings,
    sensitivity: Sensitivity | None,
) -> RecorderSummary:
    """Aggregate the measurements and detections of one recorder.

    Args:
        recorder_index: The value for `Transit.recorder`.
        entries: The entries of the recorder's files, in chronological order.
        recordings: The predictions and detections for each of `entries`.
        measurements: The store that contains `entries`.
        settings: Provides `utc_offset`, `smooth_s` and `model`.
        sensitivity: The calibration, or None for levels relative to full scale.

    Returns:
        The recorder with its transits and levels, before AIS is applied.
    """
    start_times = [
        _compute_start_time(recording.timestamp, settings.utc_offset) for recording in recordings
    ]
    levels = aggregate_levels(map(measurements.read_levels, entries), start_times, sensitivity)

    def compute_recorder_time(position: FilePosition, is_end: bool = False) -> float:
        timestamp = recordings[position.file].timestamp
        elapsed_s = float(timestamp.compute_elapsed_s(position.seconds, is_end=is_end))
        return round(start_times[position.file] + elapsed_s, 3)

    has_model = settings.model is not None
    transits = []
    embeddings = []
    for detected_transit in find_transits(recordings, settings.smooth_s):
        peak_position = detected_transit.peak
        peak_recording = recordings[peak_position.file]
        start = compute_recorder_time(detected_transit.start)
        peak = compute_recorder_time(peak_position)
        end = compute_recorder_time(detected_transit.end, is_end=True)
        probabilities = _get_probabilities_by_class(detected_transit, peak_recording.windows)
        transits.append(
            Transit(
                recorder=recorder_index,
                start=start,
                peak=peak,
                end=end,
                vessel_score=_get_vessel_score(peak_recording, peak_position.seconds),
                level_db=levels.compute_excess_level_db(start, peak, end),
                model_class=detected_transit.label if has_model else "",
                probabilities=probabilities if has_model else {},
            )
        )
        if has_model:
            minute_embeddings = measurements.read_minute_embeddings(entries[peak_position.file])
            minute_index = min(int(peak_position.seconds // 60), len(minute_embeddings) - 1)
            embeddings.append(minute_embeddings[minute_index].copy())
        else:
            embeddings.append(levels.compute_spectral_shape(peak))
    return RecorderSummary(
        recorder=_create_recorder(entries, recordings, start_times, settings.utc_offset),
        recordings=tuple(recordings),
        start_times=tuple(start_times),
        transits=tuple(transits),
        embeddings=tuple(embeddings),
        level_series=levels.level_series,
    )


def shorten_recorder_names(summaries: Sequence[RecorderSummary]) -> tuple[RecorderSummary, ...]:
    """Return copies of `summaries` whose recorder names omit their common parent directory."""
    parent_directories = [Path(summary.recorder.name).parent for summary in summaries]
    common_directory = Path(os.path.commonpath(parent_directories))
    renamed_summaries = []
    for summary in summaries:
        name = Path(summary.recorder.name).relative_to(common_directory).as_posix()
        # A name that consists only of timestamp placeholders would identify nothing.
        if not name.strip("*Z/"):
            name = f"{common_directory.name}/{name}"
        recorder = msgspec.structs.replace(summary.recorder, name=name)
        renamed_summaries.append(dataclasses.replace(summary, recorder=recorder))
    return tuple(renamed_summaries)


def _compute_start_time(timestamp: FileTimestamp, utc_offset_h: float | None) -> float:
    """Return the Unix time of `timestamp`, or 0 if unknown. `utc_offset_h` overrides its zone."""
    if timestamp.start is None:
        return 0.0
    if utc_offset_h is None and timestamp.start.tzinfo:
        return timestamp.start.timestamp()
    return timestamp.start.replace(tzinfo=UTC).timestamp() - 3600 * (utc_offset_h or 0)


def _get_vessel_score(recording: RecordingPredictions, offset_s: float) -> float:
    """Return the vessel score of the last window that starts before `offset_s`."""
    window_index = max(int(np.searchsorted(recording.start_s, offset_s)) - 1, 0)
    return round(float(recording.vessel_score[window_index]), 3)


def _get_probabilities_by_class(
    transit: inference_results.Transit, windows: WindowPredictions
) -> dict[str, float]:
    probabilities = dict(zip(windows.class_names, transit.probabilities, strict=True))
    # A transit's probabilities exclude the background class, which receives the remainder.
    if windows.background_class:
        probabilities[windows.background_class] = max(1 - sum(transit.probabilities), 0)
    return {name: round(probability, 4) for name, probability in probabilities.items()}


def _create_recorder(
    entries: Sequence[MeasurementEntry],
    recordings: Sequence[RecordingPredictions],
    start_times: Sequence[float],
    utc_offset_h: float | None,
) -> Recorder:
    bursts = []
    recorded_intervals: list[list[float]] = []
    for file_index, (recording, start_time) in enumerate(zip(recordings, start_times, strict=True)):
        windows = recording.windows
        window_intervals_s = np.column_stack([windows.start_s, windows.end_s])
        silent_intervals_s = merge_intervals(window_intervals_s[windows.is_silent])
        for offset_s, end_offset_s, elapsed_s in _list_bursts(recording):
            bursts.append(
                FileInterval(file_index, offset_s, start_time + elapsed_s, end_offset_s - offset_s)
            )
            signal_intervals_s = np.array([[offset_s, end_offset_s]])
            if len(silent_intervals_s):
                signal_intervals_s = subtract_intervals(signal_intervals_s, silent_intervals_s)
            recorded_intervals += (signal_intervals_s + start_time + elapsed_s - offset_s).tolist()
    timestamp = recordings[0].timestamp
    return Recorder(
        name=timestamp.recorder,
        clock=_get_clock_type(timestamp, utc_offset_h),
        files=tuple(
            RecorderFile(entry.file_id, entry.path, int(entry.predictions.sample_rate))
            for entry in entries
        ),
        bursts=tuple(sorted(bursts, key=lambda burst: burst.start)),
        recorded_intervals=tuple(map(tuple, merge_intervals(recorded_intervals).tolist())),
    )


def _list_bursts(recording: RecordingPredictions) -> list[tuple[float, float, float]]:
    """Return each burst's start and end in the file, and its clock time after the file's start."""
    duration_s = recording.windows.duration_s
    burst_starts = [(0.0, 0.0)]
    burst_starts += [
        (offset_s, elapsed_s)
        for offset_s, elapsed_s in recording.timestamp.burst_offsets_s
        if offset_s < duration_s
    ]
    end_offsets_s = [*(offset_s for offset_s, _ in burst_starts[1:]), duration_s]
    return [
        (offset_s, end_offset_s, elapsed_s)
        for (offset_s, elapsed_s), end_offset_s in zip(burst_starts, end_offsets_s, strict=True)
    ]


def _get_clock_type(timestamp: FileTimestamp, utc_offset_h: float | None) -> str:
    if timestamp.start is None:
        return CLOCK_NONE
    return CLOCK_UTC if timestamp.start.tzinfo or utc_offset_h is not None else CLOCK_LOCAL
