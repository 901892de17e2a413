"""The surveys and label files that 0.2.0 wrote open without their audio."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import uatr_keras
from tests.released.make import BUILD_DIRECTORY, LABEL_FILES, LABELED_RECORDING
from tests.support import read_csv_rows
from uatr_keras.datasets.loader import list_clips
from uatr_keras.review_app.session import ReviewSession
from uatr_keras.settings import Source
from uatr_keras.surveys.review_log import ReviewLog
from uatr_keras.surveys.review_merge import apply_reviews
from uatr_keras.surveys.survey_directory import SurveyDirectory

RELEASE_DIRECTORY = Path(__file__).with_name("0.2.0")
TABLE_NAMES = ("transits.csv", "transits.selections.txt", "presence.csv", "levels.csv")


@pytest.fixture
def released_survey(tmp_path):
    assert not BUILD_DIRECTORY.exists()
    return shutil.copytree(RELEASE_DIRECTORY / "survey", tmp_path / "survey")


@pytest.mark.parametrize("deleted_directory", [None, "data/detections"])
def test_survey_rebuilds_identical_tables_from_measurements(released_survey, deleted_directory):
    for name in (*TABLE_NAMES, "data/findings.npz"):
        (released_survey / name).unlink()
    if deleted_directory:
        shutil.rmtree(released_survey / deleted_directory)
    result = uatr_keras.survey(out=released_survey, model=RELEASE_DIRECTORY / "run")
    assert not result.bad_files
    for name in TABLE_NAMES:
        expected = (RELEASE_DIRECTORY / "survey" / name).read_text()
        assert (released_survey / name).read_text() == expected, name


def test_apply_reviews_reproduces_released_manifest_labels(released_survey):
    directory = SurveyDirectory(released_survey)
    results = directory.load_results()
    labels = apply_reviews(results, ReviewLog.from_directory(directory).decisions).labels
    actual = [
        (
            label.class_name,
            label.recording,
            round(interval.offset_s, 3),
            round(interval.duration_s, 3),
        )
        for label in labels
        for interval in results.recorders[label.recorder_index].iter_file_intervals(
            label.start, label.end
        )
    ]
    expected = [
        (row["label"], row["recording"], start_s, float(row["end_s"]) - start_s)
        for row in read_csv_rows(released_survey / "manifest.csv")
        for start_s in [float(row["start_s"])]
    ]
    assert actual == expected
    assert {label.source for label in labels} == {"ais", "review"}


def test_review_session_restores_decisions(released_survey):
    session = ReviewSession(SurveyDirectory(released_survey))
    state = session.get_state()
    session.output_refresher.close()
    transits = sorted(state["transits"], key=lambda transit: transit["start"])
    reviewed_classes = [transit["reviewed_class"] for transit in transits]
    assert reviewed_classes == ["Tug", "Research vessel", "Cargo", "", "", "", ""]
    assert [transit["is_vessel"] for transit in transits] == [True] * 3 + [False] + [True] * 3
    assert transits[1]["vessel_name"] == "SIMULATED SURVEYOR"
    assert state["class_names"][-1] == "Research vessel"
    assert session.compute_similarity(transits[1]["id"])[transits[1]["id"]] == pytest.approx(1)


@pytest.mark.parametrize("output_format", LABEL_FILES)
def test_prediction_files_are_read_as_model_labels(output_format, tmp_path):
    audio_path = tmp_path / LABELED_RECORDING
    soundfile.write(audio_path, 0.1 * np.random.default_rng(0).standard_normal(600_000), 1000)
    label_path = RELEASE_DIRECTORY / "labels" / LABEL_FILES[output_format]
    shutil.copy(label_path, audio_path.with_suffix(label_path.suffix))
    with pytest.raises(uatr_keras.UatrError, match="--accept-model-labels"):
        list_clips(Source(data=tmp_path), 1)

    clips = list_clips(Source(data=tmp_path, accept_model_labels=True), 1).clips
    if output_format == "csv":
        rows = [(row["start_s"], row["end_s"], row["label"]) for row in read_csv_rows(label_path)]
    elif output_format == "raven":
        columns = ("Begin Time (s)", "End Time (s)", "Annotation")
        rows = [
            [row[name] for name in columns] for row in read_csv_rows(label_path, delimiter="\t")
        ]
    else:
        rows = [line.split()[:3] for line in label_path.read_text().splitlines()]
    expected = [(float(start_s), float(end_s), label) for start_s, end_s, label in rows]
    assert expected
    assert [(clip.start_s, clip.end_s, clip.label) for clip in clips] == expected
