import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds

import uatr_keras.datasets  # noqa: F401
from tests.datasets.helpers import write_excerpt_dataset
from tests.support import REPOSITORY_ROOT, run_python, write_recording
from uatr_keras.errors import UatrError
from uatr_keras.layers import LogMel
from uatr_keras.settings import FrontEnd
from uatr_keras.settings.presets import PRESETS

DATA_SOURCE_SCRIPT = """
import sys
import tensorflow_datasets as tfds
import uatr_keras.datasets
config = {"download_config": tfds.download.DownloadConfig(manual_dir=sys.argv[1])}
source = tfds.data_source(
    "deepship/mel128", split="train", data_dir=sys.argv[2], download_and_prepare_kwargs=config
)
print(len(source), source[0]["log_mel"].shape, "tensorflow" in sys.modules)
"""
LIST_CONFIGS_SCRIPT = """
import uatr_keras.datasets
import tensorflow_datasets as tfds
print(*tfds.builder_cls("shipsear").builder_configs)
"""


def build_dataset(name, audio_directory, tfds_directory):
    builder = tfds.builder(name, data_dir=tfds_directory)
    download_config = tfds.download.DownloadConfig(manual_dir=audio_directory)
    builder.download_and_prepare(download_config=download_config)
    return builder


def list_segment_keys(records):
    return [(record["path"], record["start_s"]) for record in records]


@pytest.fixture(scope="module")
def deepship_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("public")
    durations_s = {"Passengership/9": 11, "Passengership/8": 12, "Tanker/50": 10, "Tanker/19": 14}
    for stem, duration_s in durations_s.items():
        write_recording(root, f"{stem}.wav", duration_s)
    return root


@pytest.fixture(scope="module")
def tfds_directory(deepship_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tfds")
    build_dataset("deepship/mel128", deepship_directory, directory)
    return directory


def test_data_source_reads_splits_and_slices(tfds_directory):
    train_records, test_records, sliced_records = (
        list(tfds.data_source("deepship/mel128", split=split, data_dir=tfds_directory))
        for split in ("train", "test", "train[1:3]")
    )
    assert len(train_records) == len(test_records) == 4
    assert train_records[0]["log_mel"].shape == (497, 128)
    train_vessels = {record["vessel"] for record in train_records}
    assert train_vessels.isdisjoint(record["vessel"] for record in test_records)
    assert list_segment_keys(sliced_records) == list_segment_keys(train_records[1:3])
    dataset_info = tfds.builder("deepship/mel128", data_dir=tfds_directory).info
    assert dataset_info.features["label"].names == ["Cargo", "Passengership", "Tanker", "Tug"]
    assert "Irfan" in dataset_info.citation


def test_waveform_config_matches_log_mel_segments_and_splits(deepship_directory, tfds_directory):
    builder = build_dataset("deepship/waveform", deepship_directory, tfds_directory)
    assert builder.info.supervised_keys == ("waveform", "label")
    log_mel = LogMel(PRESETS["paper"].front_end)
    for split in ("train", "test"):
        log_mel_records = tfds.data_source("deepship/mel128", split=split, data_dir=tfds_directory)
        for record, expected in zip(builder.as_data_source(split), log_mel_records, strict=True):
            for key in ("path", "start_s", "label", "vessel"):
                assert record[key] == expected[key]
            actual = log_mel(record["waveform"][None])[0]
            np.testing.assert_allclose(
                np.exp(actual), np.exp(expected["log_mel"]), rtol=1e-2, atol=1e-6
            )


def test_mel256_version_2_coexists_with_version_1(deepship_directory, tmp_path, monkeypatch):
    def build_mel256():
        builder = build_dataset("deepship/mel256", deepship_directory, tmp_path)
        return str(builder.version), builder.as_data_source("train")[0]["log_mel"]

    with monkeypatch.context() as patch:
        config = tfds.builder_cls("deepship").builder_configs["mel256"]
        patch.setattr(config, "version", None)
        patch.setattr(config, "front_end", FrontEnd())
        old_version, old_spectrogram = build_mel256()
    new_version, new_spectrogram = build_mel256()
    assert (old_version, new_version) == ("1.0.0", "2.0.0")
    pinned_records = tfds.data_source("deepship/mel256:1.0.0", split="train", data_dir=tmp_path)
    assert np.array_equal(pinned_records[0]["log_mel"], old_spectrogram)
    assert not np.array_equal(new_spectrogram, old_spectrogram)
    assert str(tfds.builder("deepship/mel128", data_dir=tmp_path).version) == "1.0.0"


def test_tfds_builder_rejects_unsplittable_data_without_writing_dataset(tmp_path):
    audio_directory = write_excerpt_dataset(tmp_path / "audio")
    with pytest.raises(UatrError, match=r"ship_recordings cannot be split\. 8 files are each 5 s"):
        build_dataset("ship_recordings/waveform", audio_directory, tmp_path / "tfds")
    assert not list(tmp_path.rglob("dataset_info.json"))


def test_datasets_are_registered_when_tfds_is_imported_last():
    assert "waveform_9class" in run_python("-c", LIST_CONFIGS_SCRIPT)


@pytest.mark.slow
def test_tfds_load_returns_supervised_pairs(tfds_directory):
    pytest.importorskip("tensorflow")
    pairs = tfds.load("deepship/mel128", split="test", as_supervised=True, data_dir=tfds_directory)
    ((features, labels),) = pairs.batch(8)
    assert features.shape == (4, 497, 128)
    assert sorted(labels.numpy()) == [1, 1, 2, 2]


@pytest.mark.slow
def test_data_source_does_not_import_tensorflow(deepship_directory, tmp_path):
    output = run_python("-c", DATA_SOURCE_SCRIPT, deepship_directory, tmp_path)
    assert "4 (497, 128) False" in output


@pytest.mark.slow
def test_tfds_cli_builds_shipsear(tmp_path):
    pytest.importorskip("mlcroissant")
    for recording_id in (6, 8, 16, 18):
        write_recording(tmp_path / "audio", f"{recording_id}__10_07_13_x.wav", 5)
    command = [shutil.which("tfds", path=Path(sys.executable).parent), "build", "datasets/shipsear"]
    command += ["--manual_dir", tmp_path / "audio", "--data_dir", tmp_path, "--config", "mel128"]
    subprocess.run(command, cwd=REPOSITORY_ROOT, check=True)
    assert len(tfds.data_source("shipsear/mel128", split="all", data_dir=tmp_path)) == 4


def test_datasets_directory_does_not_shadow_hugging_face_package(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/__init__.py").write_text("print('installed')")
    assert run_python("-c", "import datasets", PYTHONPATH=str(tmp_path)) == "installed\n"
