import weakref

import numpy as np

from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.detection.tonal_features import NUM_BINS, TonalFeatures
from uatr_keras.inference import detection_stage
from uatr_keras.inference.results import ScoredRecording, WindowPredictions


def make_silent_recording(path):
    windows = WindowPredictions(
        path=path,
        class_names=("tug",),
        background_class=None,
        window_s=5,
        channel=1,
        sample_rate=4000,
        duration_s=5,
        start_s=np.zeros(1),
        probabilities=np.ones((1, 1)),
        is_silent=np.ones(1, bool),
    )
    features = TonalFeatures(np.zeros((1, 2, NUM_BINS), np.float16), np.full(1, np.inf))
    return ScoredRecording(windows, features)


def test_detection_releases_tonal_features_of_finished_groups(monkeypatch):
    monkeypatch.setattr(detection_stage, "BACKGROUND_WINDOW_BLOCKS", 4)
    feature_references = []
    live_counts = []

    def generate_recordings():
        for index in range(20):
            recording = make_silent_recording(f"{index}.wav")
            feature_references.append(weakref.ref(recording.tonal_features.half_spectra_db))
            live_counts.append(sum(reference() is not None for reference in feature_references))
            yield recording, FileTimestamp("recorder")

    results = list(detection_stage.detect_vessels(generate_recordings()))
    assert [result.reasons.tolist() for result in results] == [["silent"]] * 20
    assert max(live_counts) == 4
    assert all(reference() is None for reference in feature_references)
