"""Execution of the converter subprocess, and the probe signals that verify its output."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import cloudpickle
import keras
import numpy as np

from uatr_keras.models.custom_objects import resolve_custom_objects
from uatr_keras.utils.formatting import get_last_line
from uatr_keras.utils.validation import require

_PROBE_COUNT = 6
_CONVERTER_SCRIPT = Path(__file__).with_name("converter_main.py")


def make_probe_signals(sample_count: int) -> np.ndarray:
    """Generate deterministic test waveforms, each the sum of colored noise and one tone.

    The spectral slope, the tone frequency and the level differ between the waveforms.

    Returns:
        Float32 waveforms `(6, sample_count)`.
    """
    spectral_slopes = np.linspace(0, 1.2, _PROBE_COUNT)[:, None]
    tone_radians_per_sample = np.geomspace(0.01, 1, _PROBE_COUNT)[:, None]
    amplitudes = np.geomspace(0.1, 1e-3, _PROBE_COUNT)[:, None]

    spectra = np.fft.rfft(np.random.default_rng(0).standard_normal((_PROBE_COUNT, sample_count)))
    attenuation = (100 + np.arange(spectra.shape[1])) ** spectral_slopes
    noise = np.fft.irfft(spectra / attenuation, sample_count)
    tones = 0.3 * np.sin(tone_radians_per_sample * np.arange(sample_count))
    return ((noise / noise.std(axis=1, keepdims=True) + tones) * amplitudes).astype(np.float32)


def run_converter(
    model: keras.Model, converter_name: str, backend: str, waveforms: np.ndarray, output_path: Path
) -> np.ndarray:
    """Convert `model` in a CPU-only subprocess, and run the converted model there.

    Args:
        model: A model that contains no layer of this package.
        converter_name: "keras", "onnx" or "savedmodel".
        backend: The Keras backend of the subprocess.
        waveforms: At least two float32 test waveforms, `(batch, samples)`.
        output_path: The file or directory to write.

    Returns:
        The converted model's probabilities for `waveforms`, `(batch, classes)`.

    Raises:
        UatrError: If the subprocess fails.
    """
    custom_objects = resolve_custom_objects(keras.saving.serialize_keras_object(model), model.name)
    environment = {
        **os.environ,
        "KERAS_BACKEND": backend,
        "CUDA_VISIBLE_DEVICES": "",
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        model.save(work_directory / "model.keras")
        np.save(work_directory / "waveforms.npy", waveforms)
        # Unlike pickle, cloudpickle serializes classes that are defined in a script or notebook.
        (work_directory / "custom_objects.pickle").write_bytes(cloudpickle.dumps(custom_objects))
        process = subprocess.run(
            [sys.executable, "-P", _CONVERTER_SCRIPT, converter_name, work_directory, output_path],
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
        cause = get_last_line(process.stderr)
        require(
            process.returncode == 0, f"Converting the model to {converter_name} failed: {cause}"
        )
        return np.load(work_directory / "probabilities.npy")
