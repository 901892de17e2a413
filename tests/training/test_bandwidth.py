import itertools

import numpy as np
import pytest
import soxr

import uatr_keras
from tests.support import SAMPLE_RATE, TINY_SETTINGS, make_waveform, write_audio_file
from uatr_keras.inference.pipeline import diagnose_model_mismatch
from uatr_keras.training.bandwidth import center_present_bands, count_usable_bands
from uatr_keras.utils.diagnostics import format_diagnostics

LOW_SAMPLE_RATE = 2000


def make_noise(seed, duration_s, is_narrowband):
    """Return noise that, if `is_narrowband`, was recorded at a lower rate and then upsampled."""
    samples = make_waveform(seed, duration_s)
    if not is_narrowband:
        return samples
    downsampled_waveform = soxr.resample(samples, SAMPLE_RATE, LOW_SAMPLE_RATE)
    return soxr.resample(downsampled_waveform, LOW_SAMPLE_RATE, SAMPLE_RATE)


def measure_bandwidth_sensitivity(model):
    """Return the mean change in probability when the same noise is made narrowband."""
    waveforms = np.array(
        [make_noise(seed, 1, is_narrowband) for seed in range(20) for is_narrowband in (0, 1)]
    )
    probabilities = model.predict_on_batch(waveforms)[:, 1]
    return np.abs(probabilities[1::2] - probabilities[::2]).mean()


@pytest.mark.slow
def test_model_cannot_learn_class_from_sample_rate(tmp_path):
    """Both classes have the same noise distribution, and differ only in bandwidth."""
    dataset_directory = tmp_path / "data"
    for is_narrowband, file_index in itertools.product((0, 1), range(8)):
        write_audio_file(
            dataset_directory / f"{is_narrowband}/{file_index}.wav",
            make_noise((is_narrowband, file_index), 4 + file_index, is_narrowband),
        )
    run = uatr_keras.train(dataset_directory, out=tmp_path / "run", **TINY_SETTINGS)
    model = uatr_keras.load_model(run.folder)
    assert measure_bandwidth_sensitivity(model) < 0.02
    top_hz = model.record.top_hz
    assert f"uses only the bands below {top_hz:g} Hz" in run.metrics["notes"][-1]
    assert not diagnose_model_mismatch(model.record, {"sufficient.wav": 2 * top_hz})
    diagnostics = diagnose_model_mismatch(model.record, {"narrower.wav": top_hz})
    assert f"up to {top_hz:g} Hz" in format_diagnostics(diagnostics)[0]

    control_settings = {**TINY_SETTINGS, "missing_bands": False, "model": "linear"}
    control_run = uatr_keras.train(dataset_directory, out=tmp_path / "control", **control_settings)
    assert measure_bandwidth_sensitivity(uatr_keras.load_model(control_run.folder)) > 0.5


def test_bands_are_excluded_only_if_missingness_depends_on_class():
    present_bands = np.arange(40) < np.array([20, 40, 20, 40])[:, None]
    assert count_usable_bands(present_bands, labels=np.array([0, 0, 1, 1])) == 40
    assert count_usable_bands(present_bands, labels=np.array([0, 1, 0, 1])) == 19


def test_centering_ignores_missing_bands():
    spectrum = np.array([3.0, 1, -1, -3])
    levels = np.array([[0], [7], [-5]])
    present_bands = np.arange(4) < np.array([4, 4, 2])[:, None]
    spectra = np.where(present_bands, spectrum + levels, -99)
    band_means, centered_spectra = center_present_bands(spectra, present_bands)
    np.testing.assert_allclose(band_means - band_means.mean(), spectrum, atol=1e-3)
    np.testing.assert_allclose(centered_spectra, 0, atol=1e-3)
