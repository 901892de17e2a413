"""The directory that `train` writes, and its evaluation with `evaluate`."""

import shutil

import numpy as np
import pytest

import uatr_keras
from tests.support import (
    TINY_SETTINGS,
    make_waveform,
    read_csv_rows,
    write_audio_file,
    write_labeled_dataset,
)
from uatr_keras import UatrError


def test_run_directory_contains_documented_files(run):
    assert {path.name for path in run.folder.iterdir()} == {
        "model.keras",
        "run.json",
        "metrics.json",
        "split.csv",
        "predictions.csv",
        "report.html",
        "curves.png",
        "confusion.png",
    }
    metrics = run.metrics
    assert (metrics["split"], metrics["leaks"], metrics["simulated"]) == ("vessel", False, False)
    assert metrics["accuracy"] == metrics["balanced_accuracy"] == metrics["kappa"] == 1
    split_rows = read_csv_rows(run.folder / "split.csv")
    assert list(split_rows[0]) == ["path", "start_s", "label", "recording", "vessel", "split"]
    assert len(split_rows) == 72
    assert len({(row["vessel"], row["split"]) for row in split_rows}) == 12
    assert run.settings.recipe.epochs == 8


def test_train_refuses_to_overwrite_run(run, dataset_directory):
    with pytest.raises(UatrError, match="never overwritten"):
        uatr_keras.train(dataset_directory, out=run.folder, **TINY_SETTINGS)


@pytest.mark.slow
def test_changing_test_audio_leaves_model_unchanged(tmp_path):
    dataset_directory = write_labeled_dataset(
        tmp_path / "data", 15, labels=["cargo", "tug"], duration_s=2
    )
    settings = {**TINY_SETTINGS, "plot_test": True}
    original_run = uatr_keras.train(dataset_directory, out=tmp_path / "original", **settings)
    test_paths = {row["path"] for row in original_run.read_split_rows() if row["split"] == "test"}
    for path in test_paths:
        write_audio_file(dataset_directory / path, 3 * make_waveform(path, 2, "ferry"))
    modified_run = uatr_keras.train(dataset_directory, out=tmp_path / "modified", **settings)

    actual = uatr_keras.load_model(modified_run.folder)
    expected = uatr_keras.load_model(original_run.folder)
    np.testing.assert_equal(actual.get_weights(), expected.get_weights())
    assert actual.record == expected.record
    assert actual.record.temperature == expected.record.temperature
    assert actual.record.calibration == "validation"
    assert original_run.metrics["accuracy"] > modified_run.metrics["accuracy"]
    original_fingerprint = original_run.metadata["data"]["fingerprint"]
    assert modified_run.metadata["data"]["fingerprint"] != original_fingerprint


@pytest.mark.slow
def test_segment_split_run_reports_leakage_and_calibrates_without_changing_weights(
    dataset_directory, tmp_path
):
    settings = {**TINY_SETTINGS, "split": "segment", "epochs": 2}
    run = uatr_keras.train(dataset_directory, out=tmp_path / "uncalibrated", **settings)
    settings["calibrate"] = True
    calibrated_run = uatr_keras.train(dataset_directory, out=tmp_path / "calibrated", **settings)
    calibrated_model = uatr_keras.load_model(calibrated_run.folder)
    np.testing.assert_equal(
        calibrated_model.get_weights(), uatr_keras.load_model(run.folder).get_weights()
    )
    assert calibrated_model.record.calibration == "cross-validation"
    assert run.metrics["leaks"]
    assert "LEAKS" in (run.folder / "report.html").read_text()


def test_evaluate_with_snr_reports_original_and_noisy_metrics(run, tmp_path):
    metrics = uatr_keras.evaluate(run.folder, snr=[40, -40], out=tmp_path / "evaluation")
    assert metrics["confusion_matrix"] == run.metrics["confusion_matrix"]
    assert metrics["calibration"]["log_loss"] == pytest.approx(
        run.metrics["calibration"]["log_loss"], abs=1e-4
    )
    high_snr_metrics, low_snr_metrics = metrics["noise"]["levels"]
    assert high_snr_metrics["accuracy"] == 1
    assert low_snr_metrics["accuracy"] < 0.6
    assert "Added noise" in (tmp_path / "evaluation/report.html").read_text()


def test_evaluate_scores_simulated_recorders(run, tmp_path):
    metrics = uatr_keras.evaluate(run.folder, recorders=True, snr=-40, out=tmp_path)
    assert [row["same_answers"] for row in metrics["recorders"].values()] == [1] * 13
    assert metrics["noise"]["levels"][0]["accuracy"] < 0.6
    assert metrics["network"] == run.metrics["network"]
    report_html = (tmp_path / "report.html").read_text()
    assert "MP3" in report_html
    assert "Network alone" in report_html


def test_evaluate_matches_external_classes_by_name_and_excludes_training_data(
    run, dataset_directory, tmp_path
):
    external_directory = shutil.copytree(dataset_directory, tmp_path / "data")
    training_row = next(
        row for row in run.read_split_rows() if (row["split"], row["label"]) == ("train", "tug")
    )
    write_audio_file(external_directory / "same_vessel.wav", make_waveform(0, 2, "tug"))
    write_audio_file(external_directory / "new.wav", make_waveform(1, 2, "tug"))
    write_audio_file(external_directory / "whale.wav", make_waveform(2, 2))
    shutil.copy(external_directory / training_row["path"], external_directory / "renamed.wav")
    (external_directory / "manifest.csv").write_text(
        "path,label,vessel\n"
        f"same_vessel.wav,TUG,{training_row['vessel'].upper()}\n"
        "new.wav,TUG,new\n"
        "renamed.wav,TUG,alias\n"
        "whale.wav,whale,\n"
    )
    metrics = uatr_keras.evaluate(run.folder, external_directory)
    assert metrics["confusion_matrix"] == [[0, 0, 0], [0, 0, 0], [0, 0, 2]]
    assert "whale" in metrics["notes"][1]
    assert "renamed.wav, same_vessel.wav" in metrics["notes"][2]


def test_evaluate_rejects_changed_test_audio(tmp_path):
    dataset_directory = write_labeled_dataset(tmp_path / "data")
    run = uatr_keras.train(dataset_directory, out=tmp_path / "run", model="linear", **TINY_SETTINGS)
    assert run.metrics["accuracy"] == uatr_keras.evaluate(run.folder)["accuracy"] == 1
    test_path = read_csv_rows(run.folder / "predictions.csv")[0]["path"]
    write_audio_file(dataset_directory / test_path, make_waveform(0, 6))
    with pytest.raises(UatrError, match="has changed"):
        uatr_keras.evaluate(run.folder)


def test_resume_without_run_warns_that_new_run_starts(tmp_path, caplog):
    with pytest.raises(UatrError, match="does not exist"):
        uatr_keras.train(tmp_path / "missing", out=tmp_path / "mistyped", resume=True)
    assert "--resume found no run in" in caplog.text
