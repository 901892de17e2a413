"""Conversion of position reports to passages: moving vessels' distances from the hydrophone."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from uatr_keras.ais.position_reports import MIN_MOVING_KNOTS, AisLog
from uatr_keras.utils.units import KNOT_M_PER_S

TRACK_STEP_S = 10

# A track is split where the report interval or the implied speed exceeds these limits.
_MAX_REPORT_GAP_S = 1200
_MAX_SPEED_KNOTS = 60
_POSITION_TOLERANCE_M = 300
# A reported speed that is this far below the speed derived from the positions is invalid.
_SPEED_TOLERANCE_KNOTS = 5
# Speed is derived over 4 minutes, in which the position noise of a moored vessel averages out.
_SPEED_HALF_WINDOW_S = 120
_MIN_TRACK_REPORT_COUNT = 3

_MIN_APPROACH_PROMINENCE_M = 500
_PADDING_DISTANCE_M = 1e9

# A vessel whose reports are interrupted for up to this long may have passed during the gap.
_MAX_TRACK_GAP_S = 3600
# A track that ends beyond this fraction of the radius left the area, and was not interrupted.
_INNER_RADIUS_FRACTION = 0.9

# An interval without any report that exceeds this duration is a receiver outage.
_MAX_RECEPTION_GAP_MINUTES = 10
_RECEPTION_RANGES_M = (15e3, 30e3, 60e3, 120e3)
_MIN_RECEPTION_FRACTION = 0.8


@dataclass(frozen=True)
class Passage:
    """One vessel under way near the hydrophone, sampled every `TRACK_STEP_S`.

    Attributes:
        mmsi: The vessel's AIS identifier.
        start_s: Unix time of the first step.
        distances_m: Distance from the hydrophone, with shape `(steps,)`.
        speeds_knots: Speed over ground, with shape `(steps,)`.
        is_track: Whether the track has at least three reports. An isolated report may be an error,
            so it prevents other labels but never produces one.
    """

    mmsi: int
    start_s: float
    distances_m: np.ndarray
    speeds_knots: np.ndarray
    is_track: bool

    @property
    def times_s(self) -> np.ndarray:
        """The Unix time of each step."""
        return self.start_s + TRACK_STEP_S * np.arange(len(self.distances_m))

    @property
    def end_s(self) -> float:
        """The Unix time of the last step."""
        return self.start_s + TRACK_STEP_S * (len(self.distances_m) - 1)

    def find_closest_approaches(self, max_distance_m: float) -> list[int]:
        """Find the prominent local minima of the distance. A vessel that reverses can have several.

        Args:
            max_distance_m: Minima at a greater distance are ignored.

        Returns:
            Step indices in ascending order. The list is empty unless `is_track`.
        """
        from scipy.signal import find_peaks

        if not self.is_track:
            return []
        # The padding allows a minimum at either end.
        padded_distances_m = np.pad(self.distances_m, 1, constant_values=_PADDING_DISTANCE_M)
        peak_indices, _ = find_peaks(
            -padded_distances_m, height=-max_distance_m, prominence=_MIN_APPROACH_PROMINENCE_M
        )
        return (peak_indices - 1).tolist()


def extract_passages(ais_log: AisLog, radius_m: float) -> list[Passage]:
    """Return the passages in `ais_log` within `radius_m` of the hydrophone, by start time."""
    reports = ais_log.reports[np.lexsort((ais_log.reports["time"], ais_log.reports["mmsi"]))]
    if not len(reports):
        return []
    passages = [
        passage
        for vessel_reports in _split_at_breaks(reports, np.diff(reports["mmsi"]) != 0)
        for track in _split_into_tracks(vessel_reports)
        for passage in _iter_track_passages(track, radius_m)
    ]
    return sorted(passages, key=lambda passage: passage.start_s)


def _split_at_breaks(values: np.ndarray, is_break: np.ndarray) -> list[np.ndarray]:
    """Split `values` between the indices `i` and `i + 1` wherever `is_break[i]` is true."""
    return np.split(values, 1 + np.flatnonzero(is_break))


def _compute_separations_m(left_reports: np.ndarray, right_reports: np.ndarray) -> np.ndarray:
    return np.hypot(left_reports["x"] - right_reports["x"], left_reports["y"] - right_reports["y"])


def _split_into_tracks(reports: np.ndarray) -> list[np.ndarray]:
    """Split one vessel's `reports` into continuous tracks, removing single-position outliers."""
    reports = reports[np.diff(reports["time"], prepend=0) > 0]
    steps_m = _compute_separations_m(reports[1:], reports[:-1])
    min_adjacent_steps_m = np.minimum(steps_m[:-1], steps_m[1:])
    neighbor_separations_m = _compute_separations_m(reports[2:], reports[:-2])
    is_far_from_neighbors = min_adjacent_steps_m > _POSITION_TOLERANCE_M
    is_outlier = is_far_from_neighbors & (neighbor_separations_m < min_adjacent_steps_m / 2)
    reports = np.delete(reports, 1 + np.flatnonzero(is_outlier))

    gaps_s = np.diff(reports["time"])
    steps_m = _compute_separations_m(reports[1:], reports[:-1])
    max_steps_m = _POSITION_TOLERANCE_M + gaps_s * _MAX_SPEED_KNOTS * KNOT_M_PER_S
    return _split_at_breaks(reports, (gaps_s > _MAX_REPORT_GAP_S) | (steps_m > max_steps_m))


