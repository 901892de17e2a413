"""Hashes that identify audio after it has been renamed, trimmed or transcoded.

Models and prepared datasets store these hashes, so their values must not change.
"""

import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from uatr_keras.audio.reader import AudioFile

LANDMARK_HASH_BYTES = 6
_LANDMARK_SAMPLES = 64
# A landmark with no more distinct values than this is too common to identify a recording.
_MAX_TRIVIAL_VALUE_COUNT = _LANDMARK_SAMPLES // 8
# A landmark starts at the peak of a frame, if no frame within this distance has a higher peak.
_PEAK_RADIUS_FRAMES = 3
_LANDMARK_FRAMES_PER_S = 4
_INT16_FULL_SCALE = 2**15

_PERCEPTUAL_HASH_BYTES = 32
_PERCEPTUAL_BAND_COUNT = 129
# Above the frequencies that MP3 distorts, and below the cutoff of the lowest sample rates in use.
_PERCEPTUAL_BINS_HZ = slice(200, 845)
# Frames last 1 s, because a codec may delay the audio by 0.1 s.
_FRAME_STARTS_S = (0, 0.5, 1)
_ANALYSIS_DURATION_S = 2
# Some recorders start each file with the same tones, so the start of a long file is skipped.
_SKIPPED_START_S = 10
# An uncommon duration, so that a file and its transcoded copy are both above or both below it.
_LONG_FILE_S = 13.37
# A lower median change in log power indicates silence or a constant signal.
_MIN_MEDIAN_CHANGE = 0.1
_POWER_FLOOR = 1e-30
# The hashes of unrelated audio differ in 50 % of their bits, with a standard deviation of 3 %.
_MAX_DIFFERING_BIT_FRACTION = 0.25
_MIN_WORD_BITS = 8


def hash_samples(blocks: Iterable[np.ndarray]) -> str:
    """Return 16 hex digits that depend only on the samples in `blocks`, not on the container."""
    hasher = hashlib.sha256()
    for block in blocks:
        hasher.update(block.data)
    return hasher.hexdigest()[:16]


