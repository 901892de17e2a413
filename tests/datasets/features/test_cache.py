import os
import shutil
import signal

import numpy as np
import pytest
import soundfile
import tensorflow_datasets as tfds

import uatr_keras
from tests.datasets.helpers import write_excerpt_dataset
from tests.support import (
    SAMPLE_RATE,
    TINY_FRONT_END,
    format_flags,
    make_waveform,
    start_python,
    wait_for_exit,
    wait_until,
    write_audio_file,
    write_labeled_dataset,
    write_recording,
)
from uatr_keras.datasets.features import builder
from uatr_keras.datasets.features.cache import open_features
from uatr_keras.datasets.features.shards import Shard
from uatr_keras.datasets.loader import list_clips
from uatr_keras.datasets.segments import Segmenter
from uatr_keras.errors import UatrError
from uatr_keras.layers import LogMel
from uatr_keras.settings import FrontEnd, Source

FRONT_END_SETTINGS = {**TINY_FRONT_END, "roll_off": 0.125}


def open_cached_features(root, **overrides):
    source = Source(data=root)
    return open_features(list_clips(source, 1), source, FrontEnd(**FRONT_END_SETTINGS | overrides))


def open_verified_features(root, **overrides):
    """Open the features of `root`, and assert that they equal `LogMel` of the current files."""
    features = open_cached_features(root, **overrides)
    waveforms = [
        soundfile.read(root / path, SAMPLE_RATE, round(start_s * SAMPLE_RATE), dtype="float32")[0]
        for path, start_s in zip(features.get_column("path"), features.start_s, strict=True)
    ]
    expected = LogMel(FRONT_END_SETTINGS | overrides)(np.array(waveforms))
    np.testing.assert_allclose(features[np.arange(len(features))], expected, atol=1e-3)
    return features


def read_stored_splits(directory):
    return tfds.builder_from_directory(directory).as_data_source()


def start_prepare_command(root, *extra_flags):
    flags = [*format_flags(FRONT_END_SETTINGS), *extra_flags]
    return start_python("-m", "uatr_keras", "prepare", "--data", root, *flags)


@pytest.fixture
def audio_root(tmp_path, isolated_cache):
    for duration_s, path in enumerate(["a/1.wav", "a/2.wav", "b/1.wav", "b/2.wav"], start=1):
        write_recording(tmp_path, path, duration_s)
    return tmp_path


