from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import uatr_keras
from tests.support import (
    REAL_DATA_DIRECTORY,
    SAMPLE_RATE,
    TINY_SETTINGS,
    make_colored_noise,
    make_waveform,
    read_csv_rows,
    requires_real_data,
    write_audio_file,
    write_labeled_dataset,
)

START_TIME = datetime(2020, 1, 1, tzinfo=UTC)


def make_transit_waveform(label, duration_s, peak_s, gain=1.0):
    """Return the tone of class `label`, with a level that decays on both sides of `peak_s`."""
    times_s = np.arange(duration_s * SAMPLE_RATE) / SAMPLE_RATE
    envelope = np.exp(-np.abs(times_s - peak_s) / 40)
    return gain * make_waveform(label, duration_s, label) * envelope


def write_duty_cycled_files(directory, samples, file_duration_s, period_s):
    """Write the first `file_duration_s` of each `period_s` of `samples` to a timestamped file."""
    for start_s in range(0, len(samples) // SAMPLE_RATE, period_s):
        file_name = f"r_{START_TIME + timedelta(seconds=start_s):%Y%m%dT%H%M%SZ}.wav"
        file_samples = samples[start_s * SAMPLE_RATE : (start_s + file_duration_s) * SAMPLE_RATE]
        write_audio_file(directory / file_name, file_samples, subtype="FLOAT")


def parse_elapsed_s(iso_time):
    return (datetime.fromisoformat(iso_time) - START_TIME).total_seconds()


@pytest.mark.parametrize(("file_duration_s", "period_s"), [(900, 900), (60, 60), (60, 90)])
def test_level_dip_separates_transits_for_any_file_boundaries(
    model, tmp_path, file_duration_s, period_s
):
    samples = (
        1e-3 * make_colored_noise(0, 900, 0)
        + make_transit_waveform("cargo", 900, 300)
        + make_transit_waveform("tug", 900, 570, 0.5)
    )
    write_duty_cycled_files(tmp_path, samples, file_duration_s, period_s)
    output_path = tmp_path / "transits.txt"
    uatr_keras.predict(model, tmp_path, out=output_path, format="raven")

    rows = read_csv_rows(output_path, delimiter="\t")
    assert [row["Annotation"] for row in rows] == ["cargo", "tug"]
    peaks_s = [parse_elapsed_s(row["Peak Clock Time"]) for row in rows]
    assert peaks_s == pytest.approx([300, 570], abs=30)
    cargo_row, tug_row = rows
    assert 0 < parse_elapsed_s(cargo_row["Clock Time"]) < 200
    cargo_end_s = parse_elapsed_s(cargo_row["End Clock Time"])
    assert 400 < cargo_end_s <= parse_elapsed_s(tug_row["Clock Time"]) < 500
    assert (
        float(cargo_row["Begin Time (s)"])
        < float(cargo_row["Transit Peak (s)"])
        < float(cargo_row["End Time (s)"])
    )


@pytest.mark.parametrize(("start_s", "duration_s"), [(140, 5), (152.5, 5), (101, 13)])
def test_audio_dropout_does_not_split_transit(model, start_s, duration_s):
    samples = 1e-3 * make_colored_noise(0, 300, 0) + make_transit_waveform("cargo", 300, 150)
    start_sample = round(start_s * SAMPLE_RATE)
    samples[start_sample : start_sample + duration_s * SAMPLE_RATE] = 0
    (recording,) = uatr_keras.predict(model, samples, sample_rate=SAMPLE_RATE)
    assert [transit.label for transit in recording.transits] == ["cargo"]


@pytest.mark.parametrize(("file_duration_s", "period_s"), [(300, 300), (60, 300)])
def test_predict_removes_hum_across_gaps_and_warns_for_single_file(
    model, tmp_path, caplog, file_duration_s, period_s
):
    write_duty_cycled_files(tmp_path, make_waveform(0, 3900, "cargo"), file_duration_s, period_s)
    paths = sorted(tmp_path.iterdir())
    for index in (4, 8):
        paths[index].write_bytes(b"")
    recordings = uatr_keras.predict(model, tmp_path, hop_s=30)
    assert {reason for recording in recordings for reason in recording.reasons} == {"no vessel"}
    assert recordings[4].error.endswith("is empty.")
    assert "hum may" not in caplog.text

    assert uatr_keras.predict(model, paths[0], hop_s=30)[0].transits
    assert "hum may" in caplog.text


def test_transit_has_one_class_when_window_labels_differ(model):
    samples = np.concatenate(
        [make_waveform(seed, 20, "tug" if seed % 3 else "ferry") for seed in range(9)]
    )
    (recording,) = uatr_keras.predict(model, samples, sample_rate=SAMPLE_RATE)
    (transit,) = recording.transits
    assert set(recording.labels) == {"tug", "ferry"}
    assert (transit.label, transit.start.seconds, transit.end.seconds) == ("tug", 0, 180)


@pytest.mark.parametrize(
    ("background_class", "options"), [("Ambient_noise", {}), ("sea", {"background": "SEA"})]
)
def test_background_class_labels_noise_and_produces_no_transit(tmp_path, background_class, options):
    data_directory = write_labeled_dataset(tmp_path / "data", labels=["tug", background_class])
    run_directory = tmp_path / "run"
    uatr_keras.train(data_directory, out=run_directory, model="linear", **options, **TINY_SETTINGS)
    samples = np.r_[
        make_waveform(0, 60),
        make_waveform(1, 60, "tug"),
        0.1 * make_colored_noise(0, 60, 2),
        np.zeros(10 * SAMPLE_RATE),
    ]
    output_path = tmp_path / "windows.csv"
    for allows_unknown, expected_reason in [(True, "no vessel"), (False, "")]:
        (recording,) = uatr_keras.predict(
            run_directory, samples, sample_rate=SAMPLE_RATE, unknown=allows_unknown, out=output_path
        )
        actual_labels = [recording.labels[index] for index in (30, 90, 185)]
        assert actual_labels == [background_class, "tug", "unknown"]
        assert {transit.label for transit in recording.transits} == {"tug"}
        row = read_csv_rows(output_path)[30]
        assert (row["score"], row["reason"]) == (row[background_class], expected_reason)
    assert uatr_keras.load_model(run_directory).record.background == background_class


@requires_real_data
@pytest.mark.slow
def test_transits_match_real_vessels_in_simulated_deployment(model, tmp_path):
    from benchmarks import deployments

    source_audio = deployments.SourceAudio.from_directories(
        REAL_DATA_DIRECTORY / "deepship_clips", REAL_DATA_DIRECTORY / "sea"
    )
    deployment = deployments.simulate_deployment(source_audio, "Light_Wind", seed=7)
    deployment.write(tmp_path)
    intervals_s = [
        [
            deployment.files[position.file][0] + position.seconds
            for position in (transit.start, transit.end)
        ]
        for recording in uatr_keras.predict(model, tmp_path)
        for transit in recording.transits
    ]
    detection_counts = deployments.score_transits(deployment, intervals_s)
    assert detection_counts["detected_count"] == detection_counts["vessel_count"] >= 10
    assert detection_counts["false_transit_count"] == 0