def _iter_track_passages(track: np.ndarray, radius_m: float) -> Iterator[Passage]:
    """Yield a passage for each interval in which `track` is moving and within `radius_m`."""
    is_stationary = (track["speed"] < MIN_MOVING_KNOTS).all()
    if is_stationary and _compute_separations_m(track, track[:1]).max() < _POSITION_TOLERANCE_M:
        return
    first_step = track["time"][0] // TRACK_STEP_S
    last_step = track["time"][-1] // TRACK_STEP_S
    times_s = TRACK_STEP_S * np.arange(first_step, last_step + 1)
    distances_m = np.hypot(*_interpolate_positions_m(track, times_s))

    reported_knots = np.interp(times_s, track["time"], track["speed"])
    derived_knots = _derive_speeds_knots(track, times_s)
    is_underreported = derived_knots > reported_knots + _SPEED_TOLERANCE_KNOTS
    speeds_knots = np.where(
        np.isnan(reported_knots) | is_underreported, derived_knots, reported_knots
    )

    is_track = len(track) >= _MIN_TRACK_REPORT_COUNT
    is_moving = speeds_knots >= MIN_MOVING_KNOTS
    if is_track:
        is_moving &= derived_knots >= MIN_MOVING_KNOTS / 2
    step_indices = np.flatnonzero(is_moving & (distances_m <= radius_m))
    if not len(step_indices):
        return
    mmsi = int(track["mmsi"][0])
    for indices in _split_at_breaks(step_indices, np.diff(step_indices) > 1):
        start_s = times_s[indices[0]]
        yield Passage(mmsi, start_s, distances_m[indices], speeds_knots[indices], is_track)


def _interpolate_positions_m(track: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """Return the east and north coordinates of `track` at `times_s`, with shape `(2, times)`."""
    return np.array([np.interp(times_s, track["time"], track[axis]) for axis in ("x", "y")])


def _derive_speeds_knots(track: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """Return the speed made good in a window around each of `times_s`, from the positions."""
    starts_s = times_s - _SPEED_HALF_WINDOW_S
    ends_s = times_s + _SPEED_HALF_WINDOW_S
    start_positions_m = _interpolate_positions_m(track, starts_s)
    end_positions_m = _interpolate_positions_m(track, ends_s)
    displacements_m = np.hypot(*(end_positions_m - start_positions_m))
    durations_s = np.minimum(ends_s, track["time"][-1]) - np.maximum(starts_s, track["time"][0])
    return displacements_m / np.maximum(durations_s, _SPEED_HALF_WINDOW_S) / KNOT_M_PER_S


def find_track_gaps(passages: Sequence[Passage], radius_m: float) -> list[tuple[float, float]]:
    """Find the intervals in which the reports of a nearby moving vessel were interrupted.

    Args:
        passages: Result of `extract_passages`.
        radius_m: The radius that was passed to `extract_passages`.

    Returns:
        The start and end of each gap, in Unix time.
    """
    tracked_passages = sorted(
        (passage for passage in passages if passage.is_track),
        key=lambda passage: (passage.mmsi, passage.start_s),
    )
    min_gap_s = _MAX_REPORT_GAP_S - 2 * TRACK_STEP_S
    inner_radius_m = _INNER_RADIUS_FRACTION * radius_m
    return [
        (previous_passage.end_s, current_passage.start_s)
        for previous_passage, current_passage in itertools.pairwise(tracked_passages)
        if previous_passage.mmsi == current_passage.mmsi
        and min_gap_s < current_passage.start_s - previous_passage.end_s <= _MAX_TRACK_GAP_S
        and min(previous_passage.distances_m[-1], current_passage.distances_m[0]) < inner_radius_m
        and min(previous_passage.speeds_knots[-1], current_passage.speeds_knots[0])
        > _SPEED_TOLERANCE_KNOTS
    ]


def find_reception_intervals(ais_log: AisLog) -> np.ndarray:
    """Find the intervals in which the receiver that covers the hydrophone was operating.

    A national log continues during an outage of one receiver. Therefore only the reports within the
    shortest range that has reception most of the time are considered.

    Args:
        ais_log: Provides the distance of the nearest report in each minute.

    Returns:
        Sorted, disjoint intervals in Unix time, with shape `(intervals, 2)`.
    """
    unrestricted_intervals = _find_intervals_within_range(ais_log, np.inf)
    min_coverage_s = _MIN_RECEPTION_FRACTION * np.diff(unrestricted_intervals).sum()
    for range_m in _RECEPTION_RANGES_M:
        intervals = _find_intervals_within_range(ais_log, range_m)
        if np.diff(intervals).sum() >= min_coverage_s:
            return intervals
    return unrestricted_intervals


def _find_intervals_within_range(ais_log: AisLog, range_m: float) -> np.ndarray:
    """Return the intervals in which `ais_log` has reports within `range_m`, without an outage."""
    distances_by_minute = ais_log.nearest_distance_by_minute
    minutes = np.sort(
        [minute for minute, distance_m in distances_by_minute.items() if distance_m <= range_m]
    )
    groups = _split_at_breaks(minutes, np.diff(minutes) > _MAX_RECEPTION_GAP_MINUTES)
    bounds_minutes = [(group[0], group[-1] + 1) for group in groups if len(group)]
    return 60.0 * np.reshape(bounds_minutes, (-1, 2))
