"""Simulated deployments: recorded vessel noise mixed with synthetic ambient noise."""

import collections
import csv
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import scipy.signal
import soundfile
import soxr

SAMPLE_RATE = 4000
# A transit matches a vessel if it contains the vessel's peak to within this tolerance.
PEAK_TOLERANCE_S = 15

_START_TIME = datetime(2024, 5, 1, tzinfo=UTC)
_HIGH_PASS_FILTER = scipy.signal.butter(4, 20, "highpass", fs=SAMPLE_RATE, output="sos")
_SONG_DURATION_S = 1200
_PASSAGE_DURATION_S = 1200
_MIN_PEAK_EXCESS_DB = 6
_OUTPUT_GAIN = 0.002


def read_normalized_waveform(path: Path) -> np.ndarray:
    """Read `path` at `SAMPLE_RATE`, high-pass it at 20 Hz, and scale it to unit variance."""
    samples, sample_rate = soundfile.read(path, always_2d=True)
    resampled_waveform = soxr.resample(samples[:, 0], sample_rate, SAMPLE_RATE)
    filtered_waveform = scipy.signal.sosfiltfilt(_HIGH_PASS_FILTER, resampled_waveform)
    return filtered_waveform / filtered_waveform.std()


@dataclass(frozen=True)
class SourceAudio:
    """The real audio from which deployments are simulated.

    Attributes:
        vessel_clips: The waveforms of each vessel recording, by recording name.
        weather_clips: One waveform for each weather condition, by file stem.
        song_clips: Waveforms of humpback whale song.
    """

    vessel_clips: dict[str, list[np.ndarray]]
    weather_clips: dict[str, np.ndarray]
    song_clips: list[np.ndarray]

    @classmethod
    def from_directories(cls, clips_directory: Path, background_directory: Path) -> "SourceAudio":
        """Read and normalize the vessel, weather and whale song clips.

        Args:
            clips_directory: Vessel clips, with a `manifest.csv` that has a `recording` column.
            background_directory: Clips in the subdirectories `vessel`, `weather` and `animal`.
        """
        vessel_clips = collections.defaultdict(list)
        with (clips_directory / "manifest.csv").open(newline="") as file:
            for row in csv.DictReader(file):
                waveform = read_normalized_waveform(clips_directory / row["path"])
                vessel_clips[row["recording"]].append(waveform)
        for path in sorted(background_directory.glob("vessel/*")):
            vessel_clips[path.stem] = [read_normalized_waveform(path)]
        weather_clips = {
            path.stem: read_normalized_waveform(path)
            for path in sorted(background_directory.glob("weather/*"))
        }
        song_clips = [
            read_normalized_waveform(path)
            for path in sorted(background_directory.glob("animal/*"))
            if "humpback" in path.name.lower()
        ]
        return cls(dict(vessel_clips), weather_clips, song_clips)


@dataclass(frozen=True)
class Deployment:
    """The audio of a simulated deployment, and its ground truth.

    Attributes:
        files: The start in seconds and the samples of each file.
        peak_excesses_db: Each vessel's maximum recorded level above the background.
        peak_times_s: The time of each of `peak_excesses_db`.
    """

    files: list[tuple[int, np.ndarray]]
    peak_excesses_db: np.ndarray
    peak_times_s: np.ndarray

    def write(self, output_directory: Path) -> None:
        """Write `self.files` to `output_directory` as WAV files with timestamped names."""
        for start_s, samples in self.files:
            file_name = f"site_{_START_TIME + timedelta(seconds=start_s):%Y%m%dT%H%M%SZ}.wav"
            soundfile.write(output_directory / file_name, samples, SAMPLE_RATE)


def synthesize_matching_noise(
    clip: np.ndarray, duration_s: int, rng: np.random.Generator
) -> np.ndarray:
    """Synthesize `duration_s` of unit-variance Gaussian noise with the spectrum of `clip`."""
    frequencies_hz, power = scipy.signal.welch(clip, SAMPLE_RATE, nperseg=512)
    taps = scipy.signal.firwin2(1025, frequencies_hz, np.sqrt(power), fs=SAMPLE_RATE)
    white_noise = rng.standard_normal(duration_s * SAMPLE_RATE, np.float32)
    noise = scipy.signal.oaconvolve(white_noise, taps.astype(np.float32), "same")
    return noise / noise.std()


