"""Sound levels for each minute, in bands of one hundredth of a decade.

Power is the mean square of samples in [-1, 1], so a full-scale sine has a level of -3 dB.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import fft

from uatr_keras.audio.timestamps import FileTimestamp

# Groups of `BANDS_PER_DECIDECADE` bands form the decidecade bands from 10 Hz to 1 MHz.
BAND_EDGES_HZ = 10 ** (0.95 + np.arange(511) / 100)
BAND_CENTERS_HZ = np.sqrt(BAND_EDGES_HZ[:-1] * BAND_EDGES_HZ[1:])
BANDS_PER_DECIDECADE = 10
_NOMINAL_FREQUENCIES_HZ = (10, 12.5, 16, 20, 25, 31.5, 40, 50, 63, 80)
_FRAMES_PER_BATCH = 4
_SIGNAL_PROBE_STRIDE = 7


def format_nominal_frequency(decidecade_index: int) -> str:
    """Return the nominal frequency in Hz, such as "63", of `decidecade_index`. Index 0 is 10 Hz."""
    decade, index_in_decade = divmod(decidecade_index, len(_NOMINAL_FREQUENCIES_HZ))
    return f"{_NOMINAL_FREQUENCIES_HZ[index_in_decade] * 10**decade:.7g}"


@dataclass(frozen=True)
class MinuteLevels:
    """The band power of one file, for each clock minute that contains a signal.

    Attributes:
        minute_indices: Minutes since the clock minute in which the file starts, `(minutes,)`.
        durations_s: Measured duration of each minute, excluding digital silence, `(minutes,)`.
        band_power: Mean power, `(minutes, bands)`, up to the band at the Nyquist frequency.
    """

    minute_indices: np.ndarray
    durations_s: np.ndarray
    band_power: np.ndarray


class LevelMeter:
    """An incremental meter for the `MinuteLevels` of one file.

    Frames last about 1.25 s and start every second, so that fades span the second boundaries.
    The first frame is shortened, so that its fade-in lies entirely inside the file.

    Args:
        sample_rate: Sample rate of the file in Hz.
        timestamp: Timestamp of the file, which determines the minute boundaries.
    """

    def __init__(self, sample_rate: float, timestamp: FileTimestamp) -> None:
        self._sample_rate = round(sample_rate)
        self._timestamp = timestamp
        self._fft_size = fft.next_fast_len(self._sample_rate * 5 // 4, real=True)
        self._fade_length = self._fft_size - self._sample_rate
        self._band_count = int(np.searchsorted(BAND_EDGES_HZ[:-1], self._sample_rate / 2))
        start_time = timestamp.start
        self._start_offset_s = start_time.second + start_time.microsecond / 1e6 if start_time else 0

        buffer_length = self._fft_size + (_FRAMES_PER_BATCH - 1) * self._sample_rate
        self._buffer = np.zeros(buffer_length, np.float32)
        self._buffered_count = self._fade_length // 2
        self._frame_count = 0

        self._minute_index = 0
        self._minute_duration_s = 0.0
        self._minute_bin_energy = np.zeros(self._fft_size // 2 + 1)

        self._minute_indices: list[int] = []
        self._durations_s: list[float] = []
        self._band_power_rows: list[np.ndarray] = []

    def add_samples(self, samples: np.ndarray) -> None:
        """Add the next `samples` of the file, a 1-D array of any length."""
        while len(samples):
            start_index = self._buffered_count
            copy_count = min(len(samples), len(self._buffer) - start_index)
            self._buffer[start_index : start_index + copy_count] = samples[:copy_count]
            self._buffered_count += copy_count
            samples = samples[copy_count:]
            if self._buffered_count == len(self._buffer):
                self._consume_frames(_FRAMES_PER_BATCH)

    def finalize_levels(self) -> MinuteLevels:
        """Measure the buffered samples, and return the levels of the entire file."""
        if self._buffered_count >= self._fft_size:
            self._consume_frames((self._buffered_count - self._fade_length) // self._sample_rate)
        start_index = self._fade_length // 2 if self._frame_count == 0 else 0
        if self._buffered_count - start_index >= 2 * self._fade_length:
            self._accumulate_frames(self._buffer[None, start_index : self._buffered_count])
        self._flush_minute()
        return MinuteLevels(
            np.array(self._minute_indices, int),
            np.array(self._durations_s),
            np.reshape(self._band_power_rows, (-1, self._band_count)),
        )

    def _consume_frames(self, frame_count: int) -> None:
        """Measure the first `frame_count` frames of the buffer, and remove them from the buffer."""
        sliding_frames = np.lib.stride_tricks.sliding_window_view(self._buffer, self._fft_size)
        frames = sliding_frames[:: self._sample_rate][:frame_count]
        if self._frame_count == 0:
            self._accumulate_frames(frames[:1, self._fade_length // 2 :])
            frames = frames[1:]
        self._accumulate_frames(frames)
        remainder = self._buffer[frame_count * self._sample_rate : self._buffered_count]
        self._buffer[: len(remainder)] = remainder
        self._buffered_count = len(remainder)

    def _accumulate_frames(self, frames: np.ndarray) -> None:
        """Add the energy of each row of `frames` to the minute that contains its midpoint."""
        if not len(frames):
            return
        taper = _make_taper(frames.shape[1], self._fade_length)
        with np.errstate(invalid="ignore", over="ignore"):
            tapered_frames = frames - frames.mean(axis=1, keepdims=True)
            tapered_frames *= taper
            signal_mask = _compute_signal_mask(frames)
            spectra = fft.rfft(tapered_frames, self._fft_size, overwrite_x=True)
            # Each row interleaves the squared real and imaginary parts of a spectrum.
            squared_spectra = spectra.view(np.float32)
            np.square(squared_spectra, out=squared_spectra)
        midpoints_s = self._frame_count + 0.5 + np.arange(len(frames))
        elapsed_s = self._timestamp.compute_elapsed_s(midpoints_s)
        minute_indices = (self._start_offset_s + elapsed_s) // 60
        self._frame_count += len(frames)
        for minute_index, row, has_signal in zip(
            minute_indices, squared_spectra, signal_mask, strict=True
        ):
            if minute_index != self._minute_index:
                self._flush_minute()
                self._minute_index = int(minute_index)
            if has_signal and np.isfinite(row[0]):
                self._minute_bin_energy += row[::2] + row[1::2]
                self._minute_duration_s += (len(taper) - self._fade_length) / self._sample_rate

    def _flush_minute(self) -> None:
        """Append the band power of the current minute, if it has any signal, and reset it."""
        if self._minute_duration_s:
            bin_count = len(self._minute_bin_energy)
            bin_edges_hz = (np.arange(bin_count + 1) - 0.5) * self._sample_rate / self._fft_size
            band_edges_hz = BAND_EDGES_HZ[: self._band_count + 1]
            # The sum runs from high to low frequencies. In the other direction, strong
            # low-frequency noise would exhaust the precision of the bands above it.
            cumulative_energy = np.r_[np.cumsum(self._minute_bin_energy[::-1])[::-1], 0]
            band_power = -np.diff(np.interp(band_edges_hz, bin_edges_hz, cumulative_energy))
            band_power *= 2 / (self._fft_size * self._minute_duration_s * self._sample_rate)
            self._minute_indices.append(self._minute_index)
            self._durations_s.append(self._minute_duration_s)
            self._band_power_rows.append(band_power.astype(np.float32))
        self._minute_bin_energy[:] = 0
        self._minute_duration_s = 0.0


@functools.lru_cache(16)
def _make_taper(frame_length: int, fade_length: int) -> np.ndarray:
    """Return a flat window with Vorbis fades.

    The squares of two overlapping fades sum to 1, so all samples have equal weight.
    """
    phases = np.pi / 2 * (np.arange(fade_length) + 0.5) / fade_length
    fade_in = np.sin(np.pi / 2 * np.sin(phases) ** 2)
    flat_top = np.ones(frame_length - 2 * fade_length)
    return np.concatenate([fade_in, flat_top, fade_in[::-1]]).astype(np.float32)


def _compute_signal_mask(frames: np.ndarray) -> np.ndarray:
    """Return a mask of the `frames` whose central half is not constant, as it is in a dropout."""
    margin = frames.shape[1] // 4
    return np.ptp(frames[:, margin:-margin:_SIGNAL_PROBE_STRIDE], axis=1) > 0
