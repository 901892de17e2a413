"""Files written by each release load, resume and reproduce that release's stored values."""

import json
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import soundfile
import soxr
import tensorflow_datasets as tfds

import uatr_keras
from tests.released.make import BUILD_DIRECTORY, COMPARISON, FRONT_END, SAMPLE_RATE
from tests.support import read_csv_rows
from uatr_keras.layers import LogMel

RELEASES = sorted(path.parent.name for path in Path(__file__).parent.glob("*/probabilities.json"))
# The settings with which `compare` repeats a release's default recipe.
RECIPE_BY_RELEASE = {"0.1.0": {"roll_off": 0, "missing_bands": False, "with_linear": False}}
CLASS_NAMES = ["cargo", "ferry", "tug"]


@pytest.fixture(params=RELEASES, autouse=True)
def release(request, tmp_path, monkeypatch):
    """Change to a copy of a release's fixtures, and return its version."""
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(request.param), tmp_path / "copy"))
    return request.param


def read_json(path):
    return json.loads(Path(path).read_text())


def read_test_probabilities(run_directory):
    rows = read_csv_rows(Path(run_directory, "predictions.csv"))
    return [[float(row[name]) for name in CLASS_NAMES] for row in rows]


def test_released_models_reproduce_stored_probabilities():
    paths = sorted(Path("ships").glob("*/0.flac"))
    for model_path, expected in read_json("probabilities.json").items():
        recordings = uatr_keras.predict(model_path, paths)
        actual = np.concatenate([recording.probabilities for recording in recordings])
        np.testing.assert_allclose(actual, expected, atol=1e-4, err_msg=model_path)


def test_keras_loads_model_with_its_metadata():
    paths = sorted(Path("ships").glob("*/0.flac"))
    waveforms = [soundfile.read(path, dtype="float32")[0].reshape(2, -1) for path in paths]
    model = keras.saving.load_model("run/model.keras")
    expected = read_json("probabilities.json")["run/model.keras"]
    actual = model.predict_on_batch(np.concatenate(waveforms))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert (model.class_names, model.sample_rate) == (CLASS_NAMES, SAMPLE_RATE)


@pytest.mark.parametrize(
    ("release", "hash_count"), [("0.1.0", 3 * 30), ("0.2.0", 30)], indirect=["release"]
)
def test_model_metadata_lists_training_data(hash_count):
    """Format version 1 stores hashes of the vessel, recording and audio of 30 training files."""
    assert len(uatr_keras.load_model("run").record.trained_on) == hash_count


@pytest.mark.parametrize("release", ["0.1.0"], indirect=True)
def test_version_1_model_imputes_missing_bands():
    scaling = uatr_keras.load_model("run").get_layer("network").get_layer("scaling")
    samples = soundfile.read("ships/cargo/0.flac", SAMPLE_RATE, dtype="float32")[0]
    narrowband_samples = soxr.resample(soxr.resample(samples, SAMPLE_RATE, 2000), 2000, SAMPLE_RATE)
    expected, imputed_spectrogram = np.array(
        scaling(LogMel(FRONT_END)(np.array([samples, narrowband_samples])))
    )
    assert np.abs(imputed_spectrogram - expected)[:, -4:].mean() < 0.5
    scaling.searched_bands = 0
    assert (
        np.abs(scaling(LogMel(FRONT_END)(narrowband_samples[None]))[0] - expected)[:, -4:].mean()
        > 1
    )


def test_evaluate_reproduces_metrics_and_excludes_training_data():
    actual, expected = uatr_keras.evaluate("run", out="evaluation"), read_json("run/metrics.json")
    assert actual["confusion_matrix"] == expected["confusion_matrix"]
    np.testing.assert_allclose(
        read_test_probabilities("evaluation"), read_test_probabilities("run"), atol=1e-4
    )
    external_metrics = uatr_keras.evaluate("run/model.keras", "ships")
    assert (external_metrics["segments"], external_metrics["leaks"]) == (
        expected["segments"],
        False,
    )


def test_unfinished_run_resumes_to_finished_result():
    run, expected = uatr_keras.train(out="unfinished", resume=True), read_json("run/metrics.json")
    np.testing.assert_allclose(
        read_test_probabilities("unfinished"), read_test_probabilities("run"), atol=1e-3
    )
    assert run.metrics["kept_epoch"] == expected["kept_epoch"]
    for actual_row, expected_row in zip(run.metrics["history"], expected["history"], strict=True):
        assert actual_row == pytest.approx(expected_row, abs=1e-3)


@pytest.mark.slow
def test_unfinished_run_resumes_with_moved_dataset():
    Path("ships").rename("moved")
    run = uatr_keras.train("moved", out="unfinished", resume=True)
    assert uatr_keras.evaluate("unfinished")["accuracy"] == run.metrics["accuracy"]


@pytest.mark.parametrize("release", ["0.2.0"], indirect=True)
def test_fine_tuned_run_lists_parent_data_source():
    run = uatr_keras.train(out="fine_tuned", resume=True)
    assert [source.data for source in run.sources] == [(Path("ships").resolve(),)] * 2
    assert run.settings.recipe.init == Path("run").resolve()


def test_compare_reuses_finished_runs(release):
    expected_results = read_json("comparison/comparison.json")["results"]
    run_directories = set(Path("comparison").glob("runs/*/*"))
    recipe = RECIPE_BY_RELEASE.get(release, {})
    results = uatr_keras.compare("ships", out="comparison", **COMPARISON, **recipe)
    assert set(Path("comparison").glob("runs/*/*")) == run_directories
    for name, expected in expected_results["vessel"].items():
        assert expected.items() <= results["vessel"][name].items()


def test_tfds_opens_prepared_dataset():
    builder = tfds.builder_from_directory("prepared")
    records = list(builder.as_data_source("all"))
    assert len(records) == 84
    log_mel = LogMel(read_json("prepared/metadata.json")["front_end"])
    for record in records[::20]:
        path = Path("ships", record["path"].decode())
        start_sample = round(SAMPLE_RATE * record["start_s"])
        samples = soundfile.read(path, SAMPLE_RATE, start_sample, dtype="float32")[0]
        np.testing.assert_allclose(record["log_mel"], log_mel(samples[None])[0], atol=1e-3)
        assert CLASS_NAMES[record["label"]] == path.parent.name


def test_json_fixtures_contain_no_machine_paths():
    for path in Path().rglob("*.json"):
        assert not re.search(f'"(?!{BUILD_DIRECTORY}/)/', path.read_text()), path
