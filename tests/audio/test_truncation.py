import struct

import pytest

from tests.support import make_waveform, write_audio_file
from uatr_keras.audio.truncation import MAX_PADDING_BYTES, is_truncated


@pytest.mark.parametrize(
    ("suffix", "encoding"),
    [
        (".wav", {}),
        (".wav", {"endian": "BIG"}),
        (".wav", {"format": "WAVEX", "subtype": "FLOAT"}),
        (".wav", {"subtype": "IMA_ADPCM"}),
        (".w64", {}),
        (".aiff", {}),
        (".au", {}),
        (".au", {"endian": "LITTLE"}),
        (".caf", {}),
    ],
)
def test_is_truncated_tolerates_only_missing_padding(tmp_path, suffix, encoding):
    path = write_audio_file(tmp_path / f"a{suffix}", make_waveform(0, 2), **encoding)
    assert not is_truncated(path)
    path.write_bytes(path.read_bytes()[:-MAX_PADDING_BYTES])
    assert not is_truncated(path)
    path.write_bytes(path.read_bytes()[:-1])
    assert is_truncated(path)


def test_is_truncated_skips_odd_sized_chunk_before_data(tmp_path):
    path = write_audio_file(tmp_path / "a.wav", make_waveform(0, 2))
    header, data_id, data_chunk = path.read_bytes().partition(b"data")
    padded_chunk = struct.pack("<4sI", b"JUNK", 5) + b"data!\0"
    path.write_bytes(header + padded_chunk + data_id + data_chunk[:4000])
    assert is_truncated(path)


@pytest.mark.parametrize("placeholder_bytes", [2**31 - 1, 2**32 - 1])
def test_is_truncated_ignores_placeholder_size(tmp_path, placeholder_bytes):
    path = write_audio_file(tmp_path / "a.wav", make_waveform(0, 1))
    file_bytes = bytearray(path.read_bytes())
    struct.pack_into("<I", file_bytes, file_bytes.index(b"data") + 4, placeholder_bytes)
    path.write_bytes(file_bytes)
    assert not is_truncated(path)


@pytest.mark.parametrize("file_bytes", [b"", b"RIFF", b".snd\0", b"RIFF" + bytes(16), b"fLaC"])
def test_is_truncated_ignores_unparsable_header(tmp_path, file_bytes):
    (tmp_path / "a.wav").write_bytes(file_bytes)
    assert not is_truncated(tmp_path / "a.wav")
