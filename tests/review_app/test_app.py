import errno
import io
import os
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from PIL import Image

import uatr_keras
from tests.support import SAMPLE_RATE, read_csv_rows, write_audio_file
from uatr_keras.review_app.app import create_app
from uatr_keras.review_app.session import ReviewSession
from uatr_keras.surveys.survey_directory import SurveyDirectory


class ReviewClient:
    """A new session of the survey in `survey_path`, with an HTTP client and the initial state."""

    def __init__(self, survey_path):
        self.session = ReviewSession(SurveyDirectory(survey_path))
        self.http = create_app(self.session).test_client()
        self.state = self.http.get("/state").json
        self.transits = sorted(self.state["transits"], key=lambda transit: transit["start"])

    def post_decision(self, transit, version=0, **overrides):
        edit = {key: transit[key] for key in ("id", "recorder_index", "start", "end")}
        query = {"results_version": self.state["results_version"], "since_line": 0}
        return self.http.post(
            "/decision", query_string=query, json={**edit, "version": version, **overrides}
        )

    def post_class(self, class_name):
        return self.http.post("/class", json=class_name)

    def flush_outputs(self):
        self.session.output_refresher.close()


@pytest.fixture
def create_client():
    """A function that creates a `ReviewClient`, whose session is closed after the test."""
    clients = []

    def create_tracked_client(survey_path):
        clients.append(ReviewClient(survey_path))
        return clients[-1]

    yield create_tracked_client
    for client in clients:
        client.flush_outputs()


def test_decision_overrides_ais_label_of_only_that_transit(partial_survey, create_client):
    directory = partial_survey.directory
    client = create_client(directory)
    original_rows = read_csv_rows(directory / "manifest.csv")
    relabeled_transit, rejected_transit = client.transits[:2]
    assert client.post_class("=Dredger").status_code == 200
    state = client.post_decision(relabeled_transit, class_name="=Dredger").json
    assert state["transits"][0]["reviewed_class"] == "=Dredger"
    client.post_decision(rejected_transit, is_vessel=False)

    rows = read_csv_rows(directory / "manifest.csv")
    review_labels = {row["label"] for row in rows if row["labelled_by"] == "review"}
    assert review_labels == {"'=Dredger", "background"}
    reviewed_mmsis = (str(relabeled_transit["mmsi"]), str(rejected_transit["mmsi"]))
    expected_rows = [row for row in original_rows if row["mmsi"] not in reviewed_mmsis]
    assert [row for row in rows if row["labelled_by"] == "ais"] == expected_rows

    client.flush_outputs()
    transit_rows = read_csv_rows(directory / "transits.csv")
    assert len(transit_rows) == len(client.transits) - 1
    assert transit_rows[0]["class_from"] == "review"
    assert "=Dredger" in (directory / "report.html").read_text()


def test_editing_vessel_name_or_bounds_preserves_ais_label(partial_survey, create_client):
    directory = partial_survey.directory
    client = create_client(directory)
    original_rows = read_csv_rows(directory / "manifest.csv")
    transit = client.transits[0]
    client.post_decision(transit, vessel_name="Sea Star", end=transit["end"] - 20)
    client.flush_outputs()
    row = read_csv_rows(directory / "transits.csv")[0]
    assert (row["class"], row["class_from"], row["vessel"]) == ("Cargo", "ais", "Sea Star")
    assert read_csv_rows(directory / "manifest.csv") == original_rows


@pytest.mark.parametrize("is_vessel", [True, False])
def test_appended_audio_extends_reviewed_transit_but_not_its_label(
    partial_survey, create_client, tmp_path, is_vessel
):
    audio_paths = sorted(partial_survey.audio_directory.iterdir())
    expected_transit = partial_survey.transits[2]
    truncated_result = uatr_keras.survey(audio_paths[:5], out=tmp_path / "site")
    directory = truncated_result.folder
    client = create_client(directory)
    client.post_class("Tug")
    client.post_decision(client.transits[-1], class_name="Tug", is_vessel=is_vessel)
    expected_rows = read_csv_rows(directory / "manifest.csv")

    actual_transit = uatr_keras.survey(audio_paths, out=directory).transits[2]
    assert actual_transit.peak > truncated_result.transits[-1].end
    assert actual_transit.peak == pytest.approx(expected_transit.peak, abs=10)
    assert actual_transit.end == pytest.approx(expected_transit.end, abs=10)
    assert actual_transit.label == ("Tug" if is_vessel else "vessel")
    assert read_csv_rows(directory / "manifest.csv") == expected_rows


def test_survey_applies_decisions_to_converted_files_and_reports_pruned_files(
    partial_survey, create_client
):
    client = create_client(partial_survey.directory)
    for transit in client.transits[:3]:
        client.post_decision(transit, class_name="Tug")
    audio_paths = sorted(partial_survey.audio_directory.iterdir())
    lossless_path, rescaled_path, pruned_path = (audio_paths[index] for index in (1, 2, 5))
    soundfile.write(lossless_path.with_suffix(".wav"), *soundfile.read(lossless_path))
    samples, sample_rate = soundfile.read(rescaled_path)
    soundfile.write(rescaled_path.with_suffix(".wav"), samples / 2, sample_rate)
    for path in (lossless_path, rescaled_path, pruned_path):
        path.unlink()
    result = uatr_keras.survey(out=partial_survey.directory, prune=True)
    assert [transit.label_source for transit in result.transits[:2]] == ["review"] * 2
    assert f"their files are not in the survey: {pruned_path.name}." in result.notes[-1]