class LandmarkHasher:
    """An incremental hasher whose output overlaps that of any exact excerpt of a few seconds.

    A landmark is a run of samples that starts at a local peak, so trimming does not move it.

    Attributes:
        checksum: Sum of the bit patterns of all samples so far.
        hashes: One integer of `LANDMARK_HASH_BYTES` for each landmark so far.
    """

    def __init__(self) -> None:
        self.checksum = 0
        self.hashes: list[int] = []
        self._is_first_block = True

    def add_samples(self, block: np.ndarray, sample_rate: float) -> None:
        """Add the next block to `checksum` and `hashes`.

        Args:
            block: Float32 samples of shape `(samples,)`.
            sample_rate: Sample rate of `block` in Hz.
        """
        self.checksum += int(block.view(np.uint32).sum(dtype=np.uint64))
        frame_length = int(sample_rate // _LANDMARK_FRAMES_PER_S)
        if self._is_first_block:
            # A recorder may produce the same click at the start of every file.
            block = block[frame_length // 4 :]
            self._is_first_block = False
        frames = block[: len(block) // frame_length * frame_length].reshape(-1, frame_length)
        for frame_index in _find_local_maxima(frames.max(axis=1)):
            peak_offset = frame_index * frame_length + frames[frame_index].argmax()
            landmark_hash = _hash_landmark(block[peak_offset : peak_offset + _LANDMARK_SAMPLES])
            if landmark_hash is not None:
                self.hashes.append(landmark_hash)


def _find_local_maxima(peaks: np.ndarray) -> np.ndarray:
    """Return the indices at which `peaks` is maximal within `_PEAK_RADIUS_FRAMES`."""
    # One additional element of padding makes the sliding window valid for empty `peaks`.
    padding = (_PEAK_RADIUS_FRAMES, _PEAK_RADIUS_FRAMES + 1)
    padded_peaks = np.pad(peaks, padding, constant_values=-np.inf)
    neighborhoods = np.lib.stride_tricks.sliding_window_view(padded_peaks, sum(padding))
    return np.flatnonzero(peaks == neighborhoods[: len(peaks)].max(axis=1))


def _hash_landmark(samples: np.ndarray) -> int | None:
    """Hash `samples`, or return None if they have too few distinct values."""
    # Editors save as 16-bit by default, so the quantized samples are preferred. Adding 0
    # normalizes -0.0.
    quantized_samples = np.rint(samples * _INT16_FULL_SCALE) + 0
    for candidate in (quantized_samples, samples):
        if len(set(candidate.tolist())) > _MAX_TRIVIAL_VALUE_COUNT:
            hasher = hashlib.blake2b(candidate.data, digest_size=LANDMARK_HASH_BYTES)
            return int.from_bytes(hasher.digest())
    return None


def compute_perceptual_hash(audio_file: AudioFile) -> str:
    """Compute a hash that is robust to resampling, MP3 compression and gain.

    Each bit indicates whether a band's power increased more than the adjacent band's between two
    frames. Stationary sound cancels out, so two recordings of one vessel have unrelated hashes.

    Args:
        audio_file: File from which 2 s are decoded.

    Returns:
        64 hex digits, or an empty string if the audio is too short, is silent, or has too low a
        sample rate.

    Raises:
        AudioError: The file cannot be decoded.
    """
    frame_length = audio_file.sample_rate
    duration_s = audio_file.get_duration_s()
    start_s = _SKIPPED_START_S if duration_s > _LONG_FILE_S else 0
    end_s = start_s + _ANALYSIS_DURATION_S
    if duration_s < end_s or frame_length // 2 < _PERCEPTUAL_BINS_HZ.stop:
        return ""
    samples = np.nan_to_num(np.concatenate(list(audio_file.iter_blocks(start_s, end_s))))
    samples = np.resize(samples, _ANALYSIS_DURATION_S * frame_length)
    frames = np.array(
        [samples[int(offset_s * frame_length) :][:frame_length] for offset_s in _FRAME_STARTS_S]
    )
    spectra = np.fft.rfft(frames * _make_hann_window(frame_length))[:, _PERCEPTUAL_BINS_HZ]
    bin_power = np.abs(spectra).reshape(len(frames), _PERCEPTUAL_BAND_COUNT, -1) ** 2
    log_band_power = np.log(bin_power.sum(axis=2) + _POWER_FLOOR)
    changes = np.diff(np.diff(log_band_power, axis=0), axis=1)
    if np.median(np.abs(changes)) > _MIN_MEDIAN_CHANGE:
        # Bits are ordered by band, so a band that a codec distorts leaves most words intact.
        return np.packbits(changes.T > 0).tobytes().hex()
    return ""


@functools.lru_cache(8)
def _make_hann_window(window_length: int) -> np.ndarray:
    return np.hanning(window_length).astype(np.float32)


def find_similar_hash_pairs(keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Find the perceptual hashes that belong to the same audio.

    Args:
        keys: Results of `compute_perceptual_hash`. Strings of any other length are ignored.

    Yields:
        Pairs of distinct hashes with a small Hamming distance. A pair may be repeated.
    """
    hashes = sorted({key for key in keys if len(key) == 2 * _PERCEPTUAL_HASH_BYTES})
    hash_bytes = np.frombuffer(bytes.fromhex("".join(hashes)), np.uint8)
    hash_bytes = hash_bytes.reshape(-1, _PERCEPTUAL_HASH_BYTES)
    hash_bits = np.unpackbits(hash_bytes, axis=1)
    max_distance = _MAX_DIFFERING_BIT_FRACTION * hash_bits.shape[1]
    # Similar hashes almost certainly share a word, so only such pairs are compared. The word size
    # grows with the number of hashes, which keeps the cost per hash approximately constant.
    word_bits = max(len(hashes).bit_length(), _MIN_WORD_BITS)
    for start_bit in range(0, hash_bits.shape[1] - word_bits + 1, word_bits // 2):
        words = hash_bits[:, start_bit : start_bit + word_bits] @ (1 << np.arange(word_bits))
        order = np.argsort(words)
        for lag in range(1, len(order)):
            matches = np.flatnonzero(words[order[lag:]] == words[order[:-lag]])
            if not len(matches):
                break
            pairs = np.array([order[matches], order[matches + lag]])
            distances = np.bitwise_count(hash_bytes[pairs[0]] ^ hash_bytes[pairs[1]]).sum(axis=1)
            for left_index, right_index in pairs.T[distances < max_distance]:
                yield hashes[left_index], hashes[right_index]
