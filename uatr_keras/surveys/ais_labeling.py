"""Training labels from AIS: intervals with exactly one nearby vessel, or with none."""

from collections.abc import Iterator, Sequence

import numpy as np

from uatr_keras.ais.tracks import TRACK_STEP_S, Passage
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.surveys.transits import AIS_MATCHED, BACKGROUND_LABEL, TrainingLabel, Transit
from uatr_keras.surveys.vessel_traffic import VesselTraffic
from uatr_keras.utils.intervals import (
    Intervals,
    intersect_intervals,
    merge_intervals,
    select_overlapping_intervals,
    subtract_intervals,
)

_MIN_LABEL_DURATION_S = 10
# Next to an AIS outage, a vessel may be present that the log does not contain.
_OUTAGE_MARGIN_S = 120
# A vessel may be audible before and after its transit, or a window in which it was detected.
_TRANSIT_MARGIN_S = 120
_WINDOW_MARGIN_S = 10
# A track that starts or ends well inside a radius was interrupted, so its vessel may have been
# inside for this much longer.
_LOST_TRACK_MARGIN_S = 600
_LOST_TRACK_RADIUS_M_PER_KM = 900
# Length of the prefix of a file identifier that distinguishes the background of different sites.
_SITE_ID_LENGTH = 6


def generate_ais_labels(
    recorder_index: int,
    recorder: Recorder,
    transits: Sequence[Transit],
    vessel_window_intervals: Intervals,
    traffic: VesselTraffic,
    settings: SurveySettings,
) -> tuple[TrainingLabel, ...]:
    """Generate the vessel and background labels of one recorder.

    Args:
        recorder_index: The value for `TrainingLabel.recorder_index`.
        recorder: A recorder whose clock is aligned with AIS time.
        transits: The transits of `recorder`, as returned by `match_transits`.
        vessel_window_intervals: Times of the windows in which the detector found a vessel, on the
            recorder's time axis, shape `(intervals, 2)`. They may overlap, and need no margin.
        traffic: The result of `VesselTraffic.to_recorder_time` for `recorder`.
        settings: Provides the three distances and `background_minutes`.

    Returns:
        The vessel labels in the order of the passages, then the background labels by time.
    """
    reliable_intervals = merge_intervals(
        np.add(traffic.reception_intervals, [_OUTAGE_MARGIN_S, -_OUTAGE_MARGIN_S])
    )
    usable_intervals = intersect_intervals(recorder.recorded_interval_array, reliable_intervals)
    unmatched_intervals = merge_intervals(
        (transit.start, transit.end) for transit in transits if transit.ais != AIS_MATCHED
    )
    occupied_intervals = _find_occupied_intervals(
        transits, vessel_window_intervals, traffic.passages, settings.empty_km
    )
    vessel_labels = _iter_vessel_labels(
        recorder_index,
        recorder,
        subtract_intervals(usable_intervals, unmatched_intervals),
        traffic,
        settings,
    )
    background_labels = _iter_background_labels(
        recorder_index,
        recorder,
        subtract_intervals(usable_intervals, occupied_intervals),
        max_hourly_s=60 * settings.background_minutes,
    )
    return (*vessel_labels, *background_labels)