def test_feature_cache_is_rebuilt_after_audio_files_change(audio_root, isolated_cache):
    builds = [open_verified_features(audio_root)]
    write_recording(audio_root, "b/3.wav", 5)
    builds.append(open_verified_features(audio_root))
    (audio_root / "a/1.wav").unlink()
    builds.append(open_verified_features(audio_root))
    edited_path = audio_root / "b/2.wav"
    original_stat = edited_path.stat()
    write_audio_file(edited_path, np.r_[make_waveform("b/2.wav", 4)[:-100], np.zeros(100)])
    os.utime(edited_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    builds.append(open_verified_features(audio_root))
    assert [len(features) for features in builds] == [10, 15, 14, 14]
    assert len({features.fingerprint for features in builds}) == 4
    assert len(list(isolated_cache.rglob("dataset_info.json"))) == 1
    open_verified_features(audio_root, min_hz=100)


@pytest.mark.parametrize("shard_duration_s", [1, 300])
def test_incremental_build_segments_only_new_file_and_equals_full_build(
    tmp_path, isolated_cache, monkeypatch, shard_duration_s
):
    monkeypatch.setattr(builder, "_TARGET_SHARD_DURATION_S", shard_duration_s)
    for index in range(12):
        write_recording(tmp_path, f"{'ab'[index % 2]}/{index}.wav", 2 + index / 4)
    open_cached_features(tmp_path)
    write_recording(tmp_path, "a/new.wav", 3)
    original_iter_segments = Segmenter.iter_segments
    segmented_paths = []

    def track_iter_segments(segmenter, clip):
        segmented_paths.append(clip.path)
        return original_iter_segments(segmenter, clip)

    def list_records_by_split():
        stored_splits = read_stored_splits(open_verified_features(tmp_path).directory)
        return {
            split_name: sorted((row["path"], row["start_s"], row["label"]) for row in records)
            for split_name, records in stored_splits.items()
        }

    monkeypatch.setattr(Segmenter, "iter_segments", track_iter_segments)
    incremental_records = list_records_by_split()
    assert segmented_paths == ["a/new.wav"]
    shutil.rmtree(isolated_cache / "features")
    assert list_records_by_split() == incremental_records


def test_excerpt_is_stored_in_same_split_as_its_source(tmp_path, isolated_cache):
    for index in range(4):
        source_path = write_recording(tmp_path, f"a/{index}.wav", 9 + index)
        samples, _ = soundfile.read(source_path, dtype="int16")
        write_audio_file(tmp_path / f"b/{index}.wav", samples[777:])
    stored_splits = read_stored_splits(open_cached_features(tmp_path).directory)
    train_file_names = {record["path"][2:] for record in stored_splits["train"]}
    test_file_names = {record["path"][2:] for record in stored_splits["test"]}
    assert train_file_names.isdisjoint(test_file_names)


def test_changing_split_or_seed_reuses_build(audio_root, monkeypatch):
    initial_dataset = uatr_keras.prepare(audio_root, **FRONT_END_SETTINGS)
    monkeypatch.delattr(Shard, "write")
    resplit_dataset = uatr_keras.prepare(audio_root, split="segment", seed=5, **FRONT_END_SETTINGS)
    assert resplit_dataset.folder == initial_dataset.folder
    assert sum(row["segments"] for row in initial_dataset.contents) == 10


def test_unsplittable_data_is_cached_as_unsplit(tmp_path, isolated_cache):
    root = write_excerpt_dataset(tmp_path)
    dataset = uatr_keras.prepare(root, **FRONT_END_SETTINGS)
    stored_splits = read_stored_splits(dataset.folder)
    assert {name: len(records) for name, records in stored_splits.items()} == {"unsplit": 40}
    assert [(row["split"], row["segments"]) for row in dataset.contents] == [("unsplit", 20)] * 2
    assert "cut from longer recordings" in dataset.notes[-1]
    open_verified_features(root)

    for method, expected in {"segment": {"train", "test"}, "none": {"train"}}.items():
        resplit_dataset = uatr_keras.prepare(root, split=method, **FRONT_END_SETTINGS)
        assert resplit_dataset.folder == dataset.folder
        assert {row["split"] for row in resplit_dataset.contents} == expected
    with pytest.raises(UatrError, match="cut from longer recordings"):
        uatr_keras.prepare(root, split="vessel", **FRONT_END_SETTINGS)


def test_truncated_shard_is_rebuilt(audio_root):
    shard_path = next(open_cached_features(audio_root).directory.glob("*train*"))
    shard_path.write_bytes(shard_path.read_bytes()[:100])
    assert len(open_verified_features(audio_root)) == 10


@pytest.mark.slow
def test_feature_cache_is_valid_after_killed_or_concurrent_builds(audio_root, isolated_cache):
    previous_directory = open_cached_features(audio_root).directory
    write_recording(audio_root, "b/long.wav", 600)
    process = start_prepare_command(audio_root)
    wait_until(lambda: any(isolated_cache.glob("features/*/*/*/incomplete.*")), process)
    process.kill()
    wait_for_exit(process, -signal.SIGKILL)
    stored_splits = read_stored_splits(previous_directory)
    assert sum(len(list(records)) for records in stored_splits.values()) == 10
    for process in [start_prepare_command(audio_root), start_prepare_command(audio_root)]:
        wait_for_exit(process)
    assert not list(isolated_cache.rglob("incomplete.*"))
    assert not previous_directory.exists()
    assert len(open_verified_features(audio_root)) == 610


@pytest.mark.slow
def test_beam_build_writes_same_records_as_threaded_build(tmp_path, isolated_cache, monkeypatch):
    pytest.importorskip("apache_beam")
    root = write_labeled_dataset(tmp_path / "ships", duration_s=60)
    beam_flag = "--beam=--direct_num_workers=2 --direct_running_mode=multi_processing"
    wait_for_exit(start_prepare_command(root, beam_flag))
    beam_directory = open_cached_features(root).directory
    monkeypatch.setenv("UATR_CACHE", str(tmp_path / "threads"))
    thread_directory = open_cached_features(root).directory
    actual = tfds.builder_from_directory(beam_directory).as_data_source("all")
    expected = tfds.builder_from_directory(thread_directory).as_data_source("all")
    assert len(actual) == len(expected) == 720
    np.testing.assert_equal(list(actual), list(expected))
