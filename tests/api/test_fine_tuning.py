"""Extending a model with `--init`, and training on several `--data` sources."""

import shutil

import numpy as np
import pytest

import uatr_keras
from tests.support import (
    REAL_DATA_DIRECTORY,
    TINY_SETTINGS,
    read_csv_rows,
    requires_real_data,
    run_cli,
    write_labeled_dataset,
    write_recording,
)
from uatr_keras import UatrError
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.cli.argv_normalization import normalize_arguments
from uatr_keras.cli.commands import Evaluate

# The front end and the architecture come from the `init` model.
TRAINING_SETTINGS = {
    name: TINY_SETTINGS[name] for name in ("epochs", "learning_rate", "band_mask", "frame_mask")
}
SINGLE_EPOCH_SETTINGS = {**TRAINING_SETTINGS, "epochs": 1, "split": "none"}


def get_accuracies_by_subset(run):
    """Return the accuracy before and after fine-tuning, for each subset of the data of `run`."""
    return {row["data"]: (row["before"], row["after"]) for row in run.metrics["before_and_after"]}


def get_encoder_weights(model):
    return model.get_layer("network").get_layer("encoder_1").get_weights()


@pytest.mark.parametrize("head_only", [True, False])
def test_fine_tuning_with_forget_learns_new_classes(run, model, tmp_path, head_only):
    class_names = ["ferry", "sea"]
    tuned_run = uatr_keras.train(
        write_labeled_dataset(tmp_path / "data", prefix="new", labels=class_names),
        out=tmp_path / "run",
        init=run.folder,
        forget=True,
        head_only=head_only,
        learning_rate=0.01,
        epochs=10,
        split="none",
        calibrate=False,
    )
    tuned_model = uatr_keras.load_model(tuned_run.folder)
    is_encoder_unchanged = all(
        map(np.array_equal, get_encoder_weights(tuned_model), get_encoder_weights(model))
    )
    assert is_encoder_unchanged == head_only
    assert tuned_model.class_names == class_names
    assert "accuracy" not in tuned_run.metrics
    unseen_directory = write_labeled_dataset(tmp_path / "unseen", 1, "other", class_names)
    assert uatr_keras.evaluate(tuned_run.folder, unseen_directory)["accuracy"] == 1


@pytest.mark.slow
def test_repeated_fine_tuning_accumulates_classes(run, dataset_directory, tmp_path):
    new_directory = write_labeled_dataset(tmp_path / "data", 3, "new", ["Cargo", "sea"])
    for vessel_index in range(3):
        write_recording(new_directory, f"Cargo/new{vessel_index}.wav", 6, "cargo")
    child_run = uatr_keras.train(
        new_directory, out=tmp_path / "child", init=run.folder, **TRAINING_SETTINGS
    )
    assert child_run.metrics["class_names"] == ["cargo", "ferry", "sea", "tug"]
    assert get_accuracies_by_subset(child_run) == {
        "old, trained on": (1, 1),
        "new, trained on": (0.5, 1),
        "new, tested": (0.5, 1),
    }
    assert child_run.metrics["leaks"] is False
    assert "Accuracy before" in (child_run.folder / "report.html").read_text()
    reloaded_metrics = uatr_keras.evaluate(child_run.folder)
    assert reloaded_metrics["confusion_matrix"] == child_run.metrics["confusion_matrix"]
    # The child is not trained on the parent's test split.
    parent_data_metrics = uatr_keras.evaluate(child_run.folder, dataset_directory)
    assert parent_data_metrics["segments"] == run.metrics["segments"]

    relabeled_path = next(row["path"] for row in run.read_split_rows() if row["split"] == "train")
    manifest_path = tmp_path / "corrections.csv"
    manifest_path.write_text(
        f"path,label\n{dataset_directory / relabeled_path},dredger\nb.wav,tug\n"
    )
    write_recording(tmp_path, "b.wav", 3, "tug")
    grandchild_run = uatr_keras.train(
        manifest_path, out=tmp_path / "grandchild", init=child_run.folder, **SINGLE_EPOCH_SETTINGS
    )
    split_rows = grandchild_run.read_split_rows()
    assert {row["label"] for row in split_rows} == {"cargo", "dredger", "ferry", "sea", "tug"}
    relabeled_rows = [row for row in split_rows if row["path"].endswith(relabeled_path)]
    assert {row["label"] for row in relabeled_rows} == {"dredger"}


