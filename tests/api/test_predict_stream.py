import csv
import io
import os
import queue
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import uatr_keras
from tests.support import SAMPLE_RATE, make_waveform
from uatr_keras import UatrError


@pytest.fixture
def stream_launcher(run, monkeypatch):
    """A function that starts `predict` on a pipe in a thread.

    `start_predict_thread` returns `(pipe, read_line)`. `read_line` blocks until a line is printed.
    After the last line, `read_line` returns None, or the `UatrError` that `predict` raised.
    """
    read_descriptor, write_descriptor = os.pipe()
    output_queue = queue.Queue()
    monkeypatch.setattr(sys, "stdin", os.fdopen(read_descriptor, "rb"))

    def run_predict(**options):
        try:
            uatr_keras.predict(run.folder, "-", **options)
            output_queue.put(None)
        except UatrError as error:
            output_queue.put(error)

    def start_predict_thread(**options):
        mock_stdout = SimpleNamespace(write=output_queue.put, flush=lambda: None)
        monkeypatch.setattr(sys, "stdout", mock_stdout)
        threading.Thread(target=run_predict, kwargs=options, daemon=True).start()
        pipe = os.fdopen(write_descriptor, "wb", buffering=0)
        return pipe, lambda: output_queue.get(timeout=120)

    yield start_predict_thread
    sys.stdin.close()


@pytest.mark.parametrize("is_wav", [True, False])
def test_stream_prints_each_window_before_next_arrives(stream_launcher, run, is_wav):
    samples = np.concatenate([make_waveform(0, 6, "tug"), np.zeros(SAMPLE_RATE)])
    stereo_frames = (np.c_[np.zeros_like(samples), samples] * 2**15).astype("<i2")
    if is_wav:
        pipe, read_line = stream_launcher(channel=2)
        # Like a live recorder's WAV header, this header declares no length.
        wav_header = io.BytesIO()
        soundfile.write(wav_header, stereo_frames[:0], SAMPLE_RATE, format="WAV")
        pipe.write(wav_header.getvalue())
    else:
        pipe, read_line = stream_launcher(
            channel=2, raw="s16le", sample_rate=SAMPLE_RATE, num_channels=2
        )
    lines = [read_line()]
    for window_frames in np.split(stereo_frames, 7):
        # The odd offset splits a sample between two writes.
        pipe.write(window_frames.tobytes()[:1001])
        pipe.write(window_frames.tobytes()[1001:])
        lines.append(read_line())
    pipe.close()
    assert read_line() is None

    rows = list(csv.DictReader(lines))
    actual_outcomes = [row["reason"] or row["label"] for row in rows]
    assert actual_outcomes == ["too short"] * 4 + ["tug", "tug", "silent"]
    (expected,) = uatr_keras.predict(run.folder, stereo_frames[:, 1], sample_rate=SAMPLE_RATE)
    np.testing.assert_allclose(
        [float(row["tug"]) for row in rows], expected.probabilities[:, 2], atol=1e-5
    )


def test_headerless_stream_requires_raw_format(stream_launcher):
    pipe, read_line = stream_launcher()
    pipe.write(bytes(range(200)) * 100)
    pipe.close()
    assert "--raw s16le --sample-rate" in str(read_line())
