from datetime import datetime

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from tests.support import REAL_DATA_DIRECTORY, requires_real_data
from uatr_keras.acoustics.sound_levels import (
    BAND_EDGES_HZ,
    BANDS_PER_DECIDECADE,
    LevelMeter,
    format_nominal_frequency,
)
from uatr_keras.audio.reader import AudioFile
from uatr_keras.audio.timestamps import FileTimestamp

BLOCK_LENGTH = 77_777
DECIDECADE_EDGES_HZ = BAND_EDGES_HZ[::BANDS_PER_DECIDECADE]


def measure_levels(samples, sample_rate, start_time=None):
    meter = LevelMeter(sample_rate, FileTimestamp("recorder", start_time))
    for offset in range(0, len(samples), BLOCK_LENGTH):
        meter.add_samples(samples[offset : offset + BLOCK_LENGTH].astype(np.float32))
    return meter.finalize_levels()


def sum_decidecades(band_power):
    """Sum `band_power` over each complete decidecade, giving shape `(minutes, decidecades)`."""
    minute_count, band_count = band_power.shape
    complete_bands = band_power[:, : band_count - band_count % BANDS_PER_DECIDECADE]
    return complete_bands.reshape(minute_count, -1, BANDS_PER_DECIDECADE).sum(axis=2)


def to_db(power):
    return 10 * np.log10(power + 1e-30)


@pytest.mark.parametrize("sample_rate", [2000, 44_100])
@pytest.mark.parametrize("band_index", [8, 11, 17])
def test_tone_level_matches_tone_amplitude(sample_rate, band_index):
    tone_hz = float(format_nominal_frequency(band_index))
    samples = 0.3 + 0.1 * np.sin(2 * np.pi * tone_hz * np.arange(70 * sample_rate) / sample_rate)
    minute_levels = measure_levels(samples, sample_rate)
    levels_db = to_db(sum_decidecades(minute_levels.band_power))
    np.testing.assert_allclose(levels_db[:, band_index], to_db(0.1**2 / 2), atol=0.02)
    assert np.delete(levels_db, band_index, axis=1).max() < levels_db[0, band_index] - 30
    np.testing.assert_allclose(minute_levels.durations_s, [60, 10], atol=0.3)


def test_white_noise_power_is_proportional_to_bandwidth():
    samples = 0.01 * np.random.default_rng(0).standard_normal(3600 * 2000)
    actual = sum_decidecades(measure_levels(samples, 2000).band_power).mean(axis=0)[:20]
    expected = 0.01**2 * np.diff(DECIDECADE_EDGES_HZ[:21]) / 1000
    np.testing.assert_allclose(to_db(actual / expected), 0, atol=0.1)


def test_impulse_power_is_independent_of_position_in_frame():
    total_powers = []
    for offset in range(20_000, 22_000, 125):
        samples = 1e-6 * np.random.default_rng(0).standard_normal(40_000)
        samples[offset] = 1
        total_powers.append(measure_levels(samples, 2000).band_power.sum())
    assert np.ptp(to_db(np.array(total_powers))) < 0.02


def test_level_meter_excludes_silence_and_nan_from_clock_aligned_minutes():
    samples = np.random.default_rng(0).standard_normal(150 * 2000)
    samples[30 * 2000 : 90 * 2000] = 0.2
    samples[100 * 2000] = np.nan
    minute_levels = measure_levels(samples, 2000, datetime(2024, 1, 1, 0, 0, 30))
    assert minute_levels.minute_indices.tolist() == [0, 2]
    np.testing.assert_allclose(minute_levels.durations_s, [30, 58], atol=0.3)
    assert np.isfinite(to_db(sum_decidecades(minute_levels.band_power))).all()


@requires_real_data
def test_levels_of_real_recording_match_butterworth_filter_bank():
    file_name = "SanctSound_MB02_03_CruiseShip_20190927T002033Z_ffmpeg-clean.mp3"
    audio_file = AudioFile(REAL_DATA_DIRECTORY / "field" / file_name)
    samples = np.concatenate(list(audio_file.iter_blocks(0, 50)))
    actual_db = to_db(sum_decidecades(measure_levels(samples, audio_file.sample_rate).band_power))[
        0
    ]
    for band_index in range(8, 28):
        edges_hz = DECIDECADE_EDGES_HZ[band_index : band_index + 2]
        sections = butter(8, edges_hz, "bandpass", fs=audio_file.sample_rate, output="sos")
        expected_db = to_db(np.mean(sosfilt(sections, samples) ** 2))
        assert actual_db[band_index] == pytest.approx(expected_db, abs=0.5)
