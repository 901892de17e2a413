"""Resampling, filtering and framing of audio streams, for all model input."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from uatr_keras.audio.reader import AudioFile
from uatr_keras.settings import FrontEnd

# A window with a lower standard deviation, 120 dB below full scale, has no signal to classify.
SILENCE_STD = 1e-6
# The fast path of `has_valid_signal` takes the range of every 257th sample. Its limits on that
# range and on the sum exclude NaN, infinity and values that would overflow the variance.
_PROBE_STRIDE = 257
_MAX_PROBE_RANGE = 1e9
_MAX_SAMPLE_SUM = 1e15


@dataclass(frozen=True)
class AudioStream:
    """One channel of audio that may still be arriving.

    Attributes:
        blocks: Consecutive float32 arrays of shape `(samples,)` and of any length.
        sample_rate: Sample rate in Hz.
    """

    blocks: Iterable[np.ndarray]
    sample_rate: float


class WindowReader:
    """An iterable of `(start_s, window)` pairs, resampled to the front end's sample rate.

    Args:
        source: Audio file or stream.
        front_end: Provides the sample rate and the window length.
        channel: 1-based channel index in a file.
        hop_s: Interval between window starts. Defaults to the window length.
        start_s: Offset in a file at which reading starts.
        end_s: Offset in a file at which reading stops, or None for its end.
        include_tail: Whether to add a final window that ends at the end of the audio.
        taps: Coefficients of a symmetric FIR filter to apply after resampling.
        on_decoded: Called with each decoded block and its sample rate, before resampling.
        on_samples: Called once with each resampled and filtered block.

    Attributes:
        sample_rate: Sample rate of the source in Hz, or 0 before the first block.
        duration_s: Duration that has been decoded so far.
        decode_warning: `AudioFile.decode_warning`, after the iteration has finished.

    Raises:
        AudioError: During iteration, if the file cannot be read. The windows that precede the
            damage are yielded first.
    """

    def __init__(
        self,
        source: Path | AudioStream,
        front_end: FrontEnd,
        *,
        channel: int = 1,
        hop_s: float | None = None,
        start_s: float = 0.0,
        end_s: float | None = None,
        include_tail: bool = False,
        taps: np.ndarray | None = None,
        on_decoded: Callable[[np.ndarray, float], object] | None = None,
        on_samples: Callable[[np.ndarray], None] | None = None,
    ) -> None:
        self.source = source
        self.front_end = front_end
        self.channel = channel
        self.hop_s = hop_s
        self.start_s = start_s
        self.end_s = end_s
        self.include_tail = include_tail
        self.taps = taps
        self.on_decoded = on_decoded
        self.on_samples = on_samples
        self.sample_rate: float = 0
        self.duration_s = 0.0
        self.decode_warning: str | None = None

    def __iter__(self) -> Iterator[tuple[float, np.ndarray]]:
        if isinstance(self.source, AudioStream):
            yield from self._iter_windows(self.source)
            return
        audio_file = AudioFile(self.source, self.channel)
        blocks = audio_file.iter_blocks(self.start_s, self.end_s)
        yield from self._iter_windows(AudioStream(blocks, audio_file.sample_rate))
        self.decode_warning = audio_file.decode_warning

    def _iter_windows(self, stream: AudioStream) -> Iterator[tuple[float, np.ndarray]]:
        target_rate = self.front_end.sample_rate
        window_length = self.front_end.segment_samples
        hop_length = round(self.hop_s * target_rate) if self.hop_s else window_length
        blocks = self._track_decoded_blocks(stream)
        blocks = resample_stream(blocks, stream.sample_rate, target_rate)
        if self.taps is not None:
            blocks = filter_stream(blocks, self.taps)
        blocks = self._notify_resampled_blocks(blocks)
        windows = frame_stream(blocks, window_length, hop_length, include_tail=self.include_tail)
        for start_sample, window in windows:
            yield self.start_s + start_sample / target_rate, window

    def _track_decoded_blocks(self, stream: AudioStream) -> Iterator[np.ndarray]:
        """Yield the blocks of `stream`, updating `duration_s` and calling `on_decoded`."""
        sample_count = 0
        for block in stream.blocks:
            sample_count += len(block)
            self.sample_rate = stream.sample_rate
            self.duration_s = sample_count / stream.sample_rate
            if self.on_decoded:
                self.on_decoded(block, stream.sample_rate)
            yield block

    def _notify_resampled_blocks(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield `blocks`, calling `on_samples` with each."""
        for block in blocks:
            if self.on_samples:
                self.on_samples(block)
            yield block


