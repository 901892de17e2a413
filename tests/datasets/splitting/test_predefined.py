import pytest

from tests.datasets.helpers import load_clip_table, partition_clips
from uatr_keras.errors import UatrError


@pytest.mark.parametrize(
    "split_text",
    [
        "cargo/0.wav\n\ntug\\1.wav\n",
        "Cargo 0\ntug 1\n",
        "Path;Split\ncargo/0.wav;Test\ntug/1.wav;test\n",
    ],
)
def test_split_file_selects_test_clips(dataset_directory, tmp_path, split_text):
    split_path = tmp_path / "custom.txt"
    split_path.write_text(split_text)
    clip_table = load_clip_table(dataset_directory)
    test_indices = partition_clips(clip_table, split=str(split_path)).get_segment_indices("test")
    assert [clip_table.clips[row].path for row in test_indices] == ["cargo/0.wav", "tug/1.wav"]


@pytest.mark.parametrize(
    ("split_text", "expected_message"),
    [
        ("cargo/0.wav\ntug/99.wav", "row 2: tug/99.wav is not in the data"),
        ("0.wav", "several files"),
        ("path,split\ntug/0.wav,train\ntug/0.wav,test", "two splits"),
    ],
)
def test_invalid_split_file_is_rejected(dataset_directory, tmp_path, split_text, expected_message):
    split_path = tmp_path / "custom.txt"
    split_path.write_text(split_text)
    with pytest.raises(UatrError, match=expected_message):
        partition_clips(load_clip_table(dataset_directory), split=str(split_path))
