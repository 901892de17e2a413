"""The vessels and audio of a synthetic deployment, for running `survey` without real data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import soundfile
import soxr

from uatr_keras.simulation.vessel_noise import SAMPLE_RATE, synthesize_vessel_noise
from uatr_keras.utils.units import KNOT_M_PER_S

# Latitude and longitude of the hydrophone, in degrees.
POSITION = (48.5, -123.2)
START_TIME = datetime(2024, 5, 1, 6, tzinfo=UTC)
FILE_DURATION_S = 600


_FIRST_PEAK_S = 700.0
_END_MARGIN_S = 400
_VESSELS_PER_GROUP = 6
_GROUP_PAUSE_S = 1900
# The vessel at `_MOTORBOAT_INDEX` in each cycle is a motorboat without AIS.
_VESSELS_PER_CYCLE = 9
_MOTORBOAT_INDEX = 4

_SOURCE_DURATION_S = 37
# Duration before and after the closest approach for which a vessel is mixed in.
_AUDIBLE_DURATION_S = 500
_REFERENCE_DISTANCE_M = 600
_OUTPUT_GAIN = 0.002

_TYPE_CODES_BY_CLASS = {"cargo": 70, "ferry": 60, "tug": 52}
_PLEASURE_CRAFT_TYPE_CODE = 37
_FIRST_MMSI = 316_000_000

SourceGenerator = Callable[[int], tuple[np.ndarray, int]]
"""Maps a vessel's index to its unit-variance waveform and its AIS type code."""
AmbientGenerator = Callable[[int], np.ndarray]
"""Maps a file's index to `FILE_DURATION_S` of ambient noise with a variance of about 1."""


@dataclass(frozen=True)
class Vessel:
    """A vessel that passes the hydrophone on a straight track.

    Attributes:
        waveform: Unit-variance source signal, which is looped while the vessel is audible.
        mmsi: AIS identifier, or None if the vessel has no AIS.
        type_code: AIS ship type.
        peak_s: Time of the closest approach, relative to `START_TIME`.
        closest_m: Distance at the closest approach.
        speed_knots: Constant speed over ground.
        peak_snr_db: Level above the ambient noise at the closest approach.
    """

    waveform: np.ndarray
    mmsi: int | None
    type_code: int
    peak_s: float
    closest_m: float
    speed_knots: float
    peak_snr_db: float


def schedule_vessels(hours: float, seed: int, generate_source: SourceGenerator) -> list[Vessel]:
    """Schedule a vessel about every 20 minutes, with a longer interval after every sixth vessel.

    Args:
        hours: Duration of the deployment.
        seed: Seed of the times, distances, speeds, levels and MMSI range.
        generate_source: Provides the waveform and type code of each vessel.

    Returns:
        The vessels in order of time. The fifth vessel in each cycle of nine has no AIS.
    """
    rng = np.random.default_rng(seed)
    vessels: list[Vessel] = []
    peak_s = _FIRST_PEAK_S
    while peak_s < 3600 * hours - _END_MARGIN_S:
        vessel_index = len(vessels)
        waveform, type_code = generate_source(vessel_index)
        mmsi = None if _is_motorboat(vessel_index) else _make_mmsi(seed, vessel_index)
        closest_m = rng.uniform(400, 1000)
        peak_snr_db = rng.uniform(12, 18) - 10 * np.log10(closest_m / _REFERENCE_DISTANCE_M)
        speed_knots = rng.uniform(15, 20)
        vessels.append(
            Vessel(waveform, mmsi, type_code, peak_s, closest_m, speed_knots, peak_snr_db)
        )
        pause_s = _GROUP_PAUSE_S if len(vessels) % _VESSELS_PER_GROUP == 0 else 0
        peak_s += rng.uniform(1000, 1500) + pause_s
    return vessels


def _is_motorboat(vessel_index: int) -> bool:
    return vessel_index % _VESSELS_PER_CYCLE == _MOTORBOAT_INDEX


def _make_mmsi(seed: int, vessel_index: int) -> int:
    return _FIRST_MMSI + 1000 * (seed % 1000) + vessel_index


