"""Commands run a cached executable, whose outputs equal those of the Keras model."""

import os
import shutil

import keras
import numpy as np
import pytest
import soundfile

import uatr_keras
from tests.support import SAMPLE_RATE, read_csv_rows, run_python
from uatr_keras.runtime import executable_cache
from uatr_keras.storage.hashing import hash_file, hash_json

INFERENCE_SCRIPT = """
import sys
from uatr_keras.cli import main
run_directory, audio_path, output_directory = sys.argv[1:]
assert not main(["predict", run_directory, audio_path, "--out", output_directory + "/p.csv"])
assert not main(["embed", run_directory, audio_path, "--out", output_directory + "/e.npz"])
assert not main(["evaluate", run_directory])
assert not {"keras", "librosa", "sklearn", "matplotlib"} & set(sys.modules)
"""


def read_windows(audio_path):
    """Read `audio_path` as one-second windows, shape `(num_windows, SAMPLE_RATE)`."""
    return soundfile.read(audio_path, dtype="float32")[0].reshape(-1, SAMPLE_RATE)


def predict_with_keras(model_path, audio_path):
    return keras.saving.load_model(model_path).predict(read_windows(audio_path), verbose=0)


def scale_weights(model):
    model.set_weights([0.9 * weights for weights in model.get_weights()])


@pytest.mark.parametrize("relative_path", executable_cache._SOURCES)
def test_hashed_source_path_exists(relative_path):
    path = executable_cache._PACKAGE_DIRECTORY / relative_path
    assert path.is_file() or (path / "__init__.py").is_file()


def test_eviction_deletes_oldest_entry_but_not_user_files(tmp_path, monkeypatch):
    monkeypatch.setattr(executable_cache, "_MAX_DISK_ENTRIES", 1)
    user_path = tmp_path / "script.py"
    old_entry_path = tmp_path / hash_json("old")
    new_entry_path = tmp_path / hash_json("new")
    for modification_time, path in enumerate([user_path, old_entry_path, new_entry_path]):
        path.touch()
        os.utime(path, (modification_time, modification_time))
    executable_cache._evict_entries(tmp_path)
    assert set(tmp_path.iterdir()) == {user_path, new_entry_path}


def test_inference_after_training_does_not_import_keras(run, dataset_directory, tmp_path):
    audio_path = dataset_directory / "tug/0.wav"
    output = run_python("-c", INFERENCE_SCRIPT, run.folder, audio_path, tmp_path)
    assert "Unseen vessels" in output
    actual = [
        [float(row[class_name]) for class_name in ("cargo", "ferry", "tug")]
        for row in read_csv_rows(tmp_path / "p.csv")
    ]
    expected = predict_with_keras(run.folder / "model.keras", audio_path)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_stale_or_corrupt_entry_is_rebuilt(run, dataset_directory, tmp_path, monkeypatch):
    audio_path = dataset_directory / "tug/0.wav"
    model_path = shutil.copy(run.folder / "model.keras", tmp_path / "model.keras")
    (original_result,) = uatr_keras.predict(model_path, audio_path)
    model = uatr_keras.load_model(model_path)
    scale_weights(model)
    model.save(model_path)
    key = hash_file(model_path)
    entry_path = executable_cache._get_entry_path(key)
    # The entry is missing in the first iteration, and truncated in the second.
    for _ in range(2):
        assert executable_cache.load_executable(key) is None
        (result,) = uatr_keras.predict(model_path, audio_path)
        assert executable_cache.load_executable(key)
        entry_path.write_bytes(entry_path.read_bytes()[:-9])
    expected = predict_with_keras(model_path, audio_path)
    np.testing.assert_allclose(result.probabilities, expected, atol=1e-5)
    assert not np.allclose(result.probabilities, original_result.probabilities, atol=1e-3)
    monkeypatch.setattr(executable_cache, "_hash_environment", lambda: "different versions")
    assert executable_cache.load_executable(hash_file(run.folder / "model.keras")) is None


@pytest.mark.slow
def test_predict_on_batch_uses_updated_weights(run, dataset_directory):
    model = uatr_keras.load_model(run.folder)
    windows = read_windows(dataset_directory / "tug/0.wav")
    for _ in range(2):
        np.testing.assert_allclose(model.predict_on_batch(windows), model(windows), atol=1e-5)
        scale_weights(model)
