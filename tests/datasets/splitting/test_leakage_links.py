"""A partition that reports no leakage has no sample in both its test split and another split."""

import collections
import shutil

import numpy as np
import pytest
import soundfile

from tests.datasets.helpers import (
    RAVEN_HEADER,
    get_path_groups,
    load_clip_table,
    partition_clips,
    segment_clips,
)
from tests.support import SAMPLE_RATE, make_waveform, write_audio_file, write_recording
from uatr_keras.datasets.splitting.partition import partition_segments
from uatr_keras.errors import UatrError
from uatr_keras.settings import Split

SOURCE_RECORDING_COUNT = 7
RANDOM_FILE_COUNT = 12

LabelRow = collections.namedtuple("LabelRow", ["path", "label", "vessel", "start_s", "end_s"])


def write_labels(root, label_rows, label_format):
    """Write `label_rows` as a "manifest", as "raven" tables or as "audacity" label tracks."""
    if label_format == "manifest":
        lines = [",".join(map(str, row)) for row in (LabelRow._fields, *label_rows)]
        (root / "manifest.csv").write_text("\n".join(lines))
        return
    for path in {row.path for row in label_rows}:
        file_rows = [row for row in label_rows if row.path == path]
        if label_format == "raven":
            lines = [f"{RAVEN_HEADER}\tClass\tVessel"]
            lines += [
                f"1\tS\t1\t{row.start_s}\t{row.end_s}\t0\t9\t{row.label}\t{row.vessel}"
                for row in file_rows
            ]
        else:
            lines = [f"{row.start_s}\t{row.end_s}\t{row.label}" for row in file_rows]
        (root / path).with_suffix(".txt").write_text("\n".join(lines))


def write_random_dataset(root, rng):
    """Write originals, copies and excerpts with random labels under `root`.

    Returns:
        For each path, the index of its source recording and its offset there in seconds.
    """
    source_waveforms = [
        soundfile.read(write_recording(root, f".{index}.wav", 14), dtype="int16")[0]
        for index in range(SOURCE_RECORDING_COUNT)
    ]
    origin_by_path = {}
    label_rows = []
    for file_index in range(RANDOM_FILE_COUNT):
        is_copy = file_index >= SOURCE_RECORDING_COUNT
        source_index = rng.integers(SOURCE_RECORDING_COUNT) if is_copy else file_index
        is_excerpt = is_copy and rng.random() < 0.5
        start_sample = int(rng.integers(1, 4 * SAMPLE_RATE)) if is_excerpt else 0
        directory_name = f"{rng.choice(['x', 'y'])}{file_index // 3}"
        path = f"{directory_name}/{file_index % 3}{rng.choice(['.wav', '.flac'])}"
        write_audio_file(root / path, source_waveforms[source_index][start_sample:])
        origin_by_path[path] = (source_index, start_sample / SAMPLE_RATE)
        for _ in range(rng.integers(1, 3)):
            start_s = int(rng.integers(0, 3))
            vessel = rng.choice(["", f"v{file_index}", f"v{rng.integers(30)}"])
            end_s = start_s + int(rng.integers(6, 8))
            label_rows.append(LabelRow(path, f"c{source_index % 2}", vessel, start_s, end_s))
    write_labels(root, label_rows, rng.choice(["manifest", "raven", "audacity"]))
    return origin_by_path


def compute_overlap_matrix(segments, origin_by_path):
    """Return whether each pair of 1 s `segments` shares samples of a source recording."""
    origins = [origin_by_path[path] for path in segments.get_column("path")]
    source_indices, offsets_s = np.array(origins).T
    source_starts_s = offsets_s + segments.start_s
    is_same_source = source_indices[:, None] == source_indices
    return is_same_source & (np.abs(source_starts_s[:, None] - source_starts_s) < 1 - 1e-6)


