"""Deterministic synthetic vessel noise, for training without a dataset."""

from dataclasses import dataclass
from pathlib import Path

import filelock
import numpy as np
import soundfile

from uatr_keras.storage.atomic import remove_temporary_files, write_atomically
from uatr_keras.storage.cache_directory import get_cache_directory
from uatr_keras.storage.csv_io import write_csv

SAMPLE_RATE = 16_000
_DATASET_VERSION = 1
_VESSELS_PER_CLASS = 6
_RECORDINGS_PER_VESSEL = 2
_RECORDING_DURATION_S = 20
_HARMONIC_COUNT = 6


@dataclass(frozen=True)
class _ClassProfile:
    """The nominal machinery of a class of vessels.

    Attributes:
        shaft_hz: Rotation rate of the propeller shaft.
        blade_count: Number of propeller blades.
        firing_hz: Firing rate of the engine.
        cavitation_hz: Peak frequency of the cavitation noise.
    """

    shaft_hz: float
    blade_count: int
    firing_hz: float
    cavitation_hz: float


_PROFILES_BY_CLASS = {
    "cargo": _ClassProfile(shaft_hz=1.8, blade_count=4, firing_hz=22, cavitation_hz=90),
    "ferry": _ClassProfile(shaft_hz=3.5, blade_count=4, firing_hz=50, cavitation_hz=260),
    "motorboat": _ClassProfile(shaft_hz=28, blade_count=3, firing_hz=130, cavitation_hz=1400),
    "tug": _ClassProfile(shaft_hz=5.0, blade_count=5, firing_hz=75, cavitation_hz=550),
}
CLASS_NAMES = tuple(_PROFILES_BY_CLASS)


def _make_bandpass_noise(rng: np.random.Generator, sample_count: int, peak_hz: float) -> np.ndarray:
    """Return unit-variance noise whose spectrum falls by 6 dB per octave away from `peak_hz`."""
    frequency_ratios = np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE) / peak_hz
    white_spectrum = np.fft.rfft(rng.standard_normal(sample_count))
    spectrum = white_spectrum * frequency_ratios / (1 + frequency_ratios**2)
    noise = np.fft.irfft(spectrum, sample_count)
    return noise / noise.std()


def synthesize_vessel_noise(
    class_name: str, vessel_index: int, recording_index: int, duration_s: float
) -> np.ndarray:
    """Synthesize machinery tones, modulated cavitation noise and ambient noise.

    Args:
        class_name: One of `CLASS_NAMES`.
        vessel_index: Seed of the machinery, which is the same in all of a vessel's recordings.
        recording_index: Seed of the speed, the level and the ambient noise.
        duration_s: Duration of the recording.

    Returns:
        Float32 samples of shape `(samples,)` at `SAMPLE_RATE`.
    """
    profile = _PROFILES_BY_CLASS[class_name]
    vessel_seed = [CLASS_NAMES.index(class_name), vessel_index]
    vessel_rng = np.random.default_rng(vessel_seed)
    recording_rng = np.random.default_rng([*vessel_seed, recording_index + 1])
    sample_count = round(duration_s * SAMPLE_RATE)
    times_s = np.arange(sample_count) / SAMPLE_RATE

    speed_factor = vessel_rng.uniform(0.8, 1.2) * recording_rng.uniform(0.97, 1.03)
    shaft_hz = profile.shaft_hz * speed_factor
    fundamentals_hz = (shaft_hz, shaft_hz * profile.blade_count, profile.firing_hz * speed_factor)
    tones = np.zeros(sample_count)
    for fundamental_hz in fundamentals_hz:
        for harmonic in range(1, _HARMONIC_COUNT + 1):
            amplitude = vessel_rng.uniform(0.2, 1) / harmonic
            cycles = harmonic * fundamental_hz * times_s + recording_rng.random()
            tones += amplitude * np.sin(2 * np.pi * cycles)

    modulation_depth = vessel_rng.uniform(0.2, 0.6)
    envelope = 1 + modulation_depth * np.sin(2 * np.pi * shaft_hz * profile.blade_count * times_s)
    cavitation_hz = profile.cavitation_hz * vessel_rng.uniform(0.7, 1.4)
    cavitation_noise = envelope * _make_bandpass_noise(recording_rng, sample_count, cavitation_hz)

    ambient_gain = recording_rng.uniform(0.2, 0.7)
    ambient_hz = recording_rng.uniform(200, 800)
    ambient_noise = ambient_gain * _make_bandpass_noise(recording_rng, sample_count, ambient_hz)

    gain = recording_rng.uniform(0.01, 0.05)
    return (gain * (0.5 * tones + cavitation_noise + ambient_noise)).astype(np.float32)


def get_simulated_dataset() -> Path:
    """Return the cache directory of the simulated dataset, generating it on first use."""
    dataset_directory = get_cache_directory() / f"simulated-{_DATASET_VERSION}"
    dataset_directory.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(dataset_directory.with_suffix(".lock")):
        if not dataset_directory.exists():
            remove_temporary_files(dataset_directory.parent, dataset_directory.name)
            with write_atomically(dataset_directory) as temporary_directory:
                _write_dataset(temporary_directory)
    return dataset_directory


def _write_dataset(directory: Path) -> None:
    """Write the recordings of each class, and `manifest.csv`, to `directory`."""
    rows = [("path", "label", "vessel")]
    for class_name in CLASS_NAMES:
        (directory / class_name).mkdir(parents=True)
        for vessel_index, recording_index in np.ndindex(_VESSELS_PER_CLASS, _RECORDINGS_PER_VESSEL):
            relative_path = f"{class_name}/{vessel_index}_{recording_index}.flac"
            samples = synthesize_vessel_noise(
                class_name, vessel_index, recording_index, _RECORDING_DURATION_S
            )
            soundfile.write(directory / relative_path, samples, SAMPLE_RATE)
            rows.append((relative_path, class_name, f"simulated {class_name} {vessel_index}"))
    write_csv(directory / "manifest.csv", rows)
