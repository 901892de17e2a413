import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from tests.support import TINY_FRONT_END, make_waveform, write_audio_file
from uatr_keras.audio.windowing import AudioStream, WindowReader, frame_stream, resample_stream
from uatr_keras.settings import FrontEnd


@pytest.mark.parametrize(("duration_s", "expected_count"), [(60, 3), (154.86, 9), (19, 1)])
def test_frame_stream_drops_incomplete_last_window(duration_s, expected_count):
    sample_rate = 100
    samples = np.ones(round(duration_s * sample_rate))
    windows = list(frame_stream([samples], 30 * sample_rate, 15 * sample_rate))
    assert len(windows) == expected_count


def test_frame_stream_repeats_stream_shorter_than_window():
    ((start_sample, window),) = frame_stream([np.arange(3.0)], 5, 5)
    assert start_sample == 0
    assert window.tolist() == [0, 1, 2, 0, 1]


@given(st.lists(st.integers(0, 30), min_size=1), st.integers(1, 20), st.integers(1, 25))
def test_frame_stream_is_independent_of_block_boundaries(block_lengths, window_length, hop_length):
    samples = np.arange(sum(block_lengths) + window_length, dtype=np.float32)
    blocks = np.split(samples, np.cumsum(block_lengths))
    windows = list(frame_stream(blocks, window_length, hop_length, include_tail=True))
    last_start = len(samples) - window_length
    expected_starts = sorted({*range(0, last_start + 1, hop_length), last_start})
    assert [start_sample for start_sample, _ in windows] == expected_starts
    for start_sample, window in windows:
        np.testing.assert_array_equal(window, samples[start_sample : start_sample + window_length])


@pytest.mark.parametrize("source_rate", [500, 52_734, 512_000])
def test_resample_stream_matches_single_pass_resampling(source_rate):
    samples = make_waveform(0, 1.3, None, source_rate)
    actual = np.concatenate(list(resample_stream(np.array_split(samples, 7), source_rate, 16_000)))
    np.testing.assert_allclose(actual, soxr.resample(samples, source_rate, 16_000), atol=1e-6)


def test_window_reader_yields_same_windows_for_file_interval_and_stream(tmp_path):
    samples = make_waveform(0, 5, "tug", 12_000)
    front_end = FrontEnd(**TINY_FRONT_END)
    path = write_audio_file(tmp_path / "a.wav", samples, 12_000, subtype="FLOAT")
    stream = AudioStream(np.array_split(samples[12_000:38_400], 9), 12_000)
    file_reader = WindowReader(path, front_end, hop_s=0.5, start_s=1, end_s=3.2, include_tail=True)
    stream_reader = WindowReader(stream, front_end, hop_s=0.5, include_tail=True)
    starts_s, actual = zip(*file_reader, strict=True)
    _, expected = zip(*stream_reader, strict=True)
    assert starts_s == (1, 1.5, 2, 2.2)
    np.testing.assert_allclose(actual, expected, atol=1e-6)
    assert file_reader.sample_rate == stream_reader.sample_rate == 12_000
    assert file_reader.duration_s == stream_reader.duration_s == 2.2