@pytest.mark.parametrize(
    ("label_format", "start_s", "end_s"),
    [("manifest", 0, 5), ("manifest", 0.5, 4.5), ("audacity", 0, 5)],
)
def test_excerpt_files_are_detected_despite_labeled_intervals(
    tmp_path, label_format, start_s, end_s
):
    label_rows = [
        LabelRow(f"{index}.wav", f"c{index % 2}", "", start_s, end_s) for index in range(8)
    ]
    for row in label_rows:
        write_recording(tmp_path, row.path, 5)
    write_labels(tmp_path, label_rows, label_format)
    with pytest.raises(UatrError, match="cut from longer recordings"):
        partition_clips(load_clip_table(tmp_path))


@pytest.mark.parametrize(("second_vessel", "expected_group_count"), [("", 1), ("Other", 2)])
@pytest.mark.parametrize("label_format", ["manifest", "raven"])
def test_file_is_one_group_unless_every_row_has_vessel(
    tmp_path, label_format, second_vessel, expected_group_count
):
    write_recording(tmp_path, "a.wav", 10)
    if label_format == "manifest":
        rows = f"a.wav,tug,Eagle,0,4\na.wav,tug,{second_vessel},5,9\n"
        (tmp_path / "manifest.csv").write_text(f"path,label,vessel,start_s,end_s\n{rows}")
    else:
        rows = f"1\tS\t1\t0\t4\t0\t9\ttug\tEagle\n2\tS\t1\t5\t9\t0\t9\ttug\t{second_vessel}\n"
        (tmp_path / "a.selections.txt").write_text(f"{RAVEN_HEADER}\tLabel\tVessel\n{rows}")
    partition = partition_clips(load_clip_table(tmp_path), split="none")
    assert len(set(partition.vessel_groups)) == expected_group_count


def test_transit_links_consecutive_files_only_within_one_site(tmp_path):
    for site_index, file_index in np.ndindex(2, 2):
        stem = f"site{site_index}/H_20220103T1830{4 * file_index}0.{7 + file_index}74Z"
        write_recording(tmp_path, f"{stem}.wav", 40)
        (tmp_path / f"{stem}.txt").write_text("0\t40\ttug\n")
    sites_by_group = [
        sorted({path.split("/")[0] for path in paths})
        for paths in get_path_groups(load_clip_table(tmp_path))
    ]
    assert sorted(sites_by_group) == [["site0"], ["site1"]]


@pytest.mark.parametrize("seed", range(25))
def test_splits_share_no_samples_unless_leakage_is_reported(tmp_path, seed):
    rng = np.random.default_rng(seed)
    origin_by_path = write_random_dataset(tmp_path, rng)
    segments = segment_clips(load_clip_table(tmp_path), 1)
    split_path = tmp_path / "custom.list"
    split_path.write_text("\n".join(rng.choice(list(origin_by_path), 2)))
    overlap_matrix = compute_overlap_matrix(segments, origin_by_path)
    partition_count = 0
    for settings in ({}, {"split": "recording"}, {"folds": 2}, {"split": str(split_path)}):
        try:
            partition = partition_segments(
                segments.clip_table,
                segments.clip_indices,
                segments.start_s,
                Split(seed=seed, **settings),
            )
        except UatrError:
            continue
        test_mask = partition.split_names == "test"
        has_overlap = overlap_matrix[test_mask][:, ~test_mask].any()
        assert partition.leaks is not False or not has_overlap
        assert "split" in settings or not has_overlap
        partition_count += 1
    assert partition_count


def test_mp3_copy_is_grouped_with_its_original(tmp_path):
    waveform = make_waveform(0, 6, None, 16_000)
    write_audio_file(tmp_path / "a/one.wav", waveform, 16_000)
    mp3_path = write_audio_file(tmp_path / "x.mp3", waveform, 16_000)
    shutil.move(mp3_path, tmp_path / "a/other name.mp3")
    write_recording(tmp_path, "a/two.wav", 7)
    assert sorted(map(len, get_path_groups(load_clip_table(tmp_path)))) == [1, 2]