@pytest.mark.slow
def test_fine_tuning_without_parent_audio_requires_forget(run, tmp_path):
    model_path = shutil.copy(run.folder / "model.keras", tmp_path)
    new_directory = write_labeled_dataset(tmp_path / "data", 2, "new", ["cargo", "sea"])
    with pytest.raises(
        UatrError, match=r"no available audio is labeled as ferry, tug.*run directory.*--forget"
    ):
        uatr_keras.train(new_directory, out=tmp_path / "child", init=model_path)
    assert not (tmp_path / "child").exists()
    child_run = uatr_keras.train(
        new_directory,
        out=tmp_path / "child",
        init=model_path,
        forget=True,
        calibrate=False,
        **{**TRAINING_SETTINGS, "epochs": 1},
    )
    assert child_run.metrics["class_names"] == ["cargo", "sea"]
    # Extending the child does not require the data that `forget` dropped.
    grandchild_run = uatr_keras.train(
        new_directory, out=tmp_path / "grandchild", init=child_run.folder, **SINGLE_EPOCH_SETTINGS
    )
    assert get_accuracies_by_subset(grandchild_run)


def test_multiple_sources_merge_into_one_dataset(dataset_directory, tmp_path):
    extra_directory = tmp_path / "extra"
    file_names = ("Tug/0.wav", "Tug/1.wav", "sea/0.wav", "sea/1.wav")
    for duration_s, file_name in enumerate(file_names, start=2):
        write_recording(extra_directory, file_name, duration_s)
    duplicate_path = shutil.copy(
        dataset_directory / "cargo/0.wav", extra_directory / "Tug/copy.wav"
    )
    run = uatr_keras.train(
        [dataset_directory, extra_directory], out=tmp_path / "run", model="linear", **TINY_SETTINGS
    )
    split_by_path = {row["path"]: row["split"] for row in run.read_split_rows()}
    assert len(split_by_path) == 17
    assert run.metrics["class_names"] == ["cargo", "ferry", "sea", "tug"]
    assert split_by_path["cargo/0.wav"] == split_by_path[str(duplicate_path)]
    assert uatr_keras.evaluate(run.folder)["accuracy"] == run.metrics["accuracy"]
    data_arguments = ["--data", str(dataset_directory), str(extra_directory)]
    actual_arguments = normalize_arguments(Evaluate, [*data_arguments, str(run.folder)])
    assert actual_arguments == [str(run.folder), *data_arguments]


@pytest.mark.slow
@requires_real_data
def test_fine_tuning_learns_real_corrections_and_retains_accuracy(tmp_path):
    clips_directory = REAL_DATA_DIRECTORY / "deepship_clips"
    parent_directory = tmp_path / "parent"
    run_cli("train", "--data", clips_directory, "--out", parent_directory, "--no-calibrate")
    misclassified_paths = [
        row["path"]
        for row in read_csv_rows(parent_directory / "predictions.csv")
        if row["label"] == "Cargo" and row["predicted"] != "Cargo"
    ]
    ambient_paths = sorted(REAL_DATA_DIRECTORY.glob("sea/weather/*"))[:4]
    manifest_lines = [
        "path,label,recording",
        *(f"{clips_directory / path},Cargo,1" for path in misclassified_paths[:8]),
        *(f"{path},ambient,{path.stem}" for path in ambient_paths),
    ]
    manifest_path = tmp_path / "corrections.csv"
    manifest_path.write_text("\n".join(manifest_lines))
    flags = ["--init", parent_directory, "--split", "none", "--out", tmp_path / "child"]
    run_cli("train", "--data", manifest_path, *flags)
    accuracies = get_accuracies_by_subset(Run(tmp_path / "child"))
    new_accuracy_before, new_accuracy_after = accuracies["new, trained on"]
    _, replayed_accuracy_after = accuracies["old, trained on"]
    assert new_accuracy_before == 0
    assert new_accuracy_after >= 0.9
    assert replayed_accuracy_after >= 0.95
