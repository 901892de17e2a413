import threading

import numpy as np

from tests.support import SAMPLE_RATE, make_waveform
from uatr_keras.audio.windowing import AudioStream
from uatr_keras.inference.window_scorer import EndOfSource, WindowScorer, downsample_frames
from uatr_keras.models.compiled_model import compile_stages


def make_scorer(model, **options):
    return WindowScorer(compile_stages(model, ["probabilities"], **options), model.record)


def test_scorer_yields_window_before_reading_next_window(model):
    window_received = threading.Semaphore(0)

    def generate_blocks():
        for label in ("tug", "cargo", "ferry"):
            yield from np.array_split(make_waveform(0, 1, label), 4)
            assert window_received.acquire(timeout=60)

    stream = AudioStream(generate_blocks(), SAMPLE_RATE)
    events = []
    for event in make_scorer(model, max_segments=1).iter_windows([stream]):
        events.append(event)
        window_received.release()
    *windows, end_event = events
    actual = [(window.start_s, window.probabilities.argmax()) for window in windows]
    assert actual == [(0, 2), (1, 0), (2, 1)]
    assert isinstance(end_event, EndOfSource)
    assert (end_event.duration_s, end_event.error) == (3, None)


def test_downsample_frames_preserves_time_axis():
    actual = downsample_frames(np.arange(1800.0)[:, None], 1200)[:, 0]
    np.testing.assert_allclose(actual, 1.5 * np.arange(1200), atol=1.5)
