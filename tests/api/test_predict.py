from pathlib import Path

import keras
import numpy as np
import pytest
import soxr
from scipy.special import softmax

import uatr_keras
from tests.support import (
    REAL_DATA_DIRECTORY,
    SAMPLE_RATE,
    make_waveform,
    read_csv_rows,
    requires_real_data,
    write_audio_file,
    write_recording,
)
from uatr_keras.cli import main


def test_predict_probabilities_match_evaluate(run, dataset_directory, tmp_path):
    uatr_keras.evaluate(run.folder, out=tmp_path / "evaluation")
    uatr_keras.predict(run.folder, dataset_directory, out=tmp_path / "windows.csv")
    rows_by_window = {
        (row["path"], row["start_s"]): row for row in read_csv_rows(tmp_path / "windows.csv")
    }
    class_names = ["cargo", "ferry", "tug"]
    expected_columns = [
        *("path", "start_s", "end_s", "label", "score"),
        *class_names,
        *("vessel_score", "reason", "model_labelled"),
    ]
    for expected in read_csv_rows(tmp_path / "evaluation/predictions.csv"):
        actual = rows_by_window[str(dataset_directory / expected["path"]), expected["start_s"]]
        assert list(actual) == expected_columns
        np.testing.assert_allclose(
            [float(actual[name]) for name in class_names],
            [float(expected[name]) for name in class_names],
            atol=1e-5,
        )


def test_streamed_decoding_matches_resampling_in_memory(model, tmp_path):
    samples = np.concatenate(
        [make_waveform(0, 9, "tug", 48_000), make_waveform(1, 4.2, "cargo", 48_000)]
    )
    path = write_audio_file(tmp_path / "a.wav", samples, 48_000, subtype="FLOAT")
    (recording,) = uatr_keras.predict(model, path, hop_s=0.5)
    assert recording.start_s.tolist() == [*np.arange(25) / 2, 12.2]
    resampled_waveform = soxr.resample(samples, 48_000, SAMPLE_RATE)
    windows = np.array(
        [
            resampled_waveform[round(start_s * SAMPLE_RATE) :][:SAMPLE_RATE]
            for start_s in recording.start_s
        ]
    )
    np.testing.assert_allclose(recording.probabilities, model.predict_on_batch(windows), atol=1e-5)


def test_waveform_shape_and_dtype_do_not_change_probabilities(model):
    int_samples = (make_waveform(0, 2, "ferry") * 2**15).astype(np.int16)
    float_samples = int_samples / 2**15
    (expected,) = uatr_keras.predict(model, float_samples, sample_rate=SAMPLE_RATE)
    stereo_samples = np.c_[float_samples, np.zeros_like(float_samples)]
    for waveform in (float_samples[None], float_samples[:, None], int_samples, stereo_samples):
        (actual,) = uatr_keras.predict(model, waveform, sample_rate=SAMPLE_RATE)
        np.testing.assert_array_equal(actual.probabilities, expected.probabilities)


def test_predict_reports_reason_for_each_rejected_window(model, tmp_path):
    # By file stem: samples, sample rate, expected label and expected reason.
    cases = {
        "vessel": (make_waveform(0, 5, "cargo"), SAMPLE_RATE, "cargo", ""),
        "noise": (make_waveform(0, 5), SAMPLE_RATE, "unknown", "no vessel"),
        "zeros": (np.zeros(5 * SAMPLE_RATE), SAMPLE_RATE, "unknown", "silent"),
        "nan": (np.full(5 * SAMPLE_RATE, np.nan), SAMPLE_RATE, "unknown", "silent"),
        "constant_48k": (np.full(5 * 48_000, 0.3), 48_000, "unknown", "silent"),
        "constant_44k": (np.full(5 * 44_100, -0.9), 44_100, "unknown", "silent"),
        "millisecond": (make_waveform(0, 0.001, "cargo", 48_000), 48_000, "unknown", "too short"),
    }
    for stem, (samples, sample_rate, _, _) in cases.items():
        write_audio_file(tmp_path / f"{stem}.wav", samples, sample_rate, subtype="FLOAT")
    uatr_keras.predict(model, tmp_path, out=tmp_path / "windows.csv")
    rows = read_csv_rows(tmp_path / "windows.csv")
    actual = {(Path(row["path"]).stem, row["label"], row["reason"]) for row in rows}
    assert actual == {(stem, label, reason) for stem, (_, _, label, reason) in cases.items()}
    assert all((float(row["vessel_score"]) > 0.3) == (row["label"] == "cargo") for row in rows)

    recordings = uatr_keras.predict(model, tmp_path, unknown=False)
    is_unknown = [recording.labels[0] == "unknown" for recording in recordings]
    assert is_unknown == [stem not in ("vessel", "noise") for stem in sorted(cases)]