def _iter_vessel_labels(
    recorder_index: int,
    recorder: Recorder,
    usable_intervals: Intervals,
    traffic: VesselTraffic,
    settings: SurveySettings,
) -> Iterator[TrainingLabel]:
    """Yield labels for the `usable_intervals` with a vessel in `near_km` and no other nearby."""
    passages = traffic.passages
    exclusion_intervals = [
        _find_intervals_in_radius(passage, settings.alone_km) for passage in passages
    ]
    padded_starts = np.array([passage.start_s for passage in passages]) - _LOST_TRACK_MARGIN_S
    padded_ends = np.array([passage.end_s for passage in passages]) + _LOST_TRACK_MARGIN_S
    for passage in passages:
        class_name = traffic.get_vessel_class(passage.mmsi)
        is_in_range = passage.distances_m.min() <= 1000 * settings.near_km
        if not (class_name and passage.is_track and is_in_range):
            continue
        is_concurrent = (padded_starts < passage.end_s) & (padded_ends > passage.start_s)
        interference_intervals = merge_intervals(
            interval
            for index in np.flatnonzero(is_concurrent)
            if passages[index].mmsi != passage.mmsi
            for interval in exclusion_intervals[index]
        )
        in_range_intervals = intersect_intervals(
            _find_intervals_in_radius(passage, settings.near_km, lost_track_margin_s=0),
            select_overlapping_intervals(usable_intervals, passage.start_s, passage.end_s),
        )
        recording_name = f"{passage.mmsi} at {_format_hour(recorder, passage.start_s)}"
        for start, end in subtract_intervals(in_range_intervals, interference_intervals).tolist():
            if end - start >= _MIN_LABEL_DURATION_S:
                yield TrainingLabel(
                    recorder_index, start, end, class_name, recording_name, passage.mmsi
                )


def _find_occupied_intervals(
    transits: Sequence[Transit],
    vessel_window_intervals: Intervals,
    passages: Sequence[Passage],
    radius_km: float,
) -> Intervals:
    """Return the times with an AIS vessel within `radius_km`, or with a detected vessel."""
    passage_intervals = [
        interval
        for passage in passages
        for interval in _find_intervals_in_radius(passage, radius_km)
    ]
    transit_intervals = [
        (transit.start - _TRANSIT_MARGIN_S, transit.end + _TRANSIT_MARGIN_S) for transit in transits
    ]
    window_intervals = np.add(vessel_window_intervals, [-_WINDOW_MARGIN_S, _WINDOW_MARGIN_S])
    return merge_intervals([*passage_intervals, *transit_intervals, *window_intervals])


def _iter_background_labels(
    recorder_index: int, recorder: Recorder, background_intervals: Intervals, max_hourly_s: float
) -> Iterator[TrainingLabel]:
    """Yield labels for the first `max_hourly_s` of `background_intervals` in each hour."""
    site_id = recorder.files[0].file_id[:_SITE_ID_LENGTH]
    labeled_s_by_hour: dict[float, float] = {}
    for interval_start, interval_end in background_intervals.tolist():
        for hour_start in 3600.0 * np.arange(interval_start // 3600, interval_end // 3600 + 1):
            labeled_s = labeled_s_by_hour.get(hour_start, 0)
            start = float(max(interval_start, hour_start))
            end = float(min(interval_end, hour_start + 3600, start + (max_hourly_s - labeled_s)))
            if end - start >= _MIN_LABEL_DURATION_S:
                labeled_s_by_hour[hour_start] = labeled_s + end - start
                recording_name = (
                    f"{BACKGROUND_LABEL} {site_id} at {_format_hour(recorder, hour_start)}"
                )
                yield TrainingLabel(recorder_index, start, end, BACKGROUND_LABEL, recording_name)


def _find_intervals_in_radius(
    passage: Passage, radius_km: float, lost_track_margin_s: float = _LOST_TRACK_MARGIN_S
) -> Intervals:
    """Return the times at which the vessel of `passage` is within `radius_km`.

    The intervals extend `lost_track_margin_s` beyond an end of the track that is well inside the
    radius.
    """
    times = passage.times_s
    step_intervals = np.column_stack([times - TRACK_STEP_S / 2, times + TRACK_STEP_S / 2])
    lost_track_radius_m = _LOST_TRACK_RADIUS_M_PER_KM * radius_km
    if passage.distances_m[0] < lost_track_radius_m:
        step_intervals[0, 0] -= lost_track_margin_s
    if passage.distances_m[-1] < lost_track_radius_m:
        step_intervals[-1, 1] += lost_track_margin_s
    return merge_intervals(step_intervals[passage.distances_m <= 1000 * radius_km])


def _format_hour(recorder: Recorder, time: float) -> str:
    """Format the hour that contains `time`, as in "2024-05-01T06"."""
    return recorder.iso(time).partition(":")[0]
