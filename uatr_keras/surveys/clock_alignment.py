"""Alignment of a recorder's clock with AIS, from transit peaks and closest approaches.

AIS is applied to a recorder only if peaks and approaches coincide significantly more often than by
chance.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from uatr_keras.utils.intervals import (
    Intervals,
    contains_times,
    intersect_intervals,
    merge_intervals,
)

# Maximum difference between a peak and a closest approach that match.
_MATCH_TOLERANCE_S = 90
# A closest approach this close to recorded audio can still match a peak.
_RECORDING_MARGIN_S = 60

# The search space: a clock error of a few minutes, plus a time zone error of any number of quarter
# hours. Both are sorted by magnitude, so that a tie selects the smallest error.
_CLOCK_ERRORS_S = np.arange(-300, 301, 30)
_CLOCK_ERRORS_S = _CLOCK_ERRORS_S[np.argsort(np.abs(_CLOCK_ERRORS_S))]
_ZONE_ERRORS_H = [error_h for error_h in sorted(np.arange(-14, 14.1, 0.25), key=abs) if error_h]

# Searching all clock errors makes a chance agreement about 10 times more likely, and searching all
# time zones another 100 times. The thresholds correct for those multiple comparisons.
_MAX_P_VALUE_CURRENT_ZONE = 1e-3
_MAX_P_VALUE_ANY_ZONE = 1e-5
# Factor by which another time zone must increase the match count.
_MIN_ZONE_GAIN = 1.1
_MIN_SIGNIFICANT_MATCHES = 2

# Peaks scatter by several seconds, which is indistinguishable from drift in less data than this.
_MIN_DRIFT_MATCHES = 6
_MIN_DRIFT_DURATION_S = 12 * 3600


@dataclass(frozen=True)
class ClockModel:
    """A linear model of a recorder's clock error.

    Attributes:
        reference_time: Unix time at which the error is `offset_s`.
        offset_s: The recorder's clock minus UTC at `reference_time`.
        drift_rate: Change of the error, in seconds per second.
    """

    reference_time: float
    offset_s: float
    drift_rate: float

    def to_recorder_time(self, utc_times: np.ndarray) -> np.ndarray:
        """Convert `utc_times`, an array of any shape, to the recorder's time axis."""
        return utc_times + self.offset_s + self.drift_rate * (utc_times - self.reference_time)


@dataclass(frozen=True)
class ClockAlignment:
    """The result of `align_clock`. At most one of the optional attributes is set.

    Attributes:
        description: The evidence, as text without a final period.
        clock_model: The fitted clock error, if the transit times match AIS.
        utc_offset_correction_h: The value to add to `--utc-offset`, if the transit times match AIS
            only in another time zone.
    """

    description: str
    clock_model: ClockModel | None = None
    utc_offset_correction_h: float | None = None


@dataclass(frozen=True)
class _MatchStatistics:
    """The agreement in one time zone, at the clock error with the most matches.

    Attributes:
        match_count: Number of closest approaches that match a peak.
        approach_count: Number of closest approaches during recorded audio.
        shift_s: Sum of the time zone error and the clock error.
    """

    match_count: int
    approach_count: int
    shift_s: float

    def is_significant(self, chance_probability: float, max_p_value: float) -> bool:
        """Test the match count against a binomial distribution with `chance_probability`.

        At least a fifth of the approaches that would not match by chance must also match.
        """
        excess_matches = self.match_count - chance_probability * self.approach_count
        return (
            self.match_count >= _MIN_SIGNIFICANT_MATCHES
            and excess_matches >= (1 - chance_probability) * self.approach_count / 5
            and bdtrc(self.match_count - 1, self.approach_count, chance_probability) < max_p_value
        )


