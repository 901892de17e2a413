import numpy as np
import pytest

from tests.support import TINY_FRONT_END, make_waveform, write_recording
from uatr_keras.evaluation.additive_noise import NoiseMixer
from uatr_keras.settings import FrontEnd


@pytest.mark.parametrize("use_recorded_noise", [False, True])
def test_added_noise_has_requested_snr(tmp_path, use_recorded_noise):
    write_recording(tmp_path, "ambient.wav")
    clean_waveform = make_waveform(1, 1, "tug")
    noise_mixer = NoiseMixer(tmp_path if use_recorded_noise else None, FrontEnd(**TINY_FRONT_END))
    actual_snrs_db = [
        10 * np.log10(clean_waveform.var() / (noisy_waveform - clean_waveform).var())
        for noisy_waveform in noise_mixer.add_noise(clean_waveform, [10, -5])
    ]
    assert actual_snrs_db == pytest.approx([10, -5], abs=0.01)
