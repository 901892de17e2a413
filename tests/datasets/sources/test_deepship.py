import collections
import shutil

import pytest

from tests.datasets.helpers import get_path_groups, load_clip_table, partition_clips
from tests.support import REAL_DATA_DIRECTORY, requires_real_data, write_recording
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import format_diagnostics

METAFILE_TEXT = (
    "2,70,ALPHA ,20171104,101500,3,500,\r\n"
    "1,70,BETA,20171104,91500,6,500,\r\n\r\n"
    "3,70,ALPHA,20171201,120000,9,500,\r\n"
)


@pytest.fixture(scope="module")
def full_clip_table(tmp_path_factory):
    """The paths and metafiles of the full dataset, with generated audio."""
    root = tmp_path_factory.mktemp("deepship")
    for name in (REAL_DATA_DIRECTORY / "metadata/deepship_files.txt").read_text().split():
        write_recording(root, name, 0.1)
    for metafile_path in (REAL_DATA_DIRECTORY / "deepship_public").glob("*/*-metafile"):
        shutil.copy(metafile_path, root / metafile_path.parent.name)
    return load_clip_table(root)


@requires_real_data
def test_full_dataset_splits_without_shared_vessels(full_clip_table):
    clips = full_clip_table.clips
    class_counts = collections.Counter(clip.label for clip in clips)
    assert class_counts == {"Cargo": 109, "Passengership": 191, "Tanker": 240, "Tug": 69}
    assert sum(bool(clip.vessel) for clip in clips) >= 498
    for seed in range(10):
        partition = partition_clips(full_clip_table, seed=seed)
        splits_by_vessel = collections.defaultdict(set)
        for clip, split_name in zip(clips, partition.split_names, strict=True):
            assert clip.is_testable or split_name == "train"
            for vessel in {clip.vessel, *clip.candidate_vessels} - {""}:
                splits_by_vessel[vessel].add(split_name)
        assert {len(split_names) for split_names in splits_by_vessel.values()} == {1}
        assert set().union(*splits_by_vessel.values()) == {"train", "validation", "test"}


@requires_real_data
def test_zhu_split_matches_published_list_and_reports_leakage(full_clip_table):
    list_path = REAL_DATA_DIRECTORY / "metadata/deepship_zhu_test.txt"
    partition = partition_clips(full_clip_table, split=str(list_path))
    clips = full_clip_table.clips
    test_paths = {
        f"DeepShip/{clips[index].path}" for index in partition.get_segment_indices("test")
    }
    assert test_paths == set(list_path.read_text().split())
    assert partition.shared_vessel_count > 30
    assert "This split leaks" in format_diagnostics(partition.diagnostics)[-1]


def test_vessels_are_matched_by_date_time_and_duration_in_each_layout(tmp_path):
    write_recording(tmp_path, "Cargo/20171104-1/1.wav", 3)
    write_recording(tmp_path, "Cargo/20171104-1_1.wav", 2.9)
    write_recording(tmp_path, "Cargo/20171104a-2_091500.wav", 20)
    write_recording(tmp_path, "Cargo/20171201-3/000000_Cargo-Segment_1.wav", 1)
    write_recording(tmp_path, "Cargo/20171104b-4/4.wav", 15)
    write_recording(tmp_path, "Cargo/20171225-5/5.wav", 3)
    (tmp_path / "Cargo/cargo-metafile").write_text(METAFILE_TEXT)
    actual = [
        (clip.recording, clip.vessel, clip.candidate_vessels, clip.is_testable)
        for clip in load_clip_table(tmp_path).clips
    ]
    assert sorted(actual) == [
        ("Cargo-1", "ALPHA", (), True),
        ("Cargo-2", "BETA", (), True),
        ("Cargo-3", "ALPHA", (), True),
        ("Cargo-4", "", ("ALPHA", "BETA"), True),
        ("Cargo-5", "", (), False),
    ]


def test_metafile_with_title_and_semicolons_is_parsed(tmp_path):
    write_recording(tmp_path, "Cargo/20171104-1/091500.wav")
    (tmp_path / "cargo-metafile.csv").write_text("Cargo ships\n" + METAFILE_TEXT.replace(",", ";"))
    assert load_clip_table(tmp_path).clips[0].vessel == "BETA"


@pytest.mark.parametrize(("cell", "replacement"), [("ALPHA ", ""), ("20171104", '"20,171,104"')])
def test_malformed_metafile_error_reports_row_number(tmp_path, cell, replacement):
    write_recording(tmp_path, "Cargo/20171104-1/091500.wav")
    (tmp_path / "cargo-metafile.csv").write_text(METAFILE_TEXT.replace(cell, replacement))
    with pytest.raises(UatrError, match="row 1: expected"):
        load_clip_table(tmp_path)


def test_missing_metafile_is_downloaded_or_reported(tmp_path, mock_server_root):
    write_recording(tmp_path, "Passenger/20171104-1/101500.wav")
    write_recording(tmp_path, "Passenger/20171104a-2/091500.wav")
    clip_table = load_clip_table(tmp_path)
    assert "may be in several splits" in format_diagnostics(clip_table.diagnostics)[0]
    assert len(get_path_groups(clip_table)) == 1

    (mock_server_root / "Passengership").mkdir()
    (mock_server_root / "Passengership/passengership-metafile").write_text(METAFILE_TEXT)
    assert [clip.vessel for clip in load_clip_table(tmp_path).clips] == ["ALPHA", "BETA"]
