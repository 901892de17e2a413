"""Additive noise at a specified signal-to-noise ratio."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uatr_keras.audio.discovery import find_audio_files
from uatr_keras.audio.windowing import WindowReader, has_valid_signal
from uatr_keras.settings import FrontEnd
from uatr_keras.utils.validation import require

_MAX_NOISE_WINDOWS = 256


def list_noise_files(noise_directory: Path) -> list[Path]:
    """Return the sorted paths of the audio files under `noise_directory`."""
    audio_paths, *_ = find_audio_files([noise_directory])
    return sorted(audio_paths)


class NoiseMixer:
    """Adds white or recorded noise to waveforms. The noise is drawn with a fixed seed.

    Args:
        noise_directory: A directory of ambient recordings, or None for white noise.
        front_end: Sets the sample rate and the duration of the noise windows.

    Raises:
        UatrError: If `noise_directory` contains no non-silent audio window.
    """

    def __init__(self, noise_directory: Path | None, front_end: FrontEnd) -> None:
        self._rng = np.random.default_rng(0)
        self._noise_windows = (
            [] if noise_directory is None else _load_noise_windows(noise_directory, front_end)
        )

    def add_noise(self, waveform: np.ndarray, snrs_db: Sequence[float]) -> list[np.ndarray]:
        """Mix `waveform` with one noise sample at several levels.

        Args:
            waveform: Samples of shape `(segment_samples,)`.
            snrs_db: Signal-to-noise ratios in dB, measured over the full bandwidth.

        Returns:
            One noisy waveform for each of `snrs_db`.
        """
        if not snrs_db:
            return []
        if self._noise_windows:
            noise = self._noise_windows[self._rng.integers(len(self._noise_windows))]
        else:
            noise = self._rng.standard_normal(len(waveform), np.float32)
        noise = (noise - noise.mean()) * (waveform.std() / noise.std())
        return [waveform + noise * 10 ** (-snr_db / 20) for snr_db in snrs_db]


def _load_noise_windows(noise_directory: Path, front_end: FrontEnd) -> list[np.ndarray]:
    """Read up to `_MAX_NOISE_WINDOWS` windows, distributed evenly over the files."""
    paths = list_noise_files(noise_directory)
    path_stride = max(math.ceil(len(paths) / _MAX_NOISE_WINDOWS), 1)
    noise_windows = []
    for path in paths[::path_stride]:
        windows_per_file = max(_MAX_NOISE_WINDOWS // len(paths), 1)
        for _, window in itertools.islice(WindowReader(path, front_end), windows_per_file):
            if has_valid_signal(window):
                noise_windows.append(window.copy())
    require(
        bool(noise_windows),
        f"The --noise directory {noise_directory} has no audio file with a non-silent window. "
        "Omit --noise to use white noise.",
    )
    return noise_windows
