"""Input features of the vessel detector: narrowband spectra and burstiness of 5 s blocks."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from uatr_keras.audio.windowing import has_interior_signal

BLOCK_DURATION_S = 5.0
MIN_DURATION_S = 2.0
BIN_WIDTH_HZ = 2
MAX_FREQUENCY_HZ = 1500
NUM_BINS = MAX_FREQUENCY_HZ // BIN_WIDTH_HZ
# The bins that contain most of a vessel's machinery tones.
LOW_BAND = slice(20 // BIN_WIDTH_HZ, 500 // BIN_WIDTH_HZ)

# Bins further below the low band's median contain only spectral leakage, for example above the
# Nyquist frequency of the recorder.
_DYNAMIC_RANGE_DB = 50
_SILENCE_DB = -200
_BLOCKS_PER_BATCH = 4
_MIN_FRAME_COUNT = 7  # The number of frames in `MIN_DURATION_S`.
_DROPOUT_PROBES_PER_FRAME = 50
_WHITENING_FILTER_BINS = 15


@dataclass(frozen=True)
class TonalFeatures:
    """Features of consecutive blocks of `BLOCK_DURATION_S`. The last block ends with the audio.

    Attributes:
        half_spectra_db: `(blocks, 2, NUM_BINS)`, the mean spectrum of the first and the second
            half of each block. The halves have no sample in common.
        burstiness_db: `(blocks,)`, the standard deviation of the detrended low-band level within
            each block. It is infinite for a silent block.
    """

    half_spectra_db: np.ndarray
    burstiness_db: np.ndarray

    @classmethod
    def create_empty(cls) -> "TonalFeatures":
        """Return features with no blocks."""
        return cls(np.empty((0, 2, NUM_BINS), np.float16), np.empty(0))

    @classmethod
    def concatenate(cls, chunks: Sequence["TonalFeatures"]) -> "TonalFeatures":
        """Join one or more `chunks` along the block axis."""
        return cls(
            np.concatenate([chunk.half_spectra_db for chunk in chunks]),
            np.concatenate([chunk.burstiness_db for chunk in chunks]),
        )

    @property
    def is_silent(self) -> np.ndarray:
        """`(blocks,)`, True for each block that is silent or not finite."""
        return np.isinf(self.burstiness_db)

    def __getitem__(self, block_slice: slice) -> "TonalFeatures":
        return TonalFeatures(self.half_spectra_db[block_slice], self.burstiness_db[block_slice])

    def __len__(self) -> int:
        return len(self.burstiness_db)


class TonalFeatureExtractor:
    """Computes `TonalFeatures` incrementally, with a sample buffer of constant size.

    Args:
        sample_rate: Rate of the samples passed to `add_samples`, in Hz.
    """

    def __init__(self, sample_rate: int) -> None:
        self._block_length = round(BLOCK_DURATION_S * sample_rate)
        self._min_length = round(MIN_DURATION_S * sample_rate)
        self._hann_window = np.hanning(round(sample_rate / BIN_WIDTH_HZ)).astype(np.float32)
        self._buffer = np.empty((_BLOCKS_PER_BATCH + 1) * self._block_length, np.float32)
        # `_buffer[_read_offset:_write_offset]` contains the unprocessed samples.
        self._read_offset = 0
        self._write_offset = 0
        self._pending_chunks = [TonalFeatures.create_empty()]

    def add_samples(self, samples: np.ndarray) -> None:
        """Append `samples`, a 1-D array of any length, and process each full batch of blocks."""
        while len(samples):
            batch_end = self._read_offset + _BLOCKS_PER_BATCH * self._block_length
            copy_count = min(len(samples), batch_end - self._write_offset)
            copy_end = self._write_offset + copy_count
            self._buffer[self._write_offset : copy_end] = samples[:copy_count]
            self._write_offset = copy_end
            samples = samples[copy_count:]
            if self._write_offset == batch_end:
                self._process_complete_blocks()

    def pop_features(self) -> TonalFeatures:
        """Return the features of the blocks that were completed since the previous call."""
        self._process_complete_blocks()
        features = TonalFeatures.concatenate(self._pending_chunks)
        self._pending_chunks = [TonalFeatures.create_empty()]
        return features

    def flush_features(self) -> TonalFeatures:
        """Return the remaining features at the end of the audio.

        A remainder of at least `MIN_DURATION_S` produces a final block, which overlaps its
        predecessor. Audio shorter than `MIN_DURATION_S` produces no blocks.
        """
        self._process_complete_blocks()
        if self._write_offset - self._read_offset >= self._min_length:
            final_block = self._buffer[: self._write_offset][None, -self._block_length :]
            self._pending_chunks.append(self._extract_features(final_block))
        return self.pop_features()

    def _process_complete_blocks(self) -> None:
        remainder_length = (self._write_offset - self._read_offset) % self._block_length
        end_offset = self._write_offset - remainder_length
        if end_offset <= self._read_offset:
            return
        blocks = self._buffer[self._read_offset : end_offset].reshape(-1, self._block_length)
        self._pending_chunks.append(self._extract_features(blocks))
        # Retain one processed block, because the final block may overlap it.
        retained_samples = self._buffer[end_offset - self._block_length : self._write_offset]
        self._buffer[: len(retained_samples)] = retained_samples
        self._read_offset = self._block_length
        self._write_offset = len(retained_samples)

    def _extract_features(self, blocks: np.ndarray) -> TonalFeatures:
        """Compute the features of `blocks`, which has shape `(blocks, samples)`."""
        half_spectra_db = np.full((len(blocks), 2, NUM_BINS), _SILENCE_DB, np.float16)
        burstiness_db = np.full(len(blocks), np.inf)
        signal_indices = np.flatnonzero([has_interior_signal(block) for block in blocks])
        if not len(signal_indices):
            return TonalFeatures(half_spectra_db, burstiness_db)
        if len(signal_indices) < len(blocks):
            blocks = blocks[signal_indices]

        power, is_valid_frame = self._compute_power_spectra(blocks)
        # Blocks without dropouts form one batch. A block with dropouts is processed separately.
        is_intact = is_valid_frame.all(axis=1)
        batches = [(signal_indices[is_intact], power[is_intact])]
        batches += [
            (signal_indices[[index]], power[index, is_valid_frame[index]][None])
            for index in np.flatnonzero(~is_intact)
        ]
        for block_indices, batch_power in batches:
            if len(batch_power) and batch_power.shape[1] >= _MIN_FRAME_COUNT:
                half_spectra_db[block_indices] = _compute_half_spectra_db(batch_power)
                burstiness_db[block_indices] = _compute_burstiness_db(batch_power[..., LOW_BAND])
        return TonalFeatures(half_spectra_db, burstiness_db)

    def _compute_power_spectra(self, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the power `(blocks, frames, bins)`, and a mask of the frames without dropouts."""
        frame_length = len(self._hann_window)
        centered_blocks = blocks - blocks.mean(axis=1, keepdims=True)
        frames = np.lib.stride_tricks.sliding_window_view(centered_blocks, frame_length, axis=1)
        frames = frames[:, :: frame_length // 2]
        spectra = fft.rfft(frames * self._hann_window, overwrite_x=True)[..., :NUM_BINS]
        power = spectra.real**2 + spectra.imag**2 + 10 ** (_SILENCE_DB / 10)
        # A recorder that drops samples writes zeros, which would distort the mean spectrum.
        block_std = np.sqrt(
            np.einsum("ij,ij->i", centered_blocks, centered_blocks) / centered_blocks.shape[1]
        )
        frame_ranges = np.ptp(frames[..., :: frame_length // _DROPOUT_PROBES_PER_FRAME], axis=2)
        return power, frame_ranges > block_std[:, None] / 1000


def _compute_half_spectra_db(power: np.ndarray) -> np.ndarray:
    """Average `power`, `(blocks, frames, bins)`, in dB over each half of the frames."""
    power_db = 10 * np.log10(power)
    half_length = (power.shape[1] - 1) // 2
    half_spectra_db = np.full((len(power), 2, NUM_BINS), -np.inf, np.float32)
    for half_index, frames_db in enumerate((power_db[:, :half_length], power_db[:, -half_length:])):
        half_spectra_db[:, half_index, : power.shape[2]] = frames_db.mean(axis=1)
    low_band_db = half_spectra_db[..., LOW_BAND].reshape(len(power), -1)
    floor_db = np.median(low_band_db, axis=1)[:, None, None] - _DYNAMIC_RANGE_DB
    return np.maximum(half_spectra_db, floor_db)


def _compute_burstiness_db(power: np.ndarray) -> np.ndarray:
    """Return each block's standard deviation of the detrended level of `power`.

    The result is the maximum over the raw and the whitened spectrum, so that strong low-frequency
    noise cannot mask an animal call at a higher frequency.
    """
    median_spectrum = np.median(power, axis=1, keepdims=True)
    envelope = ndimage.uniform_filter1d(median_spectrum, _WHITENING_FILTER_BINS)
    levels_db = 10 * np.log10([power.sum(axis=2), (power / envelope).sum(axis=2)])
    return np.std(levels_db @ _make_detrending_matrix(power.shape[1]), axis=2).max(axis=0)


@functools.cache
def _make_detrending_matrix(frame_count: int) -> np.ndarray:
    """Return the projection that removes a quadratic trend from `frame_count` values.

    The level of a nearby vessel varies smoothly, which must not count as a burst.
    """
    basis = np.vander(np.linspace(-1, 1, frame_count), 3)
    return np.eye(frame_count) - basis @ np.linalg.pinv(basis)
