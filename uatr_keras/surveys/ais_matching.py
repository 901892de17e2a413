"""Matching of detected transits with the closest approaches of AIS vessels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from uatr_keras.ais.tracks import TRACK_STEP_S, Passage
from uatr_keras.surveys.clock_alignment import ClockAlignment, align_clock
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.surveys.transits import AIS_MATCHED, AIS_NO_DATA, AIS_NO_VESSEL, Transit
from uatr_keras.surveys.vessel_traffic import VesselTraffic
from uatr_keras.utils.intervals import compute_cumulative_coverage, contains_times

# Maximum time from a closest approach to a transit's bounds, and to its peak.
_BOUNDS_TOLERANCE_S = 90
_PEAK_TOLERANCE_S = 180
# Maximum ratio of a vessel's distance at a transit's peak to its closest distance.
_MAX_DISTANCE_RATIO = 1.5
# Added to the cost of secondary candidates, so that every primary candidate takes precedence.
_SECONDARY_PENALTY_M = 1e6


@dataclass(frozen=True)
class _Candidate:
    """A possible match of one transit with one closest approach.

    Attributes:
        cost_m: The closest distance plus any penalty. A transit's lowest cost is selected.
        transit_index: Index into the recorder's transits.
        passage: The vessel's passage.
        approach_step: Index of the closest approach in `passage.distances_m`.
    """

    cost_m: float
    transit_index: int
    passage: Passage
    approach_step: int


def align_recorder_clock(
    recorder: Recorder, transits: Sequence[Transit], traffic: VesselTraffic
) -> ClockAlignment:
    """Compare a recorder's transit peaks with the closest approaches in AIS.

    Args:
        recorder: Provides the recorded intervals.
        transits: The transits detected in the audio of `recorder`.
        traffic: The passages, with times in UTC.

    Returns:
        The result of `align_clock`.
    """
    peak_times = np.sort([transit.peak for transit in transits])
    return align_clock(peak_times, traffic.approach_times, recorder.recorded_interval_array)


def match_transits(
    recorder: Recorder,
    transits: Sequence[Transit],
    traffic: VesselTraffic,
    settings: SurveySettings,
) -> tuple[Transit, ...]:
    """Match each transit with the nearest vessel whose closest approach coincides with it.

    Args:
        recorder: The recorder that detected `transits`.
        transits: The transits detected in the audio of `recorder`.
        traffic: The result of `VesselTraffic.to_recorder_time` for `recorder`.
        settings: Provides `alone_km`, the maximum distance of a matched vessel.

    Returns:
        Copies of `transits`, in the same order, with `ais` and the matched vessel's fields.
    """
    candidates = _iter_candidates(recorder, transits, traffic, 1000 * settings.alone_km)
    # In order of descending cost, so that each transit's lowest-cost candidate is stored last.
    best_candidates = {
        candidate.transit_index: candidate
        for candidate in sorted(candidates, key=lambda candidate: -candidate.cost_m)
    }
    peak_times = np.array([transit.peak for transit in transits])
    has_reception = contains_times(traffic.reception_intervals, peak_times)
    updated_transits = []
    for index, transit in enumerate(transits):
        if index in best_candidates:
            updated_transits.append(_apply_match(transit, best_candidates[index], traffic))
        else:
            status = AIS_NO_VESSEL if has_reception[index] else AIS_NO_DATA
            updated_transits.append(replace(transit, ais=status))
    return tuple(updated_transits)


def _iter_candidates(
    recorder: Recorder, transits: Sequence[Transit], traffic: VesselTraffic, max_distance_m: float
) -> Iterator[_Candidate]:
    """Yield at most one primary candidate, and any secondary ones, for each closest approach."""
    starts, peaks, ends = np.reshape(
        [(transit.start, transit.peak, transit.end) for transit in transits], (-1, 3)
    ).T
    recorded_intervals = recorder.recorded_interval_array
    for passage, steps in zip(traffic.passages, traffic.approach_steps, strict=True):
        for step in steps:
            closest_m = passage.distances_m[step]
            primary_index = _find_primary_transit(passage, step, starts, peaks, ends)
            if primary_index is not None:
                yield _Candidate(closest_m, primary_index, passage, step)
            for index in _find_secondary_transits(
                passage, step, peaks, recorded_intervals, max_distance_m
            ):
                yield _Candidate(closest_m + _SECONDARY_PENALTY_M, index, passage, step)


def _find_primary_transit(
    passage: Passage, step: int, starts: np.ndarray, peaks: np.ndarray, ends: np.ndarray
) -> int | None:
    """Return the index of the transit that contains the approach at `step` and peaks nearest it."""
    approach_time = passage.start_s + TRACK_STEP_S * step
    indices = np.flatnonzero(
        (starts - _BOUNDS_TOLERANCE_S <= approach_time)
        & (approach_time <= ends + _BOUNDS_TOLERANCE_S)
    )
    time_differences_s = np.abs(peaks[indices] - approach_time)
    # At a transit's peak, its vessel cannot be much farther away than at the closest approach.
    distances_m = np.interp(peaks[indices], passage.times_s, passage.distances_m, np.inf, np.inf)
    is_plausible = distances_m <= _MAX_DISTANCE_RATIO * passage.distances_m[step]
    is_plausible |= time_differences_s <= _PEAK_TOLERANCE_S
    if not is_plausible.any():
        return None
    return int(indices[is_plausible][time_differences_s[is_plausible].argmin()])


def _find_secondary_transits(
    passage: Passage,
    step: int,
    peaks: np.ndarray,
    recorded_intervals: np.ndarray,
    max_distance_m: float,
) -> list[int]:
    """Return the indices of further transits that can match the approach at `step`."""
    approach_time = passage.start_s + TRACK_STEP_S * step
    indices = np.flatnonzero((passage.start_s <= peaks) & (peaks <= passage.end_s))
    distances_m = np.interp(peaks[indices], passage.times_s, passage.distances_m)
    # If the detector split one transit in two, both halves peak at a similar distance.
    is_split_transit = distances_m <= _MAX_DISTANCE_RATIO * passage.distances_m[step]
    # If the approach falls in a recording gap, the peak is adjacent to that gap.
    recorded_s = compute_cumulative_coverage(
        recorded_intervals, np.append(peaks[indices], approach_time)
    )
    is_adjacent = np.abs(recorded_s[:-1] - recorded_s[-1]) <= _PEAK_TOLERANCE_S
    return indices[is_split_transit | (is_adjacent & (distances_m <= max_distance_m))].tolist()


def _apply_match(transit: Transit, candidate: _Candidate, traffic: VesselTraffic) -> Transit:
    """Return a copy of `transit` with the AIS fields of the vessel in `candidate`."""
    passage = candidate.passage
    return replace(
        transit,
        ais=AIS_MATCHED,
        mmsi=passage.mmsi,
        ais_name=traffic.ais_log.names_by_mmsi.get(passage.mmsi, ""),
        ais_type_code=min(traffic.ais_log.type_codes_by_mmsi.get(passage.mmsi, ()), default=None),
        ais_class=traffic.get_vessel_class(passage.mmsi),
        closest_m=round(float(passage.distances_m[candidate.approach_step])),
        speed_knots=round(float(passage.speeds_knots[candidate.approach_step]), 1),
    )
