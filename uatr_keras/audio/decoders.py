"""libsndfile and FFmpeg decoders with a common interface.

libsndfile is faster, but relies on headers and stops at corrupt data. FFmpeg is the fallback.
"""

import contextlib
import functools
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import soundfile

from uatr_keras.audio.truncation import MAX_PADDING_BYTES, is_truncated
from uatr_keras.storage.hashing import get_file_signature

# Sample size of each fixed-width libsndfile subtype.
SAMPLE_BYTES_BY_SUBTYPE = {
    "PCM_S8": 1,
    "PCM_U8": 1,
    "ULAW": 1,
    "ALAW": 1,
    "PCM_16": 2,
    "PCM_24": 3,
    "PCM_32": 4,
    "FLOAT": 4,
    "DOUBLE": 8,
}
# Default byte order of each libsndfile format that stores its samples contiguously.
_BYTE_ORDERS_BY_FORMAT = {
    "WAV": "LITTLE",
    "WAVEX": "LITTLE",
    "RF64": "LITTLE",
    "W64": "LITTLE",
    "AIFF": "BIG",
    "AU": "BIG",
    "CAF": "BIG",
}
_BLOCK_SAMPLES = 2**18
_MAX_BLOCK_S = 32
# libsndfile reports at least this frame count if the length is unknown.
_UNKNOWN_FRAME_COUNT = 2**62
_CHUNK_HEADER_BYTES = 8
# Encoder delay and padding add up to four MP3 frames.
_MAX_CODEC_PADDING_FRAMES = 4 * 1152
# Playlist formats are excluded, because they make FFmpeg open other files and URLs.
_ALLOWED_CONTAINERS = "aac,aiff,amr,asf,au,caf,flac,matroska,mov,mp3,mpegts,ogg,w64,wav,wv"
# A smaller jump in a stream's timestamps is a rounding error, and a larger jump is a clock reset.
_MIN_GAP_S = 0.01
_MAX_GAP_S = 60
# A lossy frame depends on the preceding frames, so decoding starts this long before the target.
_PREROLL_S = 1


class DecodingError(Exception):
    """A file cannot be decoded. The message gives the cause, without the path."""


class _SequentialSoundFile(soundfile.SoundFile):
    """A `SoundFile` that does not seek after each read, which fails in an unfinalized FLAC."""

    def seekable(self) -> bool:
        return False


class _HeaderlessFile(io.FileIO):
    """A binary file whose offset 0 is the first byte after its header."""

    def __init__(self, path: Path, header_bytes: int) -> None:
        super().__init__(path)
        self._header_bytes = header_bytes
        self.seek(0)

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if whence == os.SEEK_SET:
            offset += self._header_bytes
        return super().seek(offset, whence) - self._header_bytes

    def tell(self) -> int:
        return super().tell() - self._header_bytes


def find_data_offset(sound_file: soundfile.SoundFile, binary_file: IO[bytes]) -> int:
    """Return the byte offset of the first sample in `binary_file`, which `sound_file` reads."""
    sound_file.seek(0)
    return binary_file.tell()


