import librosa
import numpy as np
import pytest

from tests.support import TINY_FRONT_END, make_waveform
from uatr_keras.audio.mel import compute_band_centers_hz
from uatr_keras.layers import LogMel
from uatr_keras.settings.presets import PRESETS

LIBROSA_OPTIONS_BY_PRESET = {
    "paper": {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 128, "fmin": 20},
    "fast": {"n_fft": 4096, "hop_length": 2432, "n_mels": 256, "fmin": 10, "fmax": 7000},
}


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize("preset", PRESETS)
def test_log_mel_matches_librosa(preset):
    waveform = make_waveform(0, 5, "ferry", 16_000).astype(float) + 0.1
    mel_power = librosa.feature.melspectrogram(
        y=waveform - waveform.mean(),
        sr=16_000,
        window="hamming",
        center=False,
        htk=True,
        norm=None,
        **LIBROSA_OPTIONS_BY_PRESET[preset],
    )
    actual = LogMel(PRESETS[preset].front_end)(waveform[None])[0]
    np.testing.assert_allclose(actual, np.log(mel_power.T + 1e-10), atol=2e-3)


def test_tone_peaks_in_its_band_with_custom_frequency_range():
    layer = LogMel({**TINY_FRONT_END, "min_hz": 300, "max_hz": 1500})
    band_centers_hz = compute_band_centers_hz(layer.front_end)
    tone = np.sin(2 * np.pi * band_centers_hz[20] * np.arange(4000) / 4000)
    assert 300 < band_centers_hz[0] < band_centers_hz[-1] < 1500
    assert np.array(layer(tone[None]))[0].mean(axis=0).argmax() == 20