def align_clock(
    peak_times: np.ndarray, approach_times: np.ndarray, recorded_intervals: Intervals
) -> ClockAlignment:
    """Test whether transit peaks coincide with closest approaches, and fit the clock error.

    Args:
        peak_times: Sorted transit peaks on the recorder's time axis, shape `(transits,)`.
        approach_times: Sorted Unix times of the closest approaches in AIS, shape `(approaches,)`.
        recorded_intervals: Recorded time on the recorder's time axis, shape `(intervals, 2)`.

    Returns:
        A clock model, or a correction of the UTC offset, or neither if no time zone matches.
    """
    if not len(approach_times):
        return ClockAlignment("no vessel in the AIS logs came within --alone-km of --position")
    padded_intervals = merge_intervals(
        np.add(recorded_intervals, [-_RECORDING_MARGIN_S, _RECORDING_MARGIN_S])
    )
    peak_intervals = merge_intervals(
        np.column_stack([peak_times - _MATCH_TOLERANCE_S, peak_times + _MATCH_TOLERANCE_S])
    )
    peak_intervals = intersect_intervals(peak_intervals, padded_intervals)
    chance_probability = np.diff(peak_intervals).sum() / max(np.diff(padded_intervals).sum(), 1)

    def count_matches(zone_error_h: float) -> _MatchStatistics:
        shifted_times = approach_times + 3600 * zone_error_h + _CLOCK_ERRORS_S[:, None]
        match_counts = contains_times(peak_intervals, shifted_times).sum(axis=1)
        best_times = shifted_times[match_counts.argmax()]
        return _MatchStatistics(
            match_count=int(match_counts.max()),
            approach_count=int(contains_times(padded_intervals, best_times).sum()),
            shift_s=float(best_times[0] - approach_times[0]),
        )

    current_zone = count_matches(0)
    statistics_by_error_h = {error_h: count_matches(error_h) for error_h in _ZONE_ERRORS_H}
    best_error_h = max(
        _ZONE_ERRORS_H, key=lambda error_h: statistics_by_error_h[error_h].match_count
    )
    best_zone = statistics_by_error_h[best_error_h]
    has_more_matches = best_zone.match_count > max(
        current_zone.match_count + 1, _MIN_ZONE_GAIN * current_zone.match_count
    )
    if has_more_matches and best_zone.is_significant(chance_probability, _MAX_P_VALUE_ANY_ZONE):
        return ClockAlignment(
            f"{best_zone.match_count} of {best_zone.approach_count} closest approaches match a "
            f"transit peak at that offset, and {current_zone.match_count} at the current offset",
            utc_offset_correction_h=float(best_error_h),
        )
    if not current_zone.is_significant(chance_probability, _MAX_P_VALUE_CURRENT_ZONE):
        return ClockAlignment(
            f"{current_zone.match_count} of the {current_zone.approach_count} closest approaches "
            "during the recording match a transit peak, which is not significantly above chance, "
            "and no other UTC offset gives a significant match"
        )
    clock_model, match_count = _fit_clock_model(peak_times, approach_times, current_zone.shift_s)
    description = _format_agreement(clock_model, match_count, current_zone.approach_count)
    return ClockAlignment(description, clock_model=clock_model)


def _fit_clock_model(
    peak_times: np.ndarray, approach_times: np.ndarray, initial_offset_s: float
) -> tuple[ClockModel, int]:
    """Fit the clock error in two passes, using medians for robustness against chance matches.

    Returns:
        The model, and the number of approaches that matched a peak in the second pass.
    """
    clock_model = ClockModel(approach_times[0], initial_offset_s, drift_rate=0.0)
    peak_midpoints = (peak_times[1:] + peak_times[:-1]) / 2
    for tolerance_s in (3 * _MATCH_TOLERANCE_S, _MATCH_TOLERANCE_S):
        expected_times = clock_model.to_recorder_time(approach_times)
        nearest_peaks = peak_times[np.searchsorted(peak_midpoints, expected_times)]
        is_match = np.abs(nearest_peaks - expected_times) <= tolerance_s
        if is_match.sum() < 2:
            continue
        matched_times = approach_times[is_match]
        errors_s = (nearest_peaks - approach_times)[is_match]
        reference_time = float(np.median(matched_times))
        drift_rate = _estimate_drift_rate(matched_times, errors_s)
        offset_s = float(np.median(errors_s - drift_rate * (matched_times - reference_time)))
        clock_model = ClockModel(reference_time, offset_s, drift_rate)
    return clock_model, int(is_match.sum())


def _estimate_drift_rate(times: np.ndarray, errors_s: np.ndarray) -> float:
    """Return the median slope of `errors_s` between the two halves of `times`, or 0 if too few."""
    if len(times) < _MIN_DRIFT_MATCHES or np.ptp(times) < _MIN_DRIFT_DURATION_S:
        return 0.0
    pair_count = len(times) // 2
    error_changes_s = errors_s[-pair_count:] - errors_s[:pair_count]
    return float(np.median(error_changes_s / (times[-pair_count:] - times[:pair_count])))


def _format_agreement(clock_model: ClockModel, match_count: int, approach_count: int) -> str:
    """Format the counts and the clock error of a successful alignment."""
    direction = "ahead of" if clock_model.offset_s > 0 else "behind"
    if clock_model.drift_rate:
        drift_text = f"and drifts by {86_400 * clock_model.drift_rate:+.1f} s per day"
    else:
        drift_text = "and there are too few matches or hours to estimate its drift"
    return (
        f"{min(match_count, approach_count)} of {approach_count} closest approaches match a "
        f"transit peak. The recorder's clock is {abs(clock_model.offset_s):.0f} s {direction} "
        f"AIS time, {drift_text}"
    )