def make_source_generator(sample_rate: int, seed: int) -> SourceGenerator:
    """Return a generator of vessel noise at `sample_rate`. `seed` sets the machinery."""
    class_names = list(_TYPE_CODES_BY_CLASS)

    def generate_source(vessel_index: int) -> tuple[np.ndarray, int]:
        if _is_motorboat(vessel_index):
            class_name = "motorboat"
        else:
            cycle_index = vessel_index // _VESSELS_PER_CYCLE
            class_name = class_names[(vessel_index + cycle_index) % len(class_names)]
        machinery_seed = 1000 * (seed + 1) + vessel_index
        waveform = synthesize_vessel_noise(class_name, machinery_seed, 0, _SOURCE_DURATION_S)
        waveform = soxr.resample(waveform, SAMPLE_RATE, sample_rate)
        type_code = _TYPE_CODES_BY_CLASS.get(class_name, _PLEASURE_CRAFT_TYPE_CODE)
        return waveform / waveform.std(), type_code

    return generate_source


def make_ambient_generator(sample_rate: int, seed: int) -> AmbientGenerator:
    """Return a generator of wind noise at `sample_rate`, whose level varies slowly by ±2 dB.

    Args:
        sample_rate: Sample rate of the noise in Hz.
        seed: Seed of the noise, and phase of its level variation.
    """
    from scipy.signal import lfilter

    numerator = np.ones(1, np.float32)
    denominator = np.array([1, -np.exp(-2000 / sample_rate)], np.float32)

    def generate_ambient(file_index: int) -> np.ndarray:
        rng = np.random.default_rng([seed, file_index])
        white_noise = rng.standard_normal(FILE_DURATION_S * sample_rate, np.float32)
        lowpass_noise = lfilter(numerator, denominator, white_noise)
        elapsed_files = file_index + np.arange(FILE_DURATION_S) / FILE_DURATION_S
        wind_db = 2 * np.sin(elapsed_files / 3 + seed)
        return _apply_gains(lowpass_noise, 10 ** (wind_db / 20) / lowpass_noise.std())

    return generate_ambient


def _apply_gains(samples: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Scale each second of one file's `samples` by the corresponding element of `gains`."""
    return (samples.reshape(FILE_DURATION_S, -1) * gains.astype(np.float32)[:, None]).ravel()


def write_audio(
    output_directory: Path,
    vessels: Sequence[Vessel],
    hours: float,
    sample_rate: int,
    generate_ambient: AmbientGenerator,
    utc_offset_hours: float = 0,
) -> None:
    """Mix `vessels` with ambient noise, and write timestamped FLAC files of `FILE_DURATION_S`.

    Args:
        output_directory: Directory for the files, which is created if necessary.
        vessels: Result of `schedule_vessels`.
        hours: Duration of the deployment.
        sample_rate: Sample rate of the vessels' waveforms and of the ambient noise, in Hz.
        generate_ambient: Provides each file's ambient noise, which is modified in place.
        utc_offset_hours: Offset from UTC of the times in the file names.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    for file_index in range(round(3600 * hours / FILE_DURATION_S)):
        samples = generate_ambient(file_index)
        start_s = file_index * FILE_DURATION_S
        for vessel in vessels:
            if (
                -_AUDIBLE_DURATION_S
                < vessel.peak_s - start_s
                < FILE_DURATION_S + _AUDIBLE_DURATION_S
            ):
                waveform = np.resize(np.roll(vessel.waveform, -start_s * sample_rate), len(samples))
                samples += _apply_gains(waveform, _compute_vessel_gains(vessel, start_s))
        start_time = START_TIME + timedelta(hours=utc_offset_hours, seconds=start_s)
        path = output_directory / f"site_{start_time:%Y%m%d_%H%M%S}.flac"
        soundfile.write(path, _OUTPUT_GAIN * samples, sample_rate)


def _compute_vessel_gains(vessel: Vessel, start_s: int) -> np.ndarray:
    """Return the amplitude of `vessel` in each second of the file that starts at `start_s`."""
    offsets_s = start_s + np.arange(FILE_DURATION_S) + 0.5 - vessel.peak_s
    relative_distances = np.hypot(
        1, offsets_s * vessel.speed_knots * KNOT_M_PER_S / vessel.closest_m
    )
    fade = np.sqrt(np.clip(1 - (offsets_s / _AUDIBLE_DURATION_S) ** 2, 0, 1))
    return 10 ** (vessel.peak_snr_db / 20) / relative_distances * fade