def test_concurrent_sessions_reject_conflicting_edits(partial_survey, create_client):
    first_client = create_client(partial_survey.directory)
    second_client = create_client(partial_survey.directory)
    first_transit, second_transit, third_transit = first_client.transits[:3]
    assert first_client.post_decision(first_transit, class_name="Tug").status_code == 200
    assert second_client.post_decision(first_transit, class_name="Cargo").status_code == 409
    state = second_client.post_decision(second_transit, class_name="Cargo").json
    assert sorted(transit["reviewed_class"] for transit in state["transits"]) == ["Cargo", "Tug"]
    current_version = state["transit_versions"][first_transit["id"]]
    response = second_client.post_decision(first_transit, current_version, clear=True)
    assert response.status_code == 200

    uatr_keras.survey(out=partial_survey.directory, smooth_s=50)
    assert "run again" in first_client.post_decision(third_transit, class_name="Tug").json["error"]


def test_app_rejects_cross_origin_and_invalid_requests(partial_survey, create_client):
    client = create_client(partial_survey.directory)
    for headers in (
        {"Host": "other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:81"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert client.http.get("/state", headers=headers).status_code in (400, 403)
    assert client.http.post("/class", data='"a"').status_code == 415
    assert client.http.get("/static/../server.py").status_code == 404
    response = client.http.get("/audio?recorder_index=1&start=0")
    assert response.status_code == 400
    assert response.json["error"] == "recorder_index must be between 0 and 0, got 1."
    for overrides, expected_message in (
        ({"class_name": "Yacht"}, "class Yacht does not exist"),
        ({"end": 0}, "at least 1 s after its start"),
        ({"start": 5, "end": 9}, "has no audio"),
        ({"path": "x"}, "unknown field `path`"),
        ({"vessel_name": "x" * 101}, "vessel_name must have at most 100 characters, got 101"),
    ):
        response = client.post_decision(client.transits[0], **overrides)
        assert response.status_code == 400
        assert expected_message in response.json["error"]
    assert client.post_class(" tug").json["error"] == "The class Tug already exists."
    for reserved_name in ("Not a vessel", "ambient noise"):
        assert "cannot be a class" in client.post_class(reserved_name).json["error"]
    assert not (partial_survey.directory / "reviews.jsonl").exists()


def test_failed_save_returns_error_without_corrupting_log(
    partial_survey, create_client, monkeypatch
):
    client = create_client(partial_survey.directory)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
        response = client.post_decision(client.transits[0], class_name="Tug")
        assert "No space left" in response.json["error"]
    with (partial_survey.directory / "reviews.jsonl").open("a") as file:
        file.write('{"format_version": 1, "id": "trunca')
    assert client.post_decision(client.transits[1], class_name="Cargo").status_code == 200
    reloaded_transits = create_client(partial_survey.directory).transits
    assert [transit["reviewed_class"] for transit in reloaded_transits[:3]] == ["", "Cargo", ""]


def test_media_endpoints_concatenate_files_and_report_moved_audio(tmp_path, create_client):
    times_s = np.arange(20 * SAMPLE_RATE) / SAMPLE_RATE
    for timestamp, tone_hz in (("000000", 100), ("000020", 1000)):
        noise = np.random.default_rng(tone_hz).standard_normal(len(times_s)) / 100
        samples = (np.sin(2 * np.pi * tone_hz * times_s) + noise) / 1000
        write_audio_file(tmp_path / f"in/20240101_{timestamp}.wav", samples, subtype="FLOAT")
    client = create_client(uatr_keras.survey(tmp_path / "in", out=tmp_path / "site").folder)
    start = client.state["recorders"][0]["recorded_intervals"][0][0] + 15
    query = {"recorder_index": 0, "start": start}

    wav_bytes = client.http.get("/audio", query_string=query).data
    waveform, sample_rate = soundfile.read(io.BytesIO(wav_bytes))
    one_second_frames = waveform.reshape(-1, sample_rate)
    frame_peaks_hz = np.abs(np.fft.rfft(one_second_frames)).argmax(axis=1)
    assert frame_peaks_hz.tolist() == [100] * 5 + [1000] * 20 + [0] * 5
    np.testing.assert_allclose(one_second_frames[:25].std(axis=1), 0.1, rtol=0.05)

    view_query = query | {"end": start + 10, "low_hz": 10, "high_hz": 2000}
    png_bytes = client.http.get("/spectrogram", query_string=view_query).data
    brightness = np.asarray(Image.open(io.BytesIO(png_bytes)), int).sum(axis=2)[::-1]
    frequencies_hz = np.geomspace(10, 2000, len(brightness))
    column_peaks_hz = [
        frequencies_hz[column > 0.99 * column.max()].mean() for column in brightness.T[[60, -60]]
    ]
    np.testing.assert_allclose(column_peaks_hz, [100, 1000], rtol=0.1)

    (tmp_path / "in").rename(tmp_path / "moved")
    response = client.http.get("/audio", query_string=query)
    assert "000000.wav does not exist" in response.json["error"]
    uatr_keras.survey(tmp_path / "moved", out=tmp_path / "site")
    client.http.get("/state")
    assert client.http.get("/audio", query_string=query).status_code == 200
