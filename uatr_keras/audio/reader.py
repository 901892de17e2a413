"""Reading of one channel of an audio file or array as float32 samples."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from uatr_keras.audio.decoders import DecodingError, FfmpegDecoder, open_decoder
from uatr_keras.errors import AudioError, UatrError
from uatr_keras.settings import MAX_CHANNELS, MAX_SAMPLE_RATE, MIN_SAMPLE_RATE
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items

_INT16_SCALE = 2**-15
_MAX_LISTED_FILES = 20


def validate_audio_format(
    source_name: str, sample_rate: float, channel_count: int, channel: int
) -> None:
    """Check that an audio source is within the supported limits and has the requested channel.

    Args:
        source_name: Path or description that starts the error message.
        sample_rate: Sample rate of the source in Hz.
        channel_count: Number of channels in the source.
        channel: 1-based index of the channel to read.

    Raises:
        AudioError: `sample_rate`, `channel_count` or `channel` is out of range.
    """
    if not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise AudioError(
            f"{source_name} has a sample rate of {sample_rate} Hz, outside the supported range of "
            f"{MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz."
        )
    if channel_count > MAX_CHANNELS:
        raise AudioError(
            f"{source_name} has {channel_count} channels, above the limit of {MAX_CHANNELS}."
        )
    if not 1 <= channel <= channel_count:
        raise AudioError(
            f"{source_name} has no channel {channel}: --channel must be between 1 and "
            f"{channel_count}."
        )


class AudioFile:
    """One channel of an audio file, read to the end of its data regardless of its header.

    Args:
        path: File to read.
        channel: 1-based channel index, or None for the mean of all channels.

    Attributes:
        sample_rate: Sample rate of the file in Hz.
        frame_count: Length in frames, or None until decoding has determined it.

    Raises:
        AudioError: The file cannot be opened, or fails `validate_audio_format`.
    """

    def __init__(self, path: Path, channel: int | None = 1) -> None:
        self.path = path
        self.channel = channel
        try:
            _require_nonempty_file(path)
            self._decoder = open_decoder(path)
        except (DecodingError, OSError) as error:
            reason = f"{error.strerror}." if isinstance(error, OSError) else error
            raise AudioError(f"{path} cannot be read as audio: {reason}") from None
        self.sample_rate = self._decoder.sample_rate
        self.frame_count = self._decoder.frame_count
        self._warning = ""
        validate_audio_format(
            str(path), self.sample_rate, self._decoder.channel_count, channel or 1
        )

    @property
    def decode_warning(self) -> str | None:
        """The path and a recoverable defect in the audio decoded so far, or None."""
        warning = self._decoder.warning or self._warning
        return f"{self.path} ({warning})" if warning else None

    def iter_blocks(self, start_s: float = 0.0, end_s: float | None = None) -> Iterator[np.ndarray]:
        """Decode an interval of the file. If libsndfile fails, continue with FFmpeg.

        Args:
            start_s: Start of the interval, relative to the start of the file.
            end_s: End of the interval, or None for the end of the file.

        Yields:
            Consecutive float32 blocks of shape `(samples,)`, at the file's sample rate.

        Raises:
            AudioError: The interval contains no audio, or FFmpeg cannot decode the remainder.
        """
        start_frame = round(start_s * self.sample_rate)
        end_frame = math.inf if end_s is None else round(end_s * self.sample_rate)
        offset = start_frame
        for is_fallback in (False, True):
            try:
                if is_fallback:
                    self._decoder = FfmpegDecoder(self.path)
                for block in self._decode_range(offset, end_frame):
                    offset += len(block)
                    yield block
                break
            except (DecodingError, OSError) as error:
                self._warning = f"damaged after {offset / self.sample_rate:.1f} s"
                if is_fallback or isinstance(self._decoder, FfmpegDecoder):
                    raise AudioError(f"{self.path} is {self._warning}: {error}") from None
        if offset == start_frame:
            qualifier = f" after {start_s:g} s" if start_frame else ""
            raise AudioError(f"{self.path} contains no audio{qualifier}.")
        self._record_truncation(offset, end_frame)

    def _decode_range(self, start_frame: int, end_frame: float) -> Iterator[np.ndarray]:
        """Yield the selected channel from `start_frame` to `end_frame`, scaled to float32."""
        for offset, block in self._decoder.iter_blocks(start_frame, end_frame):
            start_index = max(start_frame - offset, 0)
            end_index = int(max(min(end_frame - offset, len(block)), 0))
            frames = block[start_index:end_index]
            if len(frames):
                scale = np.float32(_INT16_SCALE if block.dtype == np.int16 else 1)
                if self.channel is None:
                    yield frames.mean(axis=1, dtype=np.float32) * scale
                else:
                    yield frames[:, self.channel - 1] * scale
            if offset + len(block) >= end_frame:
                return

    def _record_truncation(self, decoded_end_frame: int, requested_end_frame: float) -> None:
        """Set the warning if decoding ended early: by over 0.1 s, or by any amount after damage."""
        declared_frame_count = self.frame_count or 0
        missing_frames = min(declared_frame_count, requested_end_frame) - decoded_end_frame
        tolerance_frames = 0 if self._warning else self.sample_rate / 10
        if missing_frames > tolerance_frames:
            self._warning = (
                f"truncated at {decoded_end_frame / self.sample_rate:.1f} of "
                f"{declared_frame_count / self.sample_rate:.1f} s"
            )

    def get_duration_s(self) -> float:
        """Return the duration, decoding the file if its header does not declare one.

        Raises:
            AudioError: Decoding was required and failed.
        """
        if self.frame_count is None:
            self.frame_count = sum(map(len, self.iter_blocks()))
        return self.frame_count / self.sample_rate

    def estimate_duration_s(self) -> float:
        """Return the approximate duration without decoding, or 0 if that is not possible."""
        if self.frame_count is not None:
            return self.get_duration_s()
        try:
            return FfmpegDecoder(self.path).estimate_duration_s()
        except DecodingError:
            return 0.0


def _require_nonempty_file(path: Path) -> None:
    """Raise `DecodingError` if `path` is a directory, a pipe or an empty file."""
    # Unlike Path.is_dir, this function returns False if permission is denied.
    if os.path.isdir(path):  # noqa: PTH112
        raise DecodingError("The path is a directory that cannot be listed.")
    if path.is_fifo() or (str(path) == "-" and not path.exists()):
        raise DecodingError(
            "The path is a pipe. Only predict reads a pipe, from standard input with the path -."
        )
    if not path.stat().st_size:
        raise DecodingError("The file is empty.")


def diagnose_damaged_files(decode_warnings: Iterable[str | None]) -> Diagnostics:
    """Combine the decode warnings of several files.

    Args:
        decode_warnings: Values of `AudioFile.decode_warning`. None and duplicates are ignored.

    Returns:
        One diagnostic that lists the damaged files, or an empty tuple if there are none.
    """
    return diagnose_items(
        Category.DAMAGED_INPUT,
        "These files are damaged, so only their decodable audio was used",
        dict.fromkeys(filter(None, decode_warnings)),
        max_listed=_MAX_LISTED_FILES,
    )


def extract_channel(waveform: np.ndarray, sample_rate: float, channel: int = 1) -> np.ndarray:
    """Select one channel of `waveform` and convert it to float32.

    Args:
        waveform: Floats or integers of shape `(samples,)`, `(samples, channels)` or
            `(channels, samples)`. The longer axis is time.
        sample_rate: Sample rate in Hz, which is only validated.
        channel: 1-based channel index.

    Returns:
        Samples of shape `(samples,)`. Integers are scaled from their type's range to [-1, 1].

    Raises:
        UatrError: `waveform` is empty, has another rank or dtype, or fails `validate_audio_format`.
    """
    waveform = np.asarray(waveform)
    if waveform.ndim not in (1, 2) or not waveform.size or waveform.dtype.kind not in "fiu":
        raise UatrError(
            "A waveform must be a non-empty 1-D or 2-D numeric array, got "
            f"dtype={waveform.dtype}, shape={waveform.shape}."
        )
    waveform = np.atleast_2d(waveform)
    channels = waveform.T if len(waveform) > waveform.shape[1] else waveform
    validate_audio_format("The waveform", sample_rate, len(channels), channel)
    samples = channels[channel - 1].astype(np.float32)
    if waveform.dtype.kind == "f":
        return samples
    full_scale = 2.0 ** (8 * waveform.dtype.itemsize - 1)
    samples = samples / full_scale
    return samples - 1 if waveform.dtype.kind == "u" else samples
