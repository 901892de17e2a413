"""Predictions count as labels only after a user has edited or accepted them."""

import re

import numpy as np
import pytest

import uatr_keras
from tests.datasets.helpers import RAVEN_HEADER, load_clip_table
from tests.datasets.sources.helpers import load_messages
from tests.support import make_waveform, write_audio_file, write_recording
from uatr_keras.annotations.prediction_markers import format_prediction_marker
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import format_diagnostics

CLASS_DIRECTORIES_SOURCE = "the class directories"


@pytest.fixture
def data_directory(tmp_path):
    """Class directories in which ferry/a.wav contains a cargo vessel, silence and then a tug."""
    waveforms = [make_waveform(0, 40, "cargo"), np.zeros(120_000), make_waveform(1, 35, "tug")]
    write_audio_file(tmp_path / "ferry/a.wav", np.concatenate(waveforms))
    write_recording(tmp_path, "sea/b.wav", 10)
    return tmp_path


def load_labels(data_directory, **settings):
    """Return the `(path, start_s, end_s, label)` of each clip in `data_directory`."""
    clips = load_clip_table(data_directory, **settings).clips
    return [(clip.path, clip.start_s, clip.end_s, clip.label) for clip in clips]


@pytest.mark.parametrize("output_format", ["raven", "audacity"])
def test_predicted_label_file_is_used_only_after_review(model, data_directory, output_format):
    uatr_keras.predict(model, data_directory, out=data_directory, format=output_format)
    (label_path,) = data_directory.glob("ferry/*.txt")
    predicted_text = label_path.read_text()
    clip_table = load_clip_table(data_directory)
    assert clip_table.class_names == ["ferry", "sea"]
    assert clip_table.label_source == CLASS_DIRECTORIES_SOURCE
    messages = format_diagnostics(clip_table.diagnostics)
    assert "unreviewed model predictions (2 in total)" in messages[0]
    assert load_labels(data_directory, accept_model_labels=True) == [
        ("ferry/a.wav", 0, 40, "cargo"),
        ("ferry/a.wav", 70, 105, "tug"),
    ]

    resaved_text = predicted_text.replace(".000000", ",000021").replace("\n", "\r\n")
    label_path.write_bytes(resaved_text.encode("utf-16"))
    assert load_clip_table(data_directory).label_source == CLASS_DIRECTORIES_SOURCE

    label_path.write_text(predicted_text.replace("cargo", "ferry"))
    assert load_labels(data_directory) == [("ferry/a.wav", 0, 40, "ferry")]
    assert (
        "Skipped these label sources because the labels come from 1 label file"
        in load_messages(data_directory)[-1]
    )
    with pytest.raises(UatrError, match="--background quiet is not a class of the data"):
        load_clip_table(data_directory, background="quiet")

    label_path.write_text(predicted_text.replace("105.0", "100.0"))
    assert load_labels(data_directory) == [("ferry/a.wav", 70, 100, "tug")]

    marker_pattern = r"( \([\d.]+, )?model-labelled \w+\)?"
    label_path.write_text(re.sub(marker_pattern, "", predicted_text, count=1))
    assert load_labels(data_directory) == [("ferry/a.wav", 0, 40, "cargo")]


def test_predicted_csv_is_used_only_after_review(model, data_directory):
    table_path = data_directory / "windows.csv"
    uatr_keras.predict(model, data_directory, out=table_path, hop_s=0.7)
    assert load_clip_table(data_directory).label_source == CLASS_DIRECTORIES_SOURCE
    with pytest.raises(UatrError, match="--accept-model-labels"):
        load_clip_table(table_path)
    assert load_clip_table(table_path, accept_model_labels=True).class_names == ["cargo", "tug"]

    table_path.write_text(table_path.read_text().replace(",tug,0.", ",ferry,0."))
    assert load_clip_table(table_path).class_names == ["ferry"]

    header, body = table_path.read_text().split("\n", 1)
    table_path.write_text(f"{header},reviewed\n" + body.replace("\n", ",cargo\n", 8))
    assert "not used: reviewed" in " ".join(load_messages(table_path))
    assert load_clip_table(table_path, columns=["label=reviewed"]).class_names == ["cargo"]


def test_prediction_marker_is_recognized_after_format_conversion(data_directory):
    marker = format_prediction_marker("tug", 0, 40)
    table_path = data_directory / "converted.csv"
    table_path.write_text(
        f'label,onset_s,offset_s,notated_path\n"tug (0.96, {marker})",0,40,ferry/a.wav'
    )
    with pytest.raises(UatrError, match="unreviewed model predictions"):
        load_clip_table(table_path)


@pytest.mark.parametrize(
    "contents",
    [
        "0.000000\t40.000000\tcargo (0.93)\n",
        f"{RAVEN_HEADER}\tBegin Path\tFile Offset (s)\tAnnotation\tScore\tClock Time\n"
        "1\tSpectrogram 1\t1\t0\t40\t10\t2000\ta.wav\t0\tcargo\t0.93\t\n",
    ],
)
def test_output_of_release_0_1_0_counts_as_unreviewed(data_directory, contents):
    (data_directory / "ferry/a.txt").write_text(contents)
    assert load_clip_table(data_directory).class_names == ["ferry", "sea"]
    assert load_clip_table(data_directory, accept_model_labels=True).class_names == ["cargo"]