class LibsndfileDecoder:
    """A decoder for the formats that libsndfile supports.

    Attributes:
        sample_rate: Sample rate in Hz.
        channel_count: Number of channels.
        container_format: libsndfile's name for the format, such as "WAV".
        frame_count: Length in frames, or None if only decoding can determine it.
        warning: Description of a recoverable defect in the file, or empty.

    Raises:
        DecodingError: libsndfile cannot open `path`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warning = ""
        # Nonzero if the header is stale, in which case the data after it is read as raw samples.
        self._skipped_header_bytes = 0
        with self._open_file() as sound_file:
            self.sample_rate = sound_file.samplerate
            self.channel_count = sound_file.channels
            self.container_format = sound_file.format
            self._subtype = sound_file.subtype
            self._byte_order = sound_file.endian
            frame_count = sound_file.frames
        self.frame_count = frame_count if frame_count < _UNKNOWN_FRAME_COUNT else None
        if self.container_format not in _BYTE_ORDERS_BY_FORMAT:
            return
        if self._byte_order == "FILE":
            self._byte_order = _BYTE_ORDERS_BY_FORMAT[self.container_format]
        if is_truncated(path):
            self.warning = f"truncated at {frame_count / self.sample_rate:.1f} s"
        if self._subtype in SAMPLE_BYTES_BY_SUBTYPE:
            self._recover_undeclared_samples()

    def _recover_undeclared_samples(self) -> None:
        """Extend `frame_count` to the end of the file if samples follow the declared end.

        A recorder that loses power leaves a stale header, and a WAV's size overflows at 4 GiB.
        """
        frame_bytes = SAMPLE_BYTES_BY_SUBTYPE[self._subtype] * self.channel_count
        file_bytes = self.path.stat().st_size
        declared_frame_count = self.frame_count or 0
        declared_bytes = declared_frame_count * frame_bytes
        if file_bytes - declared_bytes <= MAX_PADDING_BYTES:
            return
        with self.path.open("rb", buffering=0) as binary_file:
            with soundfile.SoundFile(binary_file.fileno(), closefd=False) as sound_file:
                header_bytes = find_data_offset(sound_file, binary_file)
            trailer_offset = binary_file.seek(header_bytes + declared_bytes + declared_bytes % 2)
            trailer_prefix = binary_file.read(_CHUNK_HEADER_BYTES)
        trailer_bytes = file_bytes - trailer_offset
        if trailer_bytes <= MAX_PADDING_BYTES or self._is_metadata(trailer_prefix, trailer_bytes):
            return
        self._skipped_header_bytes = header_bytes
        self.frame_count = (file_bytes - header_bytes) // frame_bytes
        self.warning = (
            f"header declares {declared_frame_count / self.sample_rate:.1f} s, "
            f"but the file contains {self.frame_count / self.sample_rate:.1f} s"
        )

    def _is_metadata(self, trailer_prefix: bytes, trailer_bytes: int) -> bool:
        """Return whether the `trailer_bytes` after the samples start with a tag or a chunk."""
        if trailer_prefix.startswith((b"ID3", b"APETAG")):
            return True
        chunk_id, size_field = trailer_prefix[:4], trailer_prefix[4:]
        # "RIFF" starts a second WAV that was appended to this one.
        if chunk_id == b"RIFF" or not re.fullmatch(rb"[\w ]{4}", chunk_id):
            return False
        chunk_bytes = min(int.from_bytes(size_field, "little"), int.from_bytes(size_field, "big"))
        # W64 chunk IDs have 16 bytes, so `size_field` is not a size in that format.
        return chunk_bytes < trailer_bytes or self.container_format == "W64"

    @contextlib.contextmanager
    def _open_file(self) -> Iterator[soundfile.SoundFile]:
        try:
            if not self._skipped_header_bytes:
                native_path = os.fsencode(self.path) if os.name == "posix" else self.path
                with _SequentialSoundFile(native_path) as sound_file:
                    yield sound_file
                return
            with (
                _HeaderlessFile(self.path, self._skipped_header_bytes) as binary_file,
                _SequentialSoundFile(
                    binary_file,
                    samplerate=self.sample_rate,
                    channels=self.channel_count,
                    subtype=self._subtype,
                    endian=self._byte_order,
                    format="RAW",
                ) as sound_file,
            ):
                yield sound_file
        except soundfile.LibsndfileError as error:
            raise DecodingError(error.error_string) from None

    def iter_blocks(self, start_frame: int, end_frame: float) -> Iterator[tuple[int, np.ndarray]]:
        """Decode the file in blocks.

        Args:
            start_frame: First frame that is required. The first block may start before it.
            end_frame: Frame at which to stop, or infinity.

        Yields:
            The index of each block's first frame, and its samples with shape `(frames, channels)`:
            int16 for 16-bit PCM, otherwise float32.

        Raises:
            DecodingError: The data is corrupt.
        """
        block_frames = min(_BLOCK_SAMPLES // self.channel_count, _MAX_BLOCK_S * self.sample_rate)
        # NumPy scales 16-bit samples several times faster than libsndfile, to the same values.
        dtype = "int16" if self._subtype == "PCM_16" else "float32"
        with self._open_file() as sound_file:
            should_seek = 0 < start_frame < (self.frame_count or 0)
            offset = sound_file.seek(start_frame) if should_seek else 0
            while True:
                requested_frames = int(min(block_frames, end_frame - offset))
                block = sound_file.read(requested_frames, dtype, always_2d=True)
                if not len(block):
                    return
                yield offset, block
                offset += len(block)


class FfmpegDecoder:
    """A decoder that replaces undecodable audio with silence, which preserves later offsets.

    Attributes:
        sample_rate: Sample rate in Hz.
        channel_count: Number of channels.
        frame_count: Always None, because only decoding determines the exact length.
        warning: Description of the first defect that decoding has encountered, or empty.

    Raises:
        DecodingError: FFmpeg cannot open `path`, or the file has no audio stream.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warning = ""
        self.frame_count: int | None = None
        with self._open_stream() as stream:
            self.sample_rate = stream.cctx.sample_rate
            self.channel_count = stream.cctx.channels

    @contextlib.contextmanager
    def _open_stream(self) -> Iterator[Any]:
        """Open the file, and yield its first audio stream."""
        import av

        options = {
            "format_whitelist": _ALLOWED_CONTAINERS,
            "protocol_whitelist": "none",
            "ignore_length": "1",
        }
        try:
            with self.path.open("rb") as file, av.open(file, "r", options=options) as container:
                audio_streams = [
                    stream
                    for stream in container.streams.audio
                    if stream.cctx and stream.cctx.sample_rate
                ]
                if not audio_streams:
                    raise DecodingError("The file has no audio stream.")
                audio_streams[0].cctx.options = {"err_detect": "crccheck+explode"}
                yield audio_streams[0]
        except (av.FFmpegError, ValueError) as error:
            raise DecodingError(f"{getattr(error, 'strerror', error)}.") from None

    def estimate_duration_s(self) -> float:
        """Sum the packet durations, which is much faster than decoding the packets."""
        with self._open_stream() as stream:
            tick_count = sum(packet.duration or 0 for packet in stream.container.demux(stream))
            return float(tick_count * stream.time_base)

    def iter_blocks(self, start_frame: int, end_frame: float) -> Iterator[tuple[int, np.ndarray]]:
        """Decode the file like `LibsndfileDecoder.iter_blocks`, always to float32.

        A block ends once it reaches `end_frame`. The caller stops the iteration there.
        """
        block_frames = _BLOCK_SAMPLES // self.channel_count
        chunks: list[np.ndarray] = []
        for offset, chunk in self._iter_chunks(start_frame):
            if not chunks:
                block_offset = offset
            chunks.append(chunk)
            if offset + len(chunk) >= min(end_frame, block_offset + block_frames):
                yield block_offset, np.concatenate(chunks)
                chunks = []
        if chunks:
            yield block_offset, np.concatenate(chunks)

    def _iter_chunks(self, start_frame: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the offset and samples of each codec frame, with zeros for timestamp gaps."""
        import av

        sample_rate = self.sample_rate
        with self._open_stream() as stream:
            origin_s = float((stream.start_time or 0) * stream.time_base)
            offset: int | None = 0
            if start_frame > 2 * _PREROLL_S * sample_rate:
                seek_s = origin_s + start_frame / sample_rate - _PREROLL_S
                stream.container.seek(int(seek_s / stream.time_base), stream=stream)
                offset = None  # Set from the first timestamp after the seek.
            float_converter = av.AudioResampler("flt")
            for codec_frame in self._decode_packets(stream):
                if codec_frame.time is None:
                    declared_offset = offset or 0
                else:
                    declared_offset = round((codec_frame.time - origin_s) * sample_rate)
                if offset is None:
                    offset = declared_offset
                if offset == 0:  # The codec's initial delay is not a gap.
                    origin_s += declared_offset / sample_rate
                    declared_offset = 0
                gap_frames = declared_offset - offset
                if _MIN_GAP_S * sample_rate < gap_frames < _MAX_GAP_S * sample_rate:
                    self.warning = self.warning or f"audio missing at {offset / sample_rate:.1f} s"
                    yield offset, np.zeros((gap_frames, self.channel_count), np.float32)
                    offset = declared_offset
                for float_frame in float_converter.resample(codec_frame):
                    yield offset, float_frame.to_ndarray().reshape(-1, self.channel_count)
                    offset += float_frame.samples

    def _decode_packets(self, stream: Any) -> Iterator[Any]:
        """Yield the codec frames of `stream`. Skip corrupt packets and record a warning."""
        import av

        for packet in stream.container.demux(stream):
            try:
                yield from packet.decode()
            except av.InvalidDataError:
                offset_s = ((packet.pts or 0) - (stream.start_time or 0)) * stream.time_base
                self.warning = self.warning or f"damaged at {float(offset_s):.1f} s"


@functools.lru_cache
def _get_packet_duration_s(path: Path, file_signature: object) -> float:
    """Return the total packet duration of `path`. `file_signature` only keys the cache."""
    return FfmpegDecoder(path).estimate_duration_s()


def open_decoder(path: Path) -> LibsndfileDecoder | FfmpegDecoder:
    """Open `path` with libsndfile if that can read the entire file, and otherwise with FFmpeg.

    Raises:
        DecodingError: Neither library can open the file.
    """
    try:
        decoder = LibsndfileDecoder(path)
    except DecodingError:
        return FfmpegDecoder(path)
    # These formats need not declare a length, and may be concatenated. libsndfile then stops early.
    if decoder.container_format in ("MP3", "OGG"):
        duration_s = _get_packet_duration_s(path, get_file_signature(path))
        packet_frame_count = round(duration_s * decoder.sample_rate)
        if abs(packet_frame_count - (decoder.frame_count or 0)) > _MAX_CODEC_PADDING_FRAMES:
            return FfmpegDecoder(path)
    return decoder
