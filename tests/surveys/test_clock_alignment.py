import numpy as np
import pytest

from uatr_keras.surveys.clock_alignment import align_clock

DAY_S = 86_400


def simulate_traffic(seed, day_count=5, vessels_per_hour=1):
    """Return peak times, approach times and recorded intervals, as `align_clock` takes them.

    Of the AIS vessels 80 % are detected, and an equal number of transits has no AIS vessel.
    """
    rng = np.random.default_rng(seed)
    duration_s = day_count * DAY_S
    approach_times = np.sort(rng.uniform(0, duration_s, round(24 * day_count * vessels_per_hour)))
    detected_times = approach_times[rng.random(len(approach_times)) < 0.8]
    no_ais_times = rng.uniform(0, duration_s, len(detected_times))
    jitter_s = rng.normal(0, 20, len(detected_times))
    peak_times = np.sort(np.r_[detected_times + jitter_s, no_ais_times])
    return peak_times, approach_times, np.array([[0.0, duration_s]])


@pytest.mark.parametrize("error_h", [-7, 5.75, 1])
def test_clock_alignment_detects_time_zone_error(error_h):
    peak_times, approach_times, recorded_intervals = simulate_traffic(0)
    error_s = 3600 * error_h
    alignment = align_clock(peak_times + error_s, approach_times, recorded_intervals + error_s)
    assert alignment.utc_offset_correction_h == error_h


def test_clock_alignment_detects_time_zone_error_despite_hourly_traffic():
    approach_times = 3600.0 * np.arange(24) + 900
    recorded_intervals = np.array([[0.0, DAY_S]])
    assert align_clock(approach_times, approach_times, recorded_intervals).clock_model
    error_s = -7 * 3600
    alignment = align_clock(approach_times + error_s, approach_times, recorded_intervals + error_s)
    assert alignment.utc_offset_correction_h == -7


def test_clock_alignment_estimates_offset_and_drift():
    peak_times, approach_times, recorded_intervals = simulate_traffic(1, day_count=20)
    drifted_times = peak_times + 30 + 8 * peak_times / DAY_S
    clock_model = align_clock(drifted_times, approach_times, recorded_intervals).clock_model
    assert DAY_S * clock_model.drift_rate == pytest.approx(8, abs=1)
    np.testing.assert_allclose(clock_model.to_recorder_time(np.array([0.0])), 30, atol=10)


@pytest.mark.parametrize(("day_count", "vessels_per_hour"), [(0.25, 2), (1, 1), (5, 3)])
def test_clock_alignment_rejects_unrelated_ais_tracks(day_count, vessels_per_hour):
    alignments = []
    for seed in range(20):
        peak_times, _, recorded_intervals = simulate_traffic(seed, day_count, vessels_per_hour)
        _, approach_times, _ = simulate_traffic(seed + 100, day_count, vessels_per_hour)
        alignments.append(align_clock(peak_times, approach_times, recorded_intervals))
    assert not any(alignment.clock_model for alignment in alignments)
    assert sum(alignment.utc_offset_correction_h is not None for alignment in alignments) <= 1
