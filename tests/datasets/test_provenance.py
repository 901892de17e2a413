"""Training audio is identified by its samples, and unknown training data is reported."""

import os
import shutil

import keras
import numpy as np
import pytest
import soundfile
import soxr

import uatr_keras
from tests.datasets.helpers import load_clip_table
from tests.support import (
    CLASS_TONES_HZ,
    SAMPLE_RATE,
    TINY_FRONT_END,
    make_waveform,
    read_csv_rows,
    write_audio_file,
)
from uatr_keras.cli import main
from uatr_keras.datasets.provenance import TrainingProvenance
from uatr_keras.datasets.splitting.partition import partition_segments
from uatr_keras.settings import Split


def read_split_paths(run, split_name):
    return {row["path"] for row in run.read_split_rows() if row["split"] == split_name}


def find_evaluated_paths(run, data_directory, output_directory):
    """Evaluate `run` on `data_directory`, assert no leakage, and return the evaluated paths."""
    metrics = uatr_keras.evaluate(run.folder, data_directory, out=output_directory)
    assert metrics["leaks"] is False
    return {row["path"] for row in read_csv_rows(output_directory / "predictions.csv")}


def test_training_audio_is_excluded_despite_changed_vessels_and_start_times(
    run, model, dataset_directory, tmp_path
):
    test_paths = read_split_paths(run, "test")
    all_paths = sorted(read_split_paths(run, "train") | test_paths)
    data_directory = shutil.copytree(dataset_directory, tmp_path / "data")
    rows = (f"{path},{path.split('/')[0]},1,other {path}" for path in all_paths)
    (data_directory / "manifest.csv").write_text("\n".join(["path,label,start_s,vessel", *rows]))
    assert find_evaluated_paths(run, data_directory, tmp_path / "out") == test_paths

    clip_table = load_clip_table(data_directory)
    provenance = TrainingProvenance.from_metadata(model.record)
    partition = partition_segments(
        clip_table, np.arange(12), np.ones(12), Split(seed=5), provenance
    )
    assert {
        clip_table.clips[index].path for index in partition.get_segment_indices("test")
    } == test_paths


@pytest.mark.parametrize("modification", ["trimmed", "resampled", "replaced"])
def test_training_files_are_matched_by_samples_not_by_name(
    run, dataset_directory, tmp_path, modification
):
    test_paths = read_split_paths(run, "test")
    all_paths = read_split_paths(run, "train") | test_paths
    for path in all_paths:
        samples, _ = soundfile.read(dataset_directory / path, dtype="int16")
        target_path = tmp_path / "data" / path
        if modification == "trimmed":
            write_audio_file(target_path, samples[1234:])
        elif modification == "resampled":
            write_audio_file(target_path, soxr.resample(samples, SAMPLE_RATE, 6000), 6000)
        else:
            label = path.split("/")[0]
            write_audio_file(target_path, make_waveform(f"another site's {path}", 6, label))
    expected = all_paths if modification == "replaced" else test_paths
    assert find_evaluated_paths(run, tmp_path / "data", tmp_path / "out") == expected


def test_keras_fit_marks_training_data_as_unknown(run, dataset_directory, tmp_path):
    model = keras.saving.load_model(run.folder / "model.keras")
    model.save(tmp_path / "unchanged.keras")
    assert uatr_keras.load_model(tmp_path / "unchanged.keras").record.training_data_known
    model.compile("sgd", "sparse_categorical_crossentropy")
    model.fit(make_waveform(0, 1, "tug")[None], np.array([0]), verbose=0)
    model.save(tmp_path / "retrained.keras")
    metrics = uatr_keras.evaluate(tmp_path / "retrained.keras", dataset_directory)
    assert metrics["leaks"] is None
    assert "no longer known" in metrics["notes"][0]


def test_commands_accept_non_utf8_and_reserved_names(tmp_path, capsys):
    data_directory = tmp_path / "data"
    class_names = ("score", "label", os.fsdecode(b"pe\xf1a"))
    for class_name, tone_class in zip(class_names, CLASS_TONES_HZ, strict=True):
        (data_directory / class_name).mkdir(parents=True)
        for index in range(3):
            waveform = make_waveform([tone_class, index], 2 + index, tone_class)
            temporary_path = write_audio_file(tmp_path / "a.wav", waveform)
            temporary_path.rename(
                data_directory / class_name / os.fsdecode(b"a\xf1o%d.wav" % index)
            )
    run = uatr_keras.train(
        data_directory, out=tmp_path / "run", model="linear", batch_size=65_536, **TINY_FRONT_END
    )
    assert uatr_keras.evaluate(run.folder)["class_names"] == ["label", "peña", "score"]
    output_path = tmp_path / "output.csv"
    assert main(["predict", str(run.folder), str(data_directory), "--out", str(output_path)]) == 0
    assert "peña/año0.wav" in capsys.readouterr().out
    for csv_path in (output_path, run.folder / "predictions.csv"):
        header = csv_path.read_text().splitlines()[0].split(",")
        assert len(set(header)) == len(header)
