import io
import itertools
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from uatr_keras import UatrError
from uatr_keras.audio import pipe_reader

WAV_ENCODINGS = [
    {"format": "WAV", "subtype": "PCM_16"},
    {"format": "WAV", "subtype": "PCM_16", "endian": "BIG"},
    {"format": "WAV", "subtype": "FLOAT"},
    {"format": "WAVEX", "subtype": "PCM_24"},
    {"format": "RF64", "subtype": "PCM_24"},
    {"format": "W64", "subtype": "PCM_32"},
]


def encode_wav(samples, sample_rate=8000, **encoding):
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, sample_rate, **(encoding or WAV_ENCODINGS[0]))
    return buffer.getvalue()


def read_second_channel(stream_bytes, read_sizes=(2**20,), sample_format=None):
    """Decode `stream_bytes` from a mock pipe whose reads cycle through `read_sizes`."""
    source = io.BytesIO(stream_bytes)
    read_size_cycle = itertools.cycle(read_sizes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipe_reader.os, "read", lambda *_: source.read(next(read_size_cycle)))
        return np.concatenate(list(pipe_reader.open_pipe_stream(0, sample_format, 2).blocks))


def make_noise(seed, channel_count=2):
    return np.random.default_rng(seed).integers(-(2**15), 2**15, (200, channel_count)) / 2**15


@given(
    st.lists(st.tuples(st.sampled_from(WAV_ENCODINGS), st.integers(2, 3)), min_size=1, max_size=3),
    st.lists(st.integers(1, 900), min_size=1, max_size=5),
)
def test_pipe_stream_concatenates_wavs_with_different_encodings(wav_specs, read_sizes):
    stream_bytes = b""
    expected = []
    for seed, (encoding, channel_count) in enumerate(wav_specs):
        samples = make_noise(seed, channel_count)
        stream_bytes += encode_wav(samples, **encoding)
        expected.append(samples[:, 1])
    actual = read_second_channel(stream_bytes, read_sizes)
    np.testing.assert_array_equal(actual, np.concatenate(expected))


def test_pipe_stream_accepts_header_with_zero_lengths():
    samples = make_noise(0)
    stream_bytes = bytearray(encode_wav(samples, format="RF64", subtype="PCM_16"))
    stream_bytes[20:44] = bytes(24)  # The three 64-bit sizes in the ds64 chunk.
    np.testing.assert_array_equal(read_second_channel(bytes(stream_bytes)), samples[:, 1])


@pytest.mark.parametrize("read_size", [1, 7, 2**20])
def test_pipe_stream_skips_trailing_metadata_chunks(read_size):
    samples = make_noise(0)
    wav_bytes = encode_wav(samples) + struct.pack("<4sI", b"id3 ", 300) + b"x" * 300
    actual = read_second_channel(2 * wav_bytes, [read_size])
    np.testing.assert_array_equal(actual, np.tile(samples[:, 1], 2))


@pytest.mark.parametrize(
    ("stream_bytes", "sample_format", "message"),
    [
        pytest.param(
            encode_wav(make_noise(0)) + encode_wav(make_noise(1), 16_000),
            None,
            "started at 8000 Hz, but .* declares 16000",
            id="sample_rate_change",
        ),
        pytest.param(
            encode_wav(make_noise(0)),
            pipe_reader.SampleFormat.from_raw_format("s16le", 48_000, 2),
            "started at 48000 Hz, but .* declares 8000",
            id="header_contradicts_raw_format",
        ),
        pytest.param(
            encode_wav(make_noise(0)) + encode_wav(make_noise(1, channel_count=1)),
            None,
            "has no channel 2",
            id="missing_channel",
        ),
        pytest.param(
            encode_wav(make_noise(0), format="WAV", subtype="IMA_ADPCM"),
            None,
            "uncompressed WAV",
            id="compressed",
        ),
        pytest.param(b"", None, "contains no audio", id="empty"),
    ],
)
def test_pipe_stream_rejects_invalid_input(stream_bytes, sample_format, message):
    with pytest.raises(UatrError, match=message):
        read_second_channel(stream_bytes, sample_format=sample_format)