def resample_stream(
    blocks: Iterable[np.ndarray], source_rate: float, target_rate: int
) -> Iterator[np.ndarray]:
    """Resample `blocks` from `source_rate` to `target_rate`, independently of block boundaries.

    Args:
        blocks: Consecutive float32 arrays of shape `(samples,)`.
        source_rate: Sample rate of `blocks` in Hz.
        target_rate: Sample rate of the output in Hz.

    Yields:
        Consecutive float32 blocks, some of which may be empty.
    """
    if source_rate == target_rate:
        yield from blocks
        return
    resampler = soxr.ResampleStream(source_rate, target_rate, 1, dtype="float32")
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def filter_stream(blocks: Iterable[np.ndarray], taps: np.ndarray) -> Iterator[np.ndarray]:
    """Apply a zero-phase FIR filter to a stream.

    Args:
        blocks: Consecutive arrays of shape `(samples,)`. Each end is padded with its local mean.
        taps: An odd number of symmetric filter coefficients.

    Yields:
        Filtered blocks with the same total length as `blocks`.
    """
    from scipy.signal import oaconvolve

    padding_length = len(taps) // 2
    buffer = None
    for block in blocks:
        if not len(block):
            continue
        if buffer is None:
            buffer = np.full(padding_length, block.mean())
        buffer = np.concatenate([buffer, block])
        if len(buffer) >= len(taps):
            yield oaconvolve(buffer, taps, "valid")
            buffer = buffer[1 - len(taps) :]
    if buffer is not None and len(buffer) > padding_length:
        padding = np.full(padding_length, buffer.mean())
        yield oaconvolve(np.concatenate([buffer, padding]), taps, "valid")


def frame_stream(
    blocks: Iterable[np.ndarray], window_length: int, hop_length: int, *, include_tail: bool = False
) -> Iterator[tuple[int, np.ndarray]]:
    """Split a stream into windows of equal length.

    A stream that is shorter than one window is repeated to fill it, because zero padding would
    change its level and spectrum.

    Args:
        blocks: Consecutive arrays of shape `(samples,)`.
        window_length: Number of samples in a window.
        hop_length: Number of samples between window starts.
        include_tail: Whether to add a final window that ends at the end of the stream.

    Yields:
        The index of each window's first sample, and the window with shape `(window_length,)`.
    """
    buffer = np.empty(0, np.float32)
    buffer_offset = 0
    start_sample = 0
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while start_sample + window_length <= buffer_offset + len(buffer):
            start_index = start_sample - buffer_offset
            yield start_sample, buffer[start_index : start_index + window_length]
            start_sample += hop_length
        discarded_count = max(len(buffer) - window_length, 0)
        buffer = buffer[discarded_count:]
        buffer_offset += discarded_count
    if start_sample == 0:
        yield 0, np.resize(buffer, window_length)
    elif include_tail and buffer_offset > start_sample - hop_length:
        yield buffer_offset, buffer


def has_valid_signal(window: np.ndarray) -> bool:
    """Return whether `window` is finite and its standard deviation exceeds `SILENCE_STD`."""
    with np.errstate(invalid="ignore", over="ignore"):
        # Two samples that differ by more than this bound imply a sufficient standard deviation,
        # and are much faster to find.
        min_range = SILENCE_STD * math.sqrt(2 * len(window))
        if min_range < np.ptp(window[::_PROBE_STRIDE]) < _MAX_PROBE_RANGE:
            return bool(abs(window.sum()) < _MAX_SAMPLE_SUM)
        return bool(SILENCE_STD < window.std() < math.inf)


def has_interior_signal(window: np.ndarray) -> bool:
    """Return whether `window` is finite and has a valid signal in its central three quarters.

    A failed hydrophone outputs a constant, which resampling turns into a click at each end of the
    file. The margins exclude those clicks.
    """
    margin = len(window) // 8
    interior = window[margin : len(window) - margin]
    return has_valid_signal(interior) and bool(np.isfinite(window.sum()))
