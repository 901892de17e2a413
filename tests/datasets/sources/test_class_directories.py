from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.datasets.helpers import get_path_groups, load_clip_table, partition_clips, segment_clips
from tests.support import write_audio_file, write_recording
from uatr_keras.datasets.bias import diagnose_dataset_bias
from uatr_keras.errors import UatrError
from uatr_keras.settings import FrontEnd
from uatr_keras.utils.diagnostics import format_diagnostics, join_sentences


def test_class_subdirectory_forms_one_recording(tmp_path):
    for name in ("a/1/x.wav", "a/1/y.wav", "a/2/x.wav", "b/1/x.wav", "b/2/x.wav"):
        write_recording(tmp_path, name)
    (tmp_path / "__MACOSX/a").mkdir(parents=True)
    (tmp_path / "__MACOSX/a/._x.wav").write_text("junk")
    clip_table = load_clip_table(tmp_path)
    assert sorted(map(len, get_path_groups(clip_table))) == [1, 1, 1, 2]
    assert not clip_table.bad_files
    partition = partition_clips(clip_table)
    assert partition.name == "recording"
    assert "Vessels are unknown" in format_diagnostics(partition.diagnostics)[0]


def test_precut_clips_require_group_by(tmp_path):
    for class_index, take_index, clip_index in np.ndindex(2, 2, 3):
        write_recording(tmp_path, f"c{class_index}/take{class_index}{take_index}_{clip_index}.wav")
    with pytest.raises(UatrError, match="--group-by"):
        partition_clips(load_clip_table(tmp_path))
    assert partition_clips(load_clip_table(tmp_path), split="segment").leaks
    grouped_table = load_clip_table(tmp_path, group_by=r"take\d+")
    assert [len(group) for group in get_path_groups(grouped_table)] == [3] * 4
    assert not partition_clips(grouped_table).leaks


def test_identical_audio_is_deduplicated_or_grouped(tmp_path):
    samples, _ = soundfile.read(write_recording(tmp_path, "a/1.wav"), dtype="int16")
    write_audio_file(tmp_path / "a/copy.flac", samples)
    write_audio_file(tmp_path / "b/relabeled.wav", samples)
    samples[-1] += 1
    write_audio_file(tmp_path / "a/modified.wav", samples)
    expected = {frozenset({"a/1.wav", "b/relabeled.wav", "a/modified.wav"})}
    assert get_path_groups(load_clip_table(tmp_path)) == expected


def test_segmentation_includes_short_files_and_reports_unusable_files(tmp_path):
    write_recording(tmp_path, "a/good.wav", 7)
    write_recording(tmp_path, "b/short.wav", 2.86)
    write_audio_file(tmp_path / "a/zeros.wav", np.zeros(16_000))
    write_audio_file(tmp_path / "a/nan.wav", np.full(16_000, np.nan), subtype="FLOAT")
    (tmp_path / "a/empty.wav").touch()
    (tmp_path / "a/junk.wav").write_text("<html>")
    segments = segment_clips(load_clip_table(tmp_path), 3)
    assert list(segments.get_column("path")) == ["a/good.wav", "a/good.wav", "b/short.wav"]
    bad_file_names = [Path(message.split()[0]).name for message in segments.bad_files]
    assert bad_file_names == ["empty.wav", "junk.wav"]
    assert "a/nan.wav (1), a/zeros.wav (1)" in format_diagnostics(segments.diagnostics)[0]


def test_diagnose_dataset_bias_reports_single_vessel_and_sample_rate_bias(tmp_path):
    write_recording(tmp_path, "a/1.wav", 1, sample_rate=16_000)
    write_recording(tmp_path, "a/2.wav", 2, sample_rate=16_000)
    write_recording(tmp_path, "b/1.wav", 3, sample_rate=8000)
    text = join_sentences(diagnose_dataset_bias(load_clip_table(tmp_path), FrontEnd()))
    assert "only one vessel or recording of b," in text
    assert "Only b was recorded at 8 kHz" in text
    assert "8000 Hz, but some files have a Nyquist frequency as low as 4000 Hz: b/1.wav" in text


def test_split_directories_are_rejected_as_classes(tmp_path):
    write_recording(tmp_path, "train/a/1.wav")
    write_recording(tmp_path, "test/a/1.wav")
    with pytest.raises(UatrError, match="are splits, not classes"):
        load_clip_table(tmp_path)
