import shutil

import numpy as np
import pytest

import uatr_keras
from tests.support import read_csv_rows, write_recording
from uatr_keras.storage.result_store import ResultStore


@pytest.fixture
def audio_paths(tmp_path):
    return [write_recording(tmp_path, f"{stem}.wav", 3, "tug") for stem in "abc"]


@pytest.fixture
def written_keys(monkeypatch):
    """The keys of all cache writes. The second write is followed by a `KeyboardInterrupt`."""
    keys = []
    original_write_entry = ResultStore.write_entry

    def write_and_interrupt(store, key, *arguments):
        original_write_entry(store, key, *arguments)
        keys.append(key)
        if len(keys) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(ResultStore, "write_entry", write_and_interrupt)
    return keys


@pytest.mark.parametrize(
    ("changed_input", "expected_scored_count"),
    [(None, 1), ("hop_s", 3), ("model", 3), ("audio", 2)],
)
def test_resumed_predict_reuses_results_of_unchanged_inputs(
    run, tmp_path, audio_paths, written_keys, changed_input, expected_scored_count
):
    model_path = shutil.copy(run.folder / "model.keras", tmp_path)
    output_path = tmp_path / "windows.csv"
    with pytest.raises(KeyboardInterrupt):
        uatr_keras.predict(model_path, audio_paths, out=output_path)
    assert not output_path.exists()

    if changed_input == "model":
        modified_model = uatr_keras.load_model(model_path)
        modified_model.set_weights([1.1 * weight for weight in modified_model.get_weights()])
        modified_model.save(model_path)
    elif changed_input == "audio":
        write_recording(tmp_path, "a.wav", 3, "cargo")
    hop_s = 2 if changed_input == "hop_s" else None
    uatr_keras.predict(model_path, audio_paths, out=output_path, hop_s=hop_s)
    assert len(written_keys) - 2 == expected_scored_count
    assert len(read_csv_rows(output_path)) == (6 if changed_input == "hop_s" else 9)
    assert not list(tmp_path.glob(".*"))


def test_resumed_embed_equals_uninterrupted_embed(run, tmp_path, audio_paths, written_keys):
    with pytest.raises(KeyboardInterrupt):
        uatr_keras.embed(run.folder, audio_paths, out=tmp_path / "resumed.npz")
    uatr_keras.embed(run.folder, audio_paths, out=tmp_path / "resumed.npz")
    assert len(written_keys) == 3

    uatr_keras.embed(run.folder, audio_paths, out=tmp_path / "complete.npz")
    with (
        np.load(tmp_path / "resumed.npz") as actual,
        np.load(tmp_path / "complete.npz") as expected,
    ):
        np.testing.assert_allclose(actual["embedding"], expected["embedding"], atol=1e-5)
        np.testing.assert_array_equal(actual["path"], expected["path"])
