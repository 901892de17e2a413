import struct
import tracemalloc

import av
import numpy as np
import pytest
import soundfile

from tests.support import (
    REAL_DATA_DIRECTORY,
    SAMPLE_RATE,
    make_waveform,
    requires_real_data,
    write_audio_file,
)
from uatr_keras.audio.reader import AudioFile, extract_channel
from uatr_keras.errors import AudioError, UatrError


def read_samples(path, channel=1, **interval):
    return np.concatenate(list(AudioFile(path, channel).iter_blocks(**interval)))


def decode_file(path):
    """Return the samples, the duration in seconds and the decode warning of `path`."""
    audio_file = AudioFile(path)
    samples = np.concatenate(list(audio_file.iter_blocks()))
    return samples, audio_file.get_duration_s(), audio_file.decode_warning


def encode_with_ffmpeg(path, codec, samples, sample_rate=16_000, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, sample_rate, layout="mono")
        if codec == "libmp3lame":
            stream.codec_context.qscale = True
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = sample_rate
        frame.pts = 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


@pytest.mark.parametrize(
    ("suffix", "subtype", "tolerance"),
    [
        (".wav", "PCM_16", 1e-4),
        (".wav", "PCM_24", 1e-4),
        (".wav", "PCM_32", 1e-4),
        (".wav", "FLOAT", 1e-4),
        (".wav", "DOUBLE", 1e-4),
        (".wav", "PCM_U8", 1e-2),
        (".wav", "ULAW", 1e-2),
        (".flac", "PCM_24", 1e-4),
        (".aiff", "PCM_16", 1e-4),
        (".ogg", "VORBIS", 3e-2),
        (".mp3", "MPEG_LAYER_III", 3e-2),
    ],
)
def test_audio_file_decodes_libsndfile_formats(tmp_path, suffix, subtype, tolerance):
    expected = make_waveform(0, 2, "ferry", 16_000)
    path = write_audio_file(tmp_path / f"é{suffix}", expected, 16_000, subtype=subtype)
    assert np.std(read_samples(path) - expected) < tolerance


@pytest.mark.parametrize(
    ("file_name", "codec"),
    [
        ("a.m4a", "aac"),
        ("a.m4a", "alac"),
        ("a.ts", "aac"),
        ("a.mka", "aac"),
        ("a.opus", "libopus"),
        ("a.caf", "pcm_s16le"),
        ("a.au", "pcm_s16be"),
    ],
)
def test_audio_file_seeks_in_ffmpeg_containers(tmp_path, file_name, codec):
    samples = np.r_[make_waveform(0, 4, "cargo", 16_000), make_waveform(0, 4, "tug", 16_000)]
    audio_file = AudioFile(encode_with_ffmpeg(tmp_path / file_name, codec, samples))
    assert audio_file.get_duration_s() == pytest.approx(8, abs=0.15)
    for start_s, expected_hz in ((1, 150), (6, 1200)):
        excerpt = np.concatenate(list(audio_file.iter_blocks(start_s, start_s + 1)))
        assert len(excerpt) == audio_file.sample_rate
        assert np.abs(np.fft.rfft(excerpt)).argmax() == pytest.approx(expected_hz, rel=0.04)
    assert audio_file.decode_warning is None


def test_audio_file_selects_channel_and_interval(tmp_path):
    samples = np.stack([make_waveform(seed, 2) for seed in range(3)], axis=1)
    path = write_audio_file(tmp_path / "a.wav", samples, subtype="FLOAT")
    np.testing.assert_array_equal(read_samples(path), samples[:, 0])
    actual = read_samples(path, channel=3, start_s=0.5, end_s=1)
    np.testing.assert_array_equal(actual, samples[2000:4000, 2])
    with pytest.raises(AudioError, match="no channel 4"):
        read_samples(path, channel=4)


@pytest.mark.parametrize(
    ("sample_rate", "channel_count", "message"),
    [(499, 1, "sample rate"), (2_000_001, 1, "sample rate"), (SAMPLE_RATE, 65, "65 channels")],
)
def test_audio_file_rejects_format_outside_limits(tmp_path, sample_rate, channel_count, message):
    path = write_audio_file(tmp_path / "a.wav", np.zeros((10, channel_count)), sample_rate)
    with pytest.raises(AudioError, match=message):
        read_samples(path)


def test_audio_file_accepts_highest_soundtrap_sample_rate(tmp_path):
    path = write_audio_file(tmp_path / "a.wav", make_waveform(0, 0.1, None, 576_000), 576_000)
    _, duration_s, _ = decode_file(path)
    assert duration_s == 0.1


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
def test_overstated_header_length_does_not_increase_memory(tmp_path, suffix):
    path = write_audio_file(tmp_path / f"a{suffix}", make_waveform(0, 1))
    file_bytes = bytearray(path.read_bytes())
    if suffix == ".wav":
        struct.pack_into("<I", file_bytes, file_bytes.index(b"data") + 4, 2**32 - 2)
    else:
        file_bytes[21] |= 0x0F  # The most significant bits of the sample count.
    path.write_bytes(file_bytes)
    tracemalloc.start()
    sample_count = len(read_samples(path))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sample_count == SAMPLE_RATE
    assert peak_bytes < 8 * 2**20


@requires_real_data
def test_unfinalized_flac_is_decoded_completely():
    paths = (REAL_DATA_DIRECTORY / "field").glob("*.flac")
    assert 6_018_048 in [len(read_samples(path)) for path in paths]


