import pytest

from tests.datasets.helpers import load_clip_table, partition_clips
from tests.datasets.sources.helpers import VALID_MANIFEST, load_manifest
from tests.support import write_labeled_dataset
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import format_diagnostics


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        (
            VALID_MANIFEST + "Cargo/d.wav,Tug,\n",
            "row 5: Cargo/d.wav .* another class's directory",
        ),
        (VALID_MANIFEST + "Cargo/d.wav,,\n", "row 5: .* both a path and a label"),
        ("path,label\n", "no rows"),
        ("path,label,start,end\nTug/c.wav,Tug,2,1\n", "row 2: .* not after its start"),
        ("path,label,start,end\nTug/c.wav,a,0,2\nTug/c.wav,b,1,3\n", "rows 2 and 3"),
    ],
)
def test_invalid_manifest_error_reports_cause(tmp_path, contents, expected_message):
    with pytest.raises(UatrError, match=expected_message):
        load_manifest(tmp_path, contents)


def test_duration_column_sets_end_only_if_different_from_file_duration(tmp_path):
    contents = "path,label,duration\nCargo/b.wav,Cargo,3.0\nTug/c.wav,Tug,1.5"
    assert [clip.end_s for clip in load_manifest(tmp_path, contents).clips] == [None, 1.5]


def test_split_column_determines_partition(tmp_path):
    manifest_path = write_labeled_dataset(tmp_path) / "manifest.csv"
    header, *rows = manifest_path.read_text().splitlines()
    rows = [f"{row},{'Test' if '/2' in row else 'train'}" for row in rows]
    manifest_path.write_text("\n".join([f"{header},split", *rows]))
    clip_table = load_clip_table(tmp_path)
    for seed in range(3):
        partition = partition_clips(clip_table, seed=seed)
        test_paths = [
            clip_table.clips[index].path for index in partition.get_segment_indices("test")
        ]
        assert {path.rpartition("/")[2] for path in test_paths} == {"2.wav"}
    assert (partition.name, partition.leaks) == ("listed", False)
    segment_partition = partition_clips(clip_table, split="segment")
    assert "overrides the split column" in format_diagnostics(segment_partition.diagnostics)[-1]
    with pytest.raises(UatrError, match="split=none"):
        partition_clips(clip_table, folds=2)


def test_label_that_contradicts_directory_requires_ignore_folders(tmp_path):
    with pytest.raises(UatrError, match="--ignore-folders"):
        load_manifest(tmp_path, VALID_MANIFEST + "Cargo/d.wav,Tug,\n")
    assert load_clip_table(tmp_path, ignore_folders=True).clips[2].label == "Tug"
