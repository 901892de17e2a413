"""Low-latency reading of WAV or raw samples from a pipe.

FFmpeg's WAV demuxer is unsuitable here: it buffers samples until a packet is full, and it either
stops at the declared length or decodes subsequent headers and metadata chunks as samples.
"""

import contextlib
import io
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import soundfile

from uatr_keras.audio.decoders import SAMPLE_BYTES_BY_SUBTYPE, find_data_offset
from uatr_keras.audio.reader import validate_audio_format
from uatr_keras.audio.windowing import AudioStream
from uatr_keras.errors import UatrError
from uatr_keras.settings import RawFormat
from uatr_keras.utils.validation import require

_SOURCE_NAME = "The stream"
_SUBTYPES_BY_RAW_PREFIX = {"s16": "PCM_16", "s24": "PCM_24", "s32": "PCM_32", "f32": "FLOAT"}
_READ_BYTES = 2**20
_MAX_HEADER_BYTES = 2**22
# Zeros that are appended to a header, so that libsndfile opens it before any sample has arrived.
_HEADER_PADDING = bytes(64)
_SIZE_FIELD_BYTES = 4

# The signature of a RIFF, RIFX, RF64 or W64 file, and an incomplete one at the end of the buffer.
_SIGNATURE_BYTES = 12
_SIGNATURE_PATTERN = re.compile(rb"R(IF[FX]|F64)....WAVE|riff\.\x91\xcf\x11\xa5\xd6", re.DOTALL)
_PARTIAL_SIGNATURE_PATTERN = re.compile(
    rb"(R(I|IF|F|F6)?|R(IF[FX]|F64).{0,7}|r|ri|rif|riff.{0,5})\Z", re.DOTALL
)
# The ID of a metadata chunk, after an optional alignment byte.
_METADATA_ID_BYTES = 5
_METADATA_ID_PATTERN = re.compile(rb"\0?(LIST|[iI][dD]3|cue |smpl|bext|iXML|guan|wamd|_PMX|JUNK)")


@dataclass(frozen=True)
class SampleFormat:
    """The encoding of interleaved, uncompressed samples.

    Attributes:
        sample_rate: Sample rate in Hz.
        channel_count: Number of channels.
        subtype: libsndfile's name for the sample type, such as "PCM_16".
        byte_order: "LITTLE" or "BIG".
    """

    sample_rate: int
    channel_count: int
    subtype: str
    byte_order: str

    @classmethod
    def from_raw_format(
        cls, raw_format: RawFormat, sample_rate: float, channel_count: int
    ) -> "SampleFormat":
        """Create a format from the values of `--raw`, `--sample-rate` and `--num-channels`.

        Args:
            raw_format: FFmpeg's name for the sample format, such as "s16le".
            sample_rate: Sample rate in Hz, which is rounded to an integer.
            channel_count: Number of interleaved channels.
        """
        subtype = _SUBTYPES_BY_RAW_PREFIX[raw_format[:3]]
        byte_order = "BIG" if "be" in raw_format else "LITTLE"
        return cls(round(sample_rate), channel_count, subtype, byte_order)


