import numpy as np
import pytest
from hypothesis import given, strategies

import uatr_keras
from tests.detection.test_tonal_features import extract_features
from tests.support import (
    REAL_DATA_DIRECTORY,
    SAMPLE_RATE,
    make_colored_noise,
    make_tonal_waveform,
    requires_real_data,
)
from uatr_keras.detection.vessel_detector import (
    VESSEL_THRESHOLD,
    compute_vessel_scores,
    estimate_background,
)


def compute_detection_rate(samples):
    """Return the fraction of the blocks of `samples` in which a vessel is detected."""
    features = extract_features(samples)
    scores, _ = compute_vessel_scores(features, estimate_background(features))
    return np.mean(scores > VESSEL_THRESHOLD)


def synthesize_tones(frequencies_hz, duration_s):
    times_s = np.arange(duration_s * SAMPLE_RATE) / SAMPLE_RATE
    return sum(np.sin(2 * np.pi * frequency_hz * times_s) for frequency_hz in frequencies_hz)


@given(strategies.integers(0, 10**6), strategies.floats(-1, 2), strategies.floats(-80, 0))
def test_detector_separates_tones_from_noise_of_any_color_and_level(seed, slope, level_db):
    noise = make_colored_noise(seed, 15, slope)
    gain = 10 ** (level_db / 20)
    assert compute_detection_rate(gain * noise) == 0
    assert compute_detection_rate(gain * (noise + 2 * make_tonal_waveform(seed, 15))) == 1


@pytest.mark.parametrize("sweep_rate", [0, 40])
def test_detector_rejects_periodic_chirps(sweep_rate):
    cycle_times_s = np.arange(60 * SAMPLE_RATE) / SAMPLE_RATE % 2.4
    chirp = np.sin(2 * np.pi * (300 + sweep_rate * cycle_times_s) * cycle_times_s)
    calls = np.where(cycle_times_s < 1.2, chirp, 0)
    assert compute_detection_rate(make_colored_noise(0, 60) + 3 * calls) == 0


def test_background_subtraction_removes_hum_but_not_stationary_vessel():
    noise = make_colored_noise(0, 1800)
    hum = np.tile(0.3 * synthesize_tones([*range(60, 660, 60), 437, 1111], 10), 180)
    assert compute_detection_rate((noise + hum)[: 60 * SAMPLE_RATE]) == 1
    assert compute_detection_rate(noise + hum) == 0
    assert compute_detection_rate(noise + 2 * make_tonal_waveform(0, 1800)) == 1


def test_background_subtraction_enables_detection_of_low_snr_vessel():
    samples = make_colored_noise(0, 1800)
    faint_vessel = 0.19 * make_tonal_waveform(0, 300)
    samples[: len(faint_vessel)] += faint_vessel
    assert compute_detection_rate(samples[: len(faint_vessel)]) < 0.2
    assert compute_detection_rate(samples) == pytest.approx(1 / 6, abs=0.02)


@requires_real_data
def test_detector_accepts_real_vessels_and_rejects_most_other_sounds(model):
    def predict_detection_masks(subdirectory):
        recordings = uatr_keras.predict(model, REAL_DATA_DIRECTORY / subdirectory)
        return [~recording.is_unknown for recording in recordings]

    assert np.concatenate(predict_detection_masks("deepship_clips")).mean() >= 0.9
    assert sum(mask.mean() > 0.5 for mask in predict_detection_masks("sea/vessel")) >= 8
    non_vessel_masks = [
        mask
        for category in ("animal", "weather", "other")
        for mask in predict_detection_masks(f"sea/{category}")
    ]
    assert np.mean([mask.any() for mask in non_vessel_masks]) <= 0.15
