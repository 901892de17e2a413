"""Recorded time and time with vessels present, in total, per hour and per minute."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.transits import Transit
from uatr_keras.utils.intervals import (
    Intervals,
    compute_cumulative_coverage,
    intersect_intervals,
    merge_intervals,
)

_HOUR_S = 3600
# The hours of a longer recording gap are omitted.
_MAX_GAP_S = 31 * 24 * _HOUR_S


@dataclass(frozen=True, kw_only=True)
class HourlyPresence:
    """One recorder's presence in each hour. All arrays have shape `(hours,)`.

    Attributes:
        hour_starts: Start of each hour on the recorder's time axis.
        recorded_s: Recorded time, excluding digital silence.
        vessel_s: Recorded time with at least one transit.
        vessel_s_by_class: For each class name, recorded time with a transit of that class.
    """

    hour_starts: np.ndarray
    recorded_s: np.ndarray
    vessel_s: np.ndarray
    vessel_s_by_class: dict[str, np.ndarray]


def group_transits_by_recorder(
    recorders: Sequence[Recorder], transits: Iterable[Transit]
) -> list[tuple[Recorder, list[Transit]]]:
    """Pair each of `recorders` with its `transits`, preserving the order of both."""
    groups: list[list[Transit]] = [[] for _ in recorders]
    for transit in transits:
        groups[transit.recorder].append(transit)
    return list(zip(recorders, groups, strict=True))


def compute_total_recorded_s(recorders: Iterable[Recorder]) -> float:
    """Sum the recorded time of `recorders`, excluding digital silence."""
    return sum(end - start for recorder in recorders for start, end in recorder.recorded_intervals)


def compute_total_vessel_s(recorders: Sequence[Recorder], transits: Iterable[Transit]) -> float:
    """Sum the recorded time of `recorders` that at least one of `transits` covers."""
    return sum(
        np.diff(_compute_vessel_intervals(recorder, recorder_transits)).sum()
        for recorder, recorder_transits in group_transits_by_recorder(recorders, transits)
        if recorder_transits
    )


def compute_hourly_presence(
    recorder: Recorder, transits: Sequence[Transit], class_names: Iterable[str]
) -> HourlyPresence:
    """Compute the recorded time and the time with vessels in each hour.

    Args:
        recorder: Defines the hours: from its first burst to its last, except in gaps of more
            than 31 days.
        transits: The transits of `recorder`.
        class_names: The values of `Transit.label` to include in `vessel_s_by_class`.

    Returns:
        The durations in seconds, as arrays of shape `(hours,)`.
    """
    hour_starts = _compute_hour_starts(recorder)

    def compute_vessel_s(selected_transits: Iterable[Transit]) -> np.ndarray:
        vessel_intervals = _compute_vessel_intervals(recorder, selected_transits)
        return _compute_covered_s(vessel_intervals, hour_starts, _HOUR_S)

    return HourlyPresence(
        hour_starts=hour_starts,
        recorded_s=_compute_covered_s(recorder.recorded_interval_array, hour_starts, _HOUR_S),
        vessel_s=compute_vessel_s(transits),
        vessel_s_by_class={
            class_name: compute_vessel_s(
                transit for transit in transits if transit.label == class_name
            )
            for class_name in class_names
        },
    )


def compute_minute_vessel_mask(
    recorder: Recorder, transits: Iterable[Transit], minute_starts: np.ndarray
) -> np.ndarray:
    """Find the minutes in which a vessel was present.

    Args:
        recorder: Provides the recorded intervals.
        transits: The transits detected in the audio of `recorder`.
        minute_starts: Start of each minute on the recorder's time axis, shape `(minutes,)`.

    Returns:
        Whether a transit overlaps the recorded time of each minute, shape `(minutes,)`.
    """
    return _compute_covered_s(_compute_vessel_intervals(recorder, transits), minute_starts, 60) > 0


def _compute_vessel_intervals(recorder: Recorder, transits: Iterable[Transit]) -> Intervals:
    """Intersect the union of `transits` with the recorded time of `recorder`."""
    transit_intervals = merge_intervals((transit.start, transit.end) for transit in transits)
    return intersect_intervals(transit_intervals, recorder.recorded_interval_array)


def _compute_hour_starts(recorder: Recorder) -> np.ndarray:
    """Return the start of each hour that the bursts of `recorder` span, except in long gaps."""
    periods = merge_intervals([(burst.start, burst.end) for burst in recorder.bursts], _MAX_GAP_S)
    hour_indices = [np.arange(start // _HOUR_S, -(-end // _HOUR_S)) for start, end in periods]
    return _HOUR_S * np.concatenate(hour_indices) if hour_indices else np.empty(0)


def _compute_covered_s(intervals: Intervals, bin_starts: np.ndarray, bin_s: float) -> np.ndarray:
    """Return the time that `intervals` cover in each bin of `bin_s` seconds from `bin_starts`."""
    covered_at_end_s = compute_cumulative_coverage(intervals, bin_starts + bin_s)
    return covered_at_end_s - compute_cumulative_coverage(intervals, bin_starts)
