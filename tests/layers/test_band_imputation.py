import numpy as np
import pytest
import soundfile
import soxr

from tests.support import REAL_DATA_DIRECTORY, make_waveform, requires_real_data
from uatr_keras.audio.mel import compute_band_centers_hz
from uatr_keras.evaluation.degradations import CONVERTERS, apply_converter
from uatr_keras.layers import LogMel, Scaling
from uatr_keras.settings.presets import PRESETS
from uatr_keras.training.bandwidth import find_present_bands

FRONT_END = PRESETS["fast"].front_end
BAND_CENTERS_HZ = compute_band_centers_hz(FRONT_END)
WAVEFORM = make_waveform(0, 5, "tug", 16_000)


def simulate_recorder(waveform, sample_rate):
    """Resample `waveform` to `sample_rate`, then to 16-bit samples at 48 kHz, and back."""
    upsampled_waveform = soxr.resample(
        soxr.resample(waveform, 16_000, sample_rate), sample_rate, 48_000
    )
    return soxr.resample(np.round(upsampled_waveform * 2**15) / 2**15, 48_000, 16_000)


def compute_log_mel(waveforms):
    return np.array(LogMel(FRONT_END)(np.array(waveforms)))


def detect_cutoffs_hz(waveforms):
    """Return the center of the lowest missing band of each waveform, or infinity."""
    present_mask = find_present_bands(compute_log_mel(waveforms).mean(axis=1))
    return np.r_[BAND_CENTERS_HZ, np.inf][present_mask.sum(axis=1)]


@pytest.mark.parametrize("sample_rate", [2000, 4000, 8000, 11_025, 12_000])
def test_cutoff_is_detected_below_recorder_nyquist_frequency(sample_rate):
    (cutoff_hz,) = detect_cutoffs_hz([simulate_recorder(WAVEFORM, sample_rate)])
    nyquist_hz = sample_rate / 2
    assert 0.8 * nyquist_hz < cutoff_hz < 0.95 * nyquist_hz


@pytest.mark.parametrize("converter_name", [name for name in CONVERTERS if " to " in name])
def test_resampling_preserves_default_band_levels(converter_name):
    resampled_waveform = apply_converter(CONVERTERS[converter_name], WAVEFORM, 16_000)
    original_levels, resampled_levels = compute_log_mel([WAVEFORM, resampled_waveform]).mean(axis=1)
    np.testing.assert_allclose(original_levels, resampled_levels, atol=0.1)


@requires_real_data
def test_real_recordings_have_cutoff_only_after_downsampling():
    waveforms = [
        soundfile.read(path, dtype="float32")[0]
        for path in REAL_DATA_DIRECTORY.glob("deepship_clips/*/*")
    ]
    assert np.isinf(detect_cutoffs_hz(waveforms)).all()
    cutoffs_hz = detect_cutoffs_hz(
        [simulate_recorder(waveform, 8000) for waveform in waveforms[::5]]
    )
    assert ((cutoffs_hz > 3200) & (cutoffs_hz < 3800)).all()


def test_imputation_extends_highest_present_bands_and_preserves_lower_bands():
    spectrograms = compute_log_mel([WAVEFORM, 0.1 * simulate_recorder(WAVEFORM, 8000)])
    layer = Scaling(remove_level=True, searched_bands=256)
    layer.build(spectrograms.shape)
    layer.mean.assign(spectrograms[0].mean(axis=0) - (BAND_CENTERS_HZ > 2000))
    full_band_levels, narrowband_levels = np.array(layer(spectrograms))[..., 0].mean(axis=1)
    assert full_band_levels[-1] - full_band_levels[0] == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(narrowband_levels, full_band_levels, atol=0.05)
