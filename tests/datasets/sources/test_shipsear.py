import collections

import numpy as np
import pytest

from tests.datasets.helpers import load_clip_table, partition_clips, segment_clips
from tests.datasets.sources.helpers import load_messages
from tests.support import REAL_DATA_DIRECTORY, read_csv_rows, requires_real_data, write_recording
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import format_diagnostics


@pytest.fixture(scope="module")
def metadata_rows():
    """The dataset authors' table, with one row per recording."""
    return read_csv_rows(REAL_DATA_DIRECTORY / "metadata/shipsear_recordings.csv")


@pytest.fixture(scope="module")
def shipsear_directory(tmp_path_factory, metadata_rows):
    """Generated audio with the file names and durations of the dataset."""
    root = tmp_path_factory.mktemp("shipsear")
    for row in metadata_rows:
        write_recording(root, row["filename"], float(row["duration_s"]), sample_rate=500)
    return root


@pytest.fixture
def precut_directory(tmp_path):
    """Two classes of four files each, in the layout of the pre-cut copy."""
    for class_index, clip_index in np.ndindex(2, 4):
        write_recording(tmp_path, f"{class_index}/{class_index}_1_{clip_index}.wav")
    return tmp_path


@requires_real_data
def test_segment_counts_match_published_counts(shipsear_directory):
    labels = segment_clips(load_clip_table(shipsear_directory)).get_column("label")
    assert collections.Counter(labels) == {"A": 369, "B": 301, "C": 843, "D": 486, "E": 224}


@requires_real_data
def test_shipsear_clips_match_published_metadata(shipsear_directory, metadata_rows):
    clip_by_path = {clip.path: clip for clip in load_clip_table(shipsear_directory, task=12).clips}
    actual_labels = [clip_by_path[row["filename"]].label for row in metadata_rows]
    assert actual_labels == [row["type"] for row in metadata_rows]
    for mmsi in {row["mmsi"] for row in metadata_rows if row["mmsi"].isdecimal()}:
        file_names = [row["filename"] for row in metadata_rows if row["mmsi"] == mmsi]
        assert len({clip_by_path[name].vessel for name in file_names}) == 1


@requires_real_data
def test_nine_class_task_leaks_only_with_published_split(shipsear_directory):
    clip_table = load_clip_table(shipsear_directory, task=9)
    published_partition = partition_clips(clip_table, split="published")
    default_partition = partition_clips(clip_table)
    assert len(clip_table.class_names) == 9
    assert len(published_partition.get_segment_indices("test")) == 21
    assert published_partition.leaks
    assert not default_partition.leaks
    assert "Dredger" in format_diagnostics(default_partition.diagnostics)[-1]


def test_distributed_name_variants_are_recognized(tmp_path):
    expected_labels = {
        "06_10_07_13_marDeCangas_Entra.wav": "C",
        "A/93 A Draga 1.wav": "A",
        "Passengers/Passengers_7__10_07_13_marDeCangas_Espera.wav": "C",
        "36__19_07_13_mi├▒oUno_Llega.wav": "C",
    }
    for name in expected_labels:
        write_recording(tmp_path, name)
    write_recording(tmp_path, "C/6__10_07_13_marDeCangas_Entra.wav", 2)
    clip_table = load_clip_table(tmp_path)
    messages = format_diagnostics(clip_table.diagnostics)
    assert {clip.path: clip.label for clip in clip_table.clips} == expected_labels
    assert "only once: C/6__" in messages[0]
    assert "Classes missing from this copy of the dataset: B, D, E." in messages


def test_file_in_another_class_directory_is_rejected(tmp_path):
    write_recording(tmp_path, "A/6__10_07_13_marDeCangas_Entra.wav")
    with pytest.raises(UatrError, match="recording 6 is class C"):
        load_clip_table(tmp_path)


def test_precut_copy_requires_segment_split(precut_directory):
    clip_table = load_clip_table(precut_directory)
    assert partition_clips(clip_table, split="segment").leaks
    with pytest.raises(UatrError, match="pre-cut copy"):
        partition_clips(clip_table)


def test_precut_copy_reports_unrecognized_files(precut_directory):
    write_recording(precut_directory, "0/extra.wav")
    assert "pre-cut ShipsEar: 0/extra.wav" in load_messages(precut_directory)[0]