def test_predict_command_reports_invalid_files_and_scores_readable_files(
    run, tmp_path, capsys, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    write_recording(tmp_path, "=short.wav", 0.4, "tug")
    write_recording(tmp_path, "narrow.wav", 2, "cargo", 2000)
    (tmp_path / "invalid.wav").write_text("not audio")
    assert main(["predict", str(run.folder), ".", "--out", "windows.csv"]) == 1
    output = capsys.readouterr()
    assert "invalid.wav cannot be read" in output.err
    assert "lower Nyquist frequency: narrow.wav (1000 Hz)" in output.out
    assert [(row["path"], row["end_s"]) for row in read_csv_rows(tmp_path / "windows.csv")] == [
        ("'=short.wav", "0.4"),
        ("narrow.wav", "1.0"),
        ("narrow.wav", "2.0"),
    ]


@requires_real_data
def test_predict_scores_every_field_recording(model):
    field_directory = REAL_DATA_DIRECTORY / "field"
    recordings = uatr_keras.predict(model, field_directory, hop_s=10)
    assert len(recordings) == len(list(field_directory.iterdir()))
    for recording in recordings:
        assert not recording.error
        assert len(recording.start_s)
        assert np.isfinite(recording.probabilities).all()


def test_report_renders_transit_and_escapes_file_name(model, tmp_path, open_page):
    audio_path = write_recording(tmp_path, "<img src=x onerror=alert(1)>$_$.wav", 8, "tug")
    uatr_keras.predict(model, tmp_path, report=tmp_path / "report.html", unknown=False)
    page = open_page(tmp_path / "report.html")
    path_cell, start_cell, _, end_cell, class_cell = page.locator("td").all_inner_texts()[:5]
    assert path_cell == str(audio_path)
    assert (start_cell, end_cell, class_cell) == ("0.0 s", "8.0 s", "tug")
    assert page.locator("img").count() == 1


def test_cli_scores_audio_argument_after_report_flag(run, dataset_directory, tmp_path):
    leading_path = dataset_directory / "tug/0.wav"
    trailing_path = dataset_directory / "tug/1.wav"
    output_path = tmp_path / "windows.csv"
    report_path = tmp_path / "report.html"
    flags = ["--out", output_path, "--report", report_path]
    assert main(["predict", *map(str, [run.folder, leading_path, *flags, trailing_path])]) == 0
    actual_paths = {row["path"] for row in read_csv_rows(output_path)}
    assert actual_paths == {str(leading_path), str(trailing_path)}
    assert str(trailing_path) in report_path.read_text()


def test_explain_evidence_sums_to_centered_logit(run, model, tmp_path):
    samples = make_waveform(0, 3, "tug")
    audio_path = write_audio_file(tmp_path / "a.wav", samples, subtype="FLOAT")
    image_path = tmp_path / "explanation.png"
    explanation = uatr_keras.explain(run.folder, audio_path, start_s=2, out=image_path)

    network = model.get_layer("network_alone")
    head = network.get_layer("head")
    pooling = network.get_layer("prototypes")
    spectrogram = model.get_layer("log_mel")(samples[None, 2 * SAMPLE_RATE :])
    logits = keras.Model(network.input, head.output).predict_on_batch(spectrogram)[0]
    prototype_weights = softmax(pooling.add_log_weights(logits)[0], axis=1)
    head_bias = head.get_weights()[1]
    class_logits = (prototype_weights * (logits - head_bias).reshape(3, -1)).sum(axis=1)
    assert explanation.label == "tug"
    expected = class_logits[2] - class_logits.mean()
    assert explanation.evidence.sum() == pytest.approx(expected, abs=1e-4)
    assert image_path.read_bytes()[1:4] == b"PNG"