def splice_random_excerpts(
    clips: list[np.ndarray], duration_s: int, rng: np.random.Generator
) -> np.ndarray:
    """Crossfade random 4 s excerpts of `clips` into a waveform of `duration_s`."""
    sample_count = duration_s * SAMPLE_RATE
    excerpt_samples = 4 * SAMPLE_RATE
    fade_samples = SAMPLE_RATE // 2
    sample_indices = np.arange(excerpt_samples)
    envelope = np.sqrt(
        np.minimum(1, np.minimum(sample_indices, sample_indices[::-1]) / fade_samples)
    )
    samples = np.zeros(sample_count + excerpt_samples, np.float32)
    for output_start in range(0, sample_count, excerpt_samples - fade_samples):
        clip = clips[rng.integers(len(clips))]
        clip_start = rng.integers(len(clip) - excerpt_samples + 1)
        excerpt = clip[clip_start : clip_start + excerpt_samples]
        samples[output_start : output_start + excerpt_samples] += excerpt * envelope
    return samples[:sample_count]


def simulate_deployment(
    source_audio: SourceAudio,
    weather_name: str,
    seed: int,
    *,
    duration_s: int = 3 * 3600,
    vessel_interval_s: int | None = 900,
    duty_cycle_s: tuple[int, int] = (600, 600),
) -> Deployment:
    """Simulate vessels at 6 to 20 dB above the background, with interference and one gap.

    Args:
        source_audio: The vessel, weather and whale song clips.
        weather_name: The key in `source_audio.weather_clips` of the background spectrum.
        seed: The random seed.
        duration_s: The duration of the deployment.
        vessel_interval_s: The mean time between vessels, or None for no vessels.
        duty_cycle_s: The duration of each file, and the time between the starts of two files.

    Returns:
        The audio and the ground truth.
    """
    rng = np.random.default_rng(seed)
    gust_variation = scipy.signal.resample(rng.standard_normal(duration_s // 20), duration_s)
    slow_variation = scipy.signal.resample(rng.standard_normal(duration_s // 1800), duration_s)
    background_gains = 10 ** ((1.5 * gust_variation + 1.5 * slow_variation) / 20)
    samples = np.zeros(duration_s * SAMPLE_RATE, np.float32)
    weather_noise = synthesize_matching_noise(
        source_audio.weather_clips[weather_name], duration_s, rng
    )
    _mix_waveform(samples, 0, weather_noise, background_gains)
    _mix_interference(samples, source_audio, rng)

    file_duration_s, file_period_s = duty_cycle_s
    file_starts_s = np.arange(0, duration_s, file_period_s)
    gap_indices = rng.integers(len(file_starts_s) - 2) + np.arange(2)
    file_starts_s = np.delete(file_starts_s, gap_indices)
    is_recording = np.zeros(duration_s, bool)
    for start_s in file_starts_s:
        is_recording[start_s : start_s + file_duration_s] = True

    scheduled_times_s = np.arange(0)
    if vessel_interval_s:
        scheduled_times_s = np.arange(vessel_interval_s // 2, duration_s, vessel_interval_s)
    peak_excesses_db = []
    peak_times_s = []
    for closest_approach_s in scheduled_times_s + rng.integers(-100, 100, len(scheduled_times_s)):
        background_gain = background_gains[closest_approach_s]
        times_s, gains = _mix_vessel(
            samples, source_audio, closest_approach_s, background_gain, rng
        )
        recorded_gains = gains * is_recording[np.clip(times_s, 0, duration_s - 1)] / background_gain
        peak_excesses_db.append(10 * np.log10(1 + recorded_gains.max() ** 2))
        peak_times_s.append(times_s[recorded_gains.argmax()])

    samples *= _OUTPUT_GAIN
    files = [
        (int(start_s), samples[start_s * SAMPLE_RATE : (start_s + file_duration_s) * SAMPLE_RATE])
        for start_s in file_starts_s
    ]
    return Deployment(files, np.array(peak_excesses_db), np.array(peak_times_s))


def score_transits(
    deployment: Deployment, intervals_s: Sequence[Sequence[float]]
) -> collections.Counter:
    """Score detected transits against the ground truth of `deployment`.

    A vessel is counted only if its `peak_excesses_db` is at least `_MIN_PEAK_EXCESS_DB`.

    Args:
        deployment: The ground truth.
        intervals_s: The start and end of each transit, in seconds from the deployment's start.

    Returns:
        A counter with these keys:
        - `vessel_count`: The counted vessels.
        - `detected_count`: Vessels whose peak is in a transit with no other counted vessel.
        - `merged_count`: Vessels that share a transit.
        - `false_transit_count`: Transits that contain no vessel's peak.
        - `recorded_duration_s`: The total duration of the files.
    """
    peak_times_s = deployment.peak_times_s
    is_counted = deployment.peak_excesses_db >= _MIN_PEAK_EXCESS_DB
    starts_s, ends_s = np.reshape(intervals_s, (-1, 2)).T[:, :, None]
    # Shape (transits, vessels).
    contains_peak = (starts_s - PEAK_TOLERANCE_S <= peak_times_s) & (
        peak_times_s <= ends_s + PEAK_TOLERANCE_S
    )
    match_mask = contains_peak & is_counted
    has_single_vessel = match_mask.sum(axis=1) == 1
    return collections.Counter(
        vessel_count=int(is_counted.sum()),
        detected_count=int(match_mask[has_single_vessel].any(axis=0).sum()),
        merged_count=int(match_mask[~has_single_vessel].any(axis=0).sum()),
        false_transit_count=int((~contains_peak.any(axis=1)).sum()),
        recorded_duration_s=sum(len(samples) for _, samples in deployment.files) // SAMPLE_RATE,
    )


def _mix_waveform(
    samples: np.ndarray, start_s: int, waveform: np.ndarray, gains: np.ndarray
) -> None:
    """Add `waveform` to `samples` in place from `start_s`, scaled by the per-second `gains`."""
    times_s = np.arange(len(waveform)) / SAMPLE_RATE
    waveform = waveform * np.interp(times_s, np.arange(len(gains)), gains)
    start_sample = start_s * SAMPLE_RATE
    destination = samples[max(start_sample, 0) : start_sample + len(waveform)]
    destination += waveform[max(-start_sample, 0) :][: len(destination)]


def _mix_interference(
    samples: np.ndarray, source_audio: SourceAudio, rng: np.random.Generator
) -> None:
    """Add two rain showers, one interval of whale song and a constant hum to `samples` in place."""
    duration_s = len(samples) // SAMPLE_RATE
    rain_clips = [
        clip for name, clip in source_audio.weather_clips.items() if "rain" in name.lower()
    ]
    for shower_duration_s in rng.integers(300, 900, 2):
        shower_gains = 10 ** (rng.uniform(3, 12) / 20) * np.hanning(shower_duration_s)
        rain_clip = rain_clips[rng.integers(len(rain_clips))]
        rain_noise = synthesize_matching_noise(rain_clip, shower_duration_s, rng)
        _mix_waveform(
            samples, rng.integers(duration_s - shower_duration_s), rain_noise, shower_gains
        )

    song_clip = source_audio.song_clips[rng.integers(len(source_audio.song_clips))]
    song_waveform = splice_random_excerpts([song_clip], _SONG_DURATION_S, rng)
    song_start_s = rng.integers(duration_s - _SONG_DURATION_S)
    song_gains = rng.uniform(1, 3) * np.hanning(_SONG_DURATION_S) ** 0.3
    _mix_waveform(samples, song_start_s, song_waveform, song_gains)

    mains_harmonics_hz = rng.choice([50, 60]) * np.arange(1, rng.integers(3, 12))
    extra_tones_hz = rng.integers(800, 12_000, 2) / 10
    hum = np.zeros(10 * SAMPLE_RATE)  # Every multiple of 0.1 Hz is periodic in 10 s.
    for frequency_hz in (*mains_harmonics_hz, *extra_tones_hz):
        phases = 2 * np.pi * frequency_hz * np.arange(len(hum)) / SAMPLE_RATE
        hum += rng.uniform(0.05, 0.4) * np.sin(phases)
    samples += np.resize(hum.astype(np.float32), len(samples))


def _mix_vessel(
    samples: np.ndarray,
    source_audio: SourceAudio,
    closest_approach_s: int,
    background_gain: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Add a random vessel to `samples` in place, with spherical spreading along a straight track.

    Returns:
        The times in seconds from the deployment's start, and the vessel's gain at each time.
    """
    offsets_s = np.arange(_PASSAGE_DURATION_S) - _PASSAGE_DURATION_S // 2
    peak_gain = np.sqrt(10 ** (rng.uniform(6, 20) / 10) - 1) * background_gain
    relative_distances = np.hypot(1, offsets_s / rng.uniform(30, 120))
    gains = peak_gain / relative_distances * np.hanning(_PASSAGE_DURATION_S) ** 0.5
    clips = source_audio.vessel_clips[rng.choice(list(source_audio.vessel_clips))]
    times_s = closest_approach_s + offsets_s
    _mix_waveform(samples, times_s[0], splice_random_excerpts(clips, len(times_s), rng), gains)
    return times_s, gains
