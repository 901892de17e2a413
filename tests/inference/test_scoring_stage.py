import dataclasses
import json
import tracemalloc
from unittest import mock

import pytest
import soundfile

from tests.inference.test_window_scorer import make_scorer
from tests.support import make_waveform, run_python, write_recording
from uatr_keras.inference.scoring_stage import score_recordings
from uatr_keras.layers.kernels import sharding

SCRIPT_WITHOUT_KERAS = """
import json, sys
from pathlib import Path
sys.modules.update(keras=None, jax=None)
import numpy as np
from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.inference.detection_stage import detect_vessels
from uatr_keras.inference.scoring_stage import score_recordings
from uatr_keras.inference.window_scorer import WindowScorer

class PeakFrequencyModel:
    batch_size = 2
    def submit_batch(self, clips):
        peaks_hz = np.abs(np.fft.rfft(clips)).argmax(axis=1)
        return lambda: {"probabilities": np.eye(3)[np.digitize(peaks_hz, [300, 800])]}

scorer = WindowScorer(PeakFrequencyModel(), ModelMetadata.from_json(json.loads(sys.argv[1])))
recordings = score_recordings(scorer, map(Path, sys.argv[2:]))
results = detect_vessels((recording, FileTimestamp()) for recording in recordings)
print([result.labels for result in results])
"""


def test_scoring_accepts_any_batched_model_without_keras(model, tmp_path):
    paths = [
        write_recording(tmp_path, "a.wav", 3, "tug"),
        tmp_path / "missing.wav",
        write_recording(tmp_path, "b.wav", 2, "cargo"),
    ]
    output = run_python("-c", SCRIPT_WITHOUT_KERAS, json.dumps(model.record.to_json()), *paths)
    assert output == "[['tug', 'tug', 'tug'], [], ['cargo', 'cargo']]\n"


def test_scoring_traces_once_for_all_durations(model, tmp_path, monkeypatch):
    scorer = make_scorer(model)
    trace_spy = mock.Mock(wraps=sharding.split_into_chunks)
    monkeypatch.setattr(sharding, "split_into_chunks", trace_spy)
    paths = [
        write_recording(tmp_path, f"{duration_s}.wav", duration_s) for duration_s in (0.3, 7.7, 70)
    ]
    recordings = score_recordings(scorer, paths)
    assert [recording.windows.window_count for recording in recordings] == [1, 8, 70]
    assert trace_spy.call_count == 1


def test_scoring_memory_is_bounded_at_192_khz(model, tmp_path):
    scorer = make_scorer(model)
    path = tmp_path / "a.wav"
    block = make_waveform(0, 1, "tug", 192_000)
    peak_bytes_by_duration = {}
    for duration_s in (1, 200, 600):
        with soundfile.SoundFile(path, "w", 192_000, 1, "PCM_U8") as file:
            for _ in range(duration_s):
                file.write(block)
        tracemalloc.start()
        (recording,) = score_recordings(scorer, [path])
        peak_bytes_by_duration[duration_s] = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert recording.windows.window_count == duration_s
    assert peak_bytes_by_duration[600] < peak_bytes_by_duration[200] + 4e6 < 20e6


def test_progress_increments_sum_to_audio_duration(model, tmp_path):
    paths = [write_recording(tmp_path, f"{duration_s}.wav", duration_s) for duration_s in (0.3, 70)]
    increments_s = []
    scorer = dataclasses.replace(make_scorer(model), hop_s=7, on_progress=increments_s.append)
    recordings = score_recordings(scorer, paths)
    assert [recording.windows.duration_s for recording in recordings] == [0.3, 70]
    assert len(increments_s) > 2
    assert sum(increments_s) == pytest.approx(70.3)
