import pytest

from tests.datasets.helpers import load_clip_table
from tests.datasets.sources.helpers import load_intervals, load_messages, write_raven_table
from tests.support import write_recording
from uatr_keras.datasets.sources.audio_index import AudioIndex
from uatr_keras.errors import UatrError


@pytest.mark.parametrize(
    "label_name",
    [
        "audio/s1/x.audacity.txt",
        "audio/s1/x_label.txt",
        "audio/s1/x.wav.txt",
        "audio/s1/x.BirdNET.selection.table.txt",
        "audio/s1/x.Band.Limited.Energy.Detector.selections.txt",
        "tables/s1/x.Table.1.selections.txt",
        "audio/s1/labels/x.txt",
        "audio/s1/x.wav.csv",
    ],
)
def test_conventional_label_file_name_matches_its_audio(tmp_path, label_name):
    for site in ("s1", "s2"):
        write_recording(tmp_path, f"audio/{site}/x.wav", 4)
    label_path = tmp_path / label_name
    label_path.parent.mkdir(parents=True, exist_ok=True)
    if "selection" in label_name:
        write_raven_table(tmp_path, "Annotation", "tug", name=label_name)
    elif label_path.suffix == ".csv":
        label_path.write_text("onset_s,offset_s,label\n0,3,tug")
    else:
        label_path.write_text("0\t3\ttug")
    clip_table = load_clip_table(tmp_path)
    actual = [(clip.path, clip.end_s, clip.label) for clip in clip_table.clips]
    assert actual == [("audio/s1/x.wav", 3, "tug")]
    assert label_name in clip_table.label_source


@pytest.mark.parametrize(
    ("label_name", "audio_names", "expected_name"),
    [
        ("s1/labels/x.txt", ["s1/audio/x.wav", "s2/audio/x.wav"], "s1/audio/x.wav"),
        ("labels/s1/x.txt", ["audio/2024/s1/x.wav", "audio/2024/s2/x.wav"], "audio/2024/s1/x.wav"),
        ("x.wav.txt", ["x.flac", "x.wav"], "x.wav"),
        ("labels/x.txt", ["s1/x.wav", "s2/x.wav"], None),
    ],
)
def test_mirrored_label_file_matches_only_unique_audio(
    tmp_path, label_name, audio_names, expected_name
):
    audio_index = AudioIndex(tmp_path, [tmp_path / name for name in audio_names])
    expected = tmp_path / expected_name if expected_name else None
    assert audio_index.match_label_file(tmp_path / label_name) == expected


@pytest.mark.parametrize(
    "orphan_name", ["site1/0001.txt", "tables/site1/0001.txt", "site2/0001_2.txt"]
)
def test_orphan_label_file_is_reported_and_not_applied(tmp_path, orphan_name):
    for name in ("site1/0002.wav", "site2/0001.wav"):
        write_recording(tmp_path, name, 4)
    (tmp_path / orphan_name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / orphan_name).write_text("0\t3\tcargo")
    with pytest.raises(UatrError, match=f"has no usable labels.*{orphan_name}"):
        load_clip_table(tmp_path)

    (tmp_path / "site1/0002.txt").write_text("0\t3\ttug")
    assert load_intervals(tmp_path) == [(0, 3, "tug")]
    assert orphan_name in " ".join(load_messages(tmp_path))