@pytest.mark.parametrize("declared_s", [10, 0])
@pytest.mark.parametrize(
    ("suffix", "subtype"), [(".wav", "PCM_16"), (".wav", "PCM_24"), (".aiff", "PCM_16")]
)
def test_samples_beyond_stale_header_length_are_recovered(tmp_path, declared_s, suffix, subtype):
    samples = make_waveform(0, 60)
    full_path = write_audio_file(tmp_path / f"full{suffix}", samples, subtype=subtype)
    stale_path = write_audio_file(
        tmp_path / f"stale{suffix}", samples[: declared_s * SAMPLE_RATE], subtype=subtype
    )
    declared_bytes = stale_path.read_bytes()
    stale_path.write_bytes(declared_bytes + full_path.read_bytes()[len(declared_bytes) :])
    actual, duration_s, warning = decode_file(stale_path)
    np.testing.assert_array_equal(actual, read_samples(full_path))
    np.testing.assert_array_equal(
        read_samples(stale_path, start_s=30, end_s=31), actual[30 * SAMPLE_RATE : 31 * SAMPLE_RATE]
    )
    assert duration_s == 60
    assert f"header declares {declared_s}.0 s, but the file contains 60.0 s" in warning


@pytest.mark.parametrize("tag_header", [b"LIST" + struct.pack("<I", 5000), b"ID3\3\0\0\0\0"])
def test_trailing_metadata_is_not_decoded_as_samples(tmp_path, tag_header):
    path = write_audio_file(tmp_path / "a.wav", make_waveform(0, 1))
    path.write_bytes(path.read_bytes() + tag_header + b"x" * 5000)
    _, duration_s, warning = decode_file(path)
    assert duration_s == 1
    assert warning is None


def test_wav_larger_than_4_gib_is_decoded_completely(tmp_path):
    samples = make_waveform(0, 2, None, 16_000)
    path = write_audio_file(tmp_path / "a.wav", samples, 16_000)
    expected = read_samples(path)
    file_bytes = path.read_bytes()
    header_length = len(file_bytes) - 2 * len(samples)
    with path.open("r+b") as file:  # The file is sparse, so it uses no disk space.
        file.seek(header_length + 2**32)
        file.write(file_bytes[header_length:])
    overflow_s = 2**31 / 16_000
    assert AudioFile(path).get_duration_s() == overflow_s + 2
    np.testing.assert_array_equal(read_samples(path, start_s=overflow_s), expected)


def test_variable_bitrate_mp3_without_length_header_is_decoded_completely(tmp_path):
    noise = 4 * make_waveform(0, 2, None, 16_000)
    tone = 0.2 * np.sin(np.arange(28 * 16_000) / 5)
    samples = np.r_[noise, tone].astype(np.float32)
    path = encode_with_ffmpeg(tmp_path / "a.mp3", "libmp3lame", samples, write_xing="0")
    assert abs(soundfile.info(path).duration - 30) > 5
    actual, duration_s, _ = decode_file(path)
    assert duration_s == len(actual) / 16_000 == pytest.approx(30, abs=0.2)
    excerpt = read_samples(path, start_s=20, end_s=21)
    np.testing.assert_allclose(excerpt, actual[320_000:336_000], atol=1e-4)


def test_truncated_or_damaged_flac_is_decoded_with_warning(tmp_path):
    path = write_audio_file(tmp_path / "a.flac", make_waveform(0, 14, None, 32_000), 32_000)
    expected = read_samples(path)
    file_bytes = bytearray(path.read_bytes())

    path.write_bytes(file_bytes[:-3000])
    actual, _, warning = decode_file(path)
    assert 13.8 < len(actual) / 32_000 < 14
    np.testing.assert_array_equal(actual, expected[: len(actual)])
    assert "(truncated" in warning or "(damaged" in warning

    midpoint = len(file_bytes) // 2
    file_bytes[midpoint : midpoint + 200] = bytes(200)
    path.write_bytes(file_bytes)
    actual, _, warning = decode_file(path)
    assert 0.97 < np.mean(actual == expected) < 1
    assert "a.flac" in warning


@pytest.mark.parametrize("suffix", [".wav", ".aiff", ".au", ".w64"])
def test_truncated_pcm_file_is_decoded_with_warning(tmp_path, suffix):
    path = write_audio_file(tmp_path / f"a{suffix}", make_waveform(0, 10))
    path.write_bytes(path.read_bytes()[:40_000])
    _, _, warning = decode_file(path)
    assert "truncated at 5.0 s" in warning


def test_playlist_with_audio_suffix_is_rejected(tmp_path):
    write_audio_file(tmp_path / "other.wav", make_waveform(0, 1))
    (tmp_path / "a.ts").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(AudioError, match="cannot be read"):
        read_samples(tmp_path / "a.ts")


@pytest.mark.parametrize("suffix", [".ogg", ".mp3", ".wav"])
def test_concatenated_files_are_decoded_completely(tmp_path, suffix):
    source_paths = [
        write_audio_file(tmp_path / f"{seed}{suffix}", make_waveform(seed, 4, None, 16_000), 16_000)
        for seed in (0, 1)
    ]
    path = tmp_path / f"concatenated{suffix}"
    path.write_bytes(b"".join(source_path.read_bytes() for source_path in source_paths))
    assert len(read_samples(path)) / 16_000 == pytest.approx(8, abs=0.3)


@pytest.mark.parametrize("waveform", [np.zeros((2, 2, 2)), np.zeros(0), np.array(["a"])])
def test_extract_channel_rejects_invalid_array(waveform):
    with pytest.raises(UatrError, match="A waveform must be"):
        extract_channel(waveform, SAMPLE_RATE)
