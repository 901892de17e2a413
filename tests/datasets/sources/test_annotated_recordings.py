import sys

import numpy as np
import pytest

from tests.datasets.helpers import RAVEN_HEADER, get_path_groups, load_clip_table, segment_clips
from tests.datasets.sources.helpers import load_intervals, load_messages, write_raven_table
from tests.support import make_waveform, write_audio_file, write_recording
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import format_diagnostics


def count_trace_events(function, *arguments):
    """Return the trace event count of `function(*arguments)`, which CPU load does not affect."""
    event_count = 0

    def on_trace_event(frame, event, argument):
        nonlocal event_count
        event_count += 1
        return on_trace_event

    previous_tracer = sys.gettrace()
    sys.settrace(on_trace_event)
    try:
        function(*arguments)
    finally:
        sys.settrace(previous_tracer)
    return event_count


def test_overlap_of_two_classes_is_excluded(tmp_path):
    write_recording(tmp_path, "a.wav", 10)
    (tmp_path / "a.txt").write_text("1.0\t5.0\ttug\n\\\t10\t900\n4,0\t8,0\tcargo\n")
    assert load_intervals(tmp_path) == [(1, 4, "tug"), (5, 8, "cargo")]
    assert "overlap another class" in load_messages(tmp_path)[0]


def test_background_label_requires_existing_label_file(tmp_path):
    for stem in "abc":
        write_recording(tmp_path, f"{stem}.wav", 4)
    (tmp_path / "a.txt").write_text("0\t4\ttug\n")
    (tmp_path / "b.Table.1.selections.txt").write_text(RAVEN_HEADER + "\n")
    clip_table = load_clip_table(tmp_path, background="sea")
    actual = [(clip.path, clip.label) for clip in clip_table.clips]
    assert actual == [("a.wav", "tug"), ("b.wav", "sea")]
    assert "c.wav" in format_diagnostics(clip_table.diagnostics)[0]


def test_transit_across_consecutive_files_forms_one_group(tmp_path):
    bounds_by_stem = {
        "r_20200101T000000": "4\t10",
        "r_20200101T000010": "0\t10",
        "r_20200101T010000": "0\t5",
    }
    for stem, bounds in bounds_by_stem.items():
        write_recording(tmp_path, f"{stem}.wav", 10)
        (tmp_path / f"{stem}.txt").write_text(f"{bounds}\ttug\n")
    assert sorted(map(len, get_path_groups(load_clip_table(tmp_path)))) == [1, 2]


def test_multi_file_selection_continues_into_next_file(tmp_path):
    write_recording(tmp_path, "a.wav", 10)
    write_recording(tmp_path, "b.wav", 10)
    (tmp_path / "all.txt").write_text(
        f"{RAVEN_HEADER}\tBegin Path\tFile Offset (s)\tAnnotation\n"
        "1\tSpectrogram 1\t1\t8\t13\t0\t900\tC:\\sea\\a.wav\t8\ttug\n"
        "2\tSpectrogram 1\t1\t16\t19\t0\t900\tC:\\sea\\b.wav\t6\tcargo\n"
    )
    assert load_intervals(tmp_path) == [(8, 10, "tug"), (0, 3, "tug"), (6, 9, "cargo")]


def test_label_after_end_of_file_is_rejected(tmp_path):
    write_recording(tmp_path, "a.wav", 4)
    (tmp_path / "a.txt").write_text("20\t30\ttug\n")
    with pytest.raises(UatrError, match=r"row 1: the label starts at 20 s, after a\.wav ends"):
        load_clip_table(tmp_path)


def test_selection_is_read_from_its_channel(tmp_path):
    write_audio_file(tmp_path / "a.wav", np.c_[np.zeros(16_000), make_waveform(0, 4)])
    write_raven_table(tmp_path, "Annotation", "tug", channel=2)
    assert len(segment_clips(load_clip_table(tmp_path), 1)) == 3

    write_raven_table(tmp_path, "Annotation", "tug", channel=1)
    assert len(segment_clips(load_clip_table(tmp_path), 1)) == 0
    assert load_clip_table(tmp_path, channel=2).clips[0].channel is None


def test_intervals_below_minimum_duration_are_excluded(tmp_path):
    write_recording(tmp_path, "a.wav", 60)
    (tmp_path / "a.txt").write_text(
        "10.00\t40.00\ttug\n10.01\t40.01\tcargo\n50\t50.01\ttug\n52\t52.5\ttug"
    )
    assert load_intervals(tmp_path) == [(52, 52.5, "tug")]
    assert len(load_clip_table(tmp_path).diagnostics) == 3


@pytest.mark.parametrize("dimension", ["labels", "recordings"])
def test_annotation_loading_cost_is_linear_in_input_size(tmp_path, dimension):
    event_counts = []
    for scale in (20, 200):
        file_count = scale if dimension == "recordings" else 1
        label_count = scale if dimension == "labels" else 1
        for site_index in range(file_count):
            name = f"{scale}/site{site_index}/0001.wav"
            audio_path = write_recording(tmp_path, name, label_count + 1, sample_rate=500)
            rows = (f"{index}\t{index + 0.9}\tc{index % 2}\n" for index in range(label_count))
            audio_path.with_suffix(".txt").write_text("".join(rows))
        load_clip_table(tmp_path / str(scale))  # Populate the metadata cache.
        event_counts.append(count_trace_events(load_clip_table, tmp_path / str(scale)))
    assert event_counts[1] < 11 * event_counts[0]