class _PipeReader:
    """A parser for raw samples or consecutive WAVs, which a restarted recording program writes.

    Attributes:
        sample_format: Format of the most recently yielded block. Each WAV header updates it.
    """

    def __init__(self, descriptor: int, sample_format: SampleFormat | None) -> None:
        self._descriptor = descriptor
        self._buffer = b""
        # Sample bytes that remain according to the last header. Negative after the declared end.
        self._remaining_bytes = math.inf
        self.sample_format = sample_format or self._read_wav_header()

    def _fill_buffer(self) -> bool:
        """Append the next available bytes to `self._buffer`. Return False at the end of input."""
        chunk = os.read(self._descriptor, _READ_BYTES)
        self._buffer += chunk
        return bool(chunk)

    def _read_wav_header(self) -> SampleFormat:
        """Read from the pipe until a WAV header is complete, and return its sample format."""
        while len(self._buffer) < _SIGNATURE_BYTES and self._fill_buffer():
            pass
        require(bool(self._buffer), f"{_SOURCE_NAME} contains no audio: it closed after 0 bytes.")
        sample_format = None
        while _SIGNATURE_PATTERN.match(self._buffer):
            sample_format = self._parse_wav_header()
            if sample_format or len(self._buffer) > _MAX_HEADER_BYTES or not self._fill_buffer():
                break
        if sample_format is None or sample_format.subtype not in SAMPLE_BYTES_BY_SUBTYPE:
            raise UatrError(
                f"{_SOURCE_NAME} does not start with the header of an uncompressed WAV. For raw "
                "samples, specify their format and sample rate, as in: "
                "--raw s16le --sample-rate 48000"
            )
        return sample_format

    def _parse_wav_header(self) -> SampleFormat | None:
        """Parse and remove the WAV header from `self._buffer`. Return None if it is incomplete."""
        next_signature = _SIGNATURE_PATTERN.search(self._buffer, 1)
        end_offset = next_signature.start() if next_signature else len(self._buffer)
        padded_file = io.BytesIO(self._buffer[:end_offset] + _HEADER_PADDING)
        with (
            contextlib.suppress(soundfile.LibsndfileError),
            soundfile.SoundFile(padded_file) as sound_file,
        ):
            header_bytes = find_data_offset(sound_file, padded_file)
            if header_bytes <= len(self._buffer):
                is_big_endian = sound_file.endian == "BIG"
                size_field = self._buffer[header_bytes - _SIZE_FIELD_BYTES : header_bytes]
                self._remaining_bytes = int.from_bytes(
                    size_field, "big" if is_big_endian else "little"
                )
                self._buffer = self._buffer[header_bytes:]
                return SampleFormat(
                    sound_file.samplerate,
                    sound_file.channels,
                    sound_file.subtype,
                    "BIG" if is_big_endian else "LITTLE",
                )
        return None

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield float32 blocks of shape `(frames, channels)` as soon as their bytes arrive."""
        is_open = True
        while True:
            if signature := _SIGNATURE_PATTERN.search(self._buffer):
                yield from self._decode_frames(signature.start())
                self._discard_until_signature()
                self.sample_format = self._read_wav_header()
            elif is_open:
                yield from self._decode_frames(self._find_partial_signature())
                is_open = self._fill_buffer()
            else:
                yield from self._decode_frames(len(self._buffer))
                return

    def _discard_until_signature(self) -> None:
        """Remove the metadata or the incomplete frame that precedes the next WAV header."""
        if signature := _SIGNATURE_PATTERN.search(self._buffer):
            self._buffer = self._buffer[signature.start() :]

    def _find_partial_signature(self) -> int:
        """Return the offset of trailing bytes that may start a header, or the buffer's length."""
        search_offset = len(self._buffer) - (_SIGNATURE_BYTES - 1)
        match = _PARTIAL_SIGNATURE_PATTERN.search(self._buffer, search_offset)
        return match.start() if match else len(self._buffer)

    def _decode_frames(self, byte_count: int) -> Iterator[np.ndarray]:
        """Decode and remove the complete frames in the first `byte_count` bytes of the buffer.

        The length in the header ends the samples only if a metadata chunk follows it.
        """
        if 0 <= self._remaining_bytes < byte_count:
            declared_end = int(self._remaining_bytes)
            chunk_id = self._buffer[declared_end : declared_end + _METADATA_ID_BYTES]
            if len(chunk_id) < _METADATA_ID_BYTES or _METADATA_ID_PATTERN.match(chunk_id):
                byte_count = declared_end
        sample_format = self.sample_format
        frame_bytes = SAMPLE_BYTES_BY_SUBTYPE[sample_format.subtype] * sample_format.channel_count
        byte_count -= byte_count % frame_bytes
        if not byte_count:
            return
        raw_file = io.BytesIO(self._buffer[:byte_count])
        self._buffer = self._buffer[byte_count:]
        self._remaining_bytes -= byte_count
        block, _ = soundfile.read(
            raw_file,
            dtype="float32",
            always_2d=True,
            format="RAW",
            samplerate=sample_format.sample_rate,
            channels=sample_format.channel_count,
            subtype=sample_format.subtype,
            endian=sample_format.byte_order,
        )
        yield block


def open_pipe_stream(
    descriptor: int, sample_format: SampleFormat | None, channel: int
) -> AudioStream:
    """Open a pipe as a stream that lasts until the pipe closes, regardless of header lengths.

    Args:
        descriptor: File descriptor of the pipe's read end.
        sample_format: Format of raw samples, or None to wait for a WAV header.
        channel: 1-based channel index.

    Returns:
        A stream that yields the samples of `channel` as soon as they arrive.

    Raises:
        UatrError: The pipe is empty, lacks a required header, or fails `validate_audio_format`.
            Iterating over the stream raises it if a later header changes the sample rate.
    """
    reader = _PipeReader(descriptor, sample_format)
    sample_rate = reader.sample_format.sample_rate
    validate_audio_format(_SOURCE_NAME, sample_rate, reader.sample_format.channel_count, channel)

    def iter_channel_blocks() -> Iterator[np.ndarray]:
        for block in reader.iter_blocks():
            current_sample_rate = reader.sample_format.sample_rate
            require(
                current_sample_rate == sample_rate,
                f"{_SOURCE_NAME} started at {sample_rate} Hz, but a WAV header in it declares "
                f"{current_sample_rate} Hz. The sample rate must be constant.",
            )
            validate_audio_format(_SOURCE_NAME, sample_rate, block.shape[1], channel)
            yield block[:, channel - 1].copy()

    return AudioStream(iter_channel_blocks(), sample_rate)
