import json
import logging
import shutil
import signal
from datetime import datetime, timedelta
from types import SimpleNamespace

import crowsetta
import numpy as np
import pytest
import soundfile

import uatr_keras
from tests.support import (
    SAMPLE_RATE,
    TINY_SETTINGS,
    make_tonal_waveform,
    read_csv_rows,
    start_python,
    wait_for_exit,
    wait_until,
    write_audio_file,
    write_recording,
)
from uatr_keras import UatrError
from uatr_keras.cli import main
from uatr_keras.simulation import deployment as simulation
from uatr_keras.simulation.ais_log import write_ais_log
from uatr_keras.simulation.deployment import POSITION, START_TIME
from uatr_keras.surveys import watcher
from uatr_keras.surveys.measurement_store import MeasurementStore

TABLE_NAMES = ("transits.csv", "presence.csv", "levels.csv", "manifest.csv")

# Column indices in the simulated AIS log.
MMSI_COLUMN = 0
TIME_COLUMN = 1
LATITUDE_COLUMN = 2
SPEED_COLUMN = 4
TYPE_CODE_COLUMN = 6


@pytest.fixture
def survey_without_ais(survey_directory, tmp_path):
    """A copy of `survey_directory` with the same audio, but no AIS data and default settings."""
    directory = shutil.copytree(
        survey_directory, tmp_path / "survey", ignore=shutil.ignore_patterns("ais")
    )
    config_path = directory / "survey.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"settings": {}}))
    return directory


def parse_elapsed_s(iso_time):
    """Convert `iso_time` to seconds since the start of the simulated deployment."""
    return (datetime.fromisoformat(iso_time) - START_TIME).total_seconds()


def read_manifest_labels(directory):
    """Return the manifest's labels, with times in seconds since the start of the deployment."""
    labels = []
    for row in read_csv_rows(directory / "manifest.csv"):
        file_start_s = parse_elapsed_s(row["path"][-20:-5].replace("_", "T") + "Z")
        label = SimpleNamespace(
            class_name=row["label"],
            vessel=row["vessel"],
            start_s=file_start_s + float(row["start_s"]),
            end_s=file_start_s + float(row["end_s"]),
        )
        labels.append(label)
    return labels


def read_ais_table(path):
    header, *rows = (line.split(",") for line in path.read_text().splitlines())
    return header, rows


def write_ais_table(path, header, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in [header, *rows]))
    return path


def parse_report_time_s(ais_row):
    return parse_elapsed_s(ais_row[TIME_COLUMN] + "Z")


def read_recorded_minutes(directory):
    return sum(float(row["minutes_recorded"]) for row in read_csv_rows(directory / "presence.csv"))


def read_peaks_and_mmsis(directory):
    return [(row["peak"], row["mmsi"]) for row in read_csv_rows(directory / "transits.csv")]


def test_survey_matches_ais_vessels_and_flags_vessel_without_ais(survey_directory, deployment):
    rows = read_csv_rows(survey_directory / "transits.csv")
    np.testing.assert_allclose(
        [parse_elapsed_s(row["peak"]) for row in rows],
        [vessel.peak_s for vessel in deployment.vessels],
        atol=60,
    )
    for row, vessel in zip(rows, deployment.vessels, strict=True):
        if vessel.mmsi:
            assert (row["ais"], row["mmsi"]) == ("matched", str(vessel.mmsi))
            assert float(row["closest_m"]) == pytest.approx(vessel.closest_m, abs=10)
            assert float(row["speed_knots"]) == pytest.approx(vessel.speed_knots, abs=0.1)
        else:
            assert (row["ais"], row["mmsi"]) == ("none", "")
    raven_path = survey_directory / "transits.selections.txt"
    boxes = crowsetta.formats.bbox.Raven.from_file(raven_path).to_bbox()
    np.testing.assert_allclose(
        [box.onset for box in boxes], [parse_elapsed_s(row["start"]) for row in rows]
    )


@pytest.mark.parametrize("file_count", [16, 18, 21])
def test_unrecorded_closest_approach_is_not_flagged_as_missing_ais(
    deployment, tmp_path, file_count
):
    paths = sorted(deployment.audio.iterdir())[:file_count]
    result = uatr_keras.survey(paths, out=tmp_path, ais=deployment.ais, position=POSITION)
    assert [transit.ais for transit in result.transits].count("none") == 1


def test_survey_labels_only_single_vessel_or_background_intervals(survey_directory, deployment):
    classes_by_type_code = {70: "Cargo", 60: "Passengership", 52: "Tug"}
    labels = read_manifest_labels(survey_directory)
    for label in labels:
        nearby_vessels = [
            (classes_by_type_code.get(vessel.type_code), str(vessel.mmsi))
            for vessel in deployment.vessels
            if label.start_s - 500 < vessel.peak_s < label.end_s + 500
        ]
        assert [(label.class_name, label.vessel)] == (nearby_vessels or [("background", "")])
    expected_vessels = {str(vessel.mmsi or "") for vessel in deployment.vessels}
    assert {label.vessel for label in labels} == expected_vessels


@pytest.mark.slow
def test_survey_with_trained_model_matches_predict_and_excludes_training_vessels(
    survey_directory, deployment, tmp_path, open_page
):
    overrides = {
        "sample_rate": 2000,
        "segment_s": 5,
        "frame_ms": 256,
        "frame_hop_ms": 150,
        "epochs": 2,
    }
    run = uatr_keras.train(survey_directory, out=tmp_path / "run", **TINY_SETTINGS | overrides)
    assert (run.metrics["split"], run.metrics["leaks"]) == ("vessel", False)

    result = uatr_keras.survey(
        deployment.audio,
        out=tmp_path / "survey",
        ais=deployment.ais,
        position=POSITION,
        model=run.folder,
    )
    expected = [
        (transit.label, pytest.approx(transit.score, abs=1e-4))
        for recording in uatr_keras.predict(run.folder, deployment.audio)
        for transit in recording.transits
    ]
    assert [(transit.model_class, transit.score) for transit in result.transits] == expected

    training_rows = [row for row in run.read_split_rows() if row["split"] == "train"]
    vessel_count = len({row["vessel"] for row in training_rows} - {""})
    text = open_page(result.folder / "report.html").inner_text("body")
    assert f"Passages excluded: {vessel_count} of vessels in the model's training data" in text


def test_survey_rejects_wrong_utc_offset_until_corrected(survey_directory, deployment, tmp_path):
    for path in deployment.audio.iterdir():
        local_time = datetime.strptime(path.stem, "site_%Y%m%d_%H%M%S") - timedelta(hours=7)
        (tmp_path / f"site_{local_time:%Y%m%d_%H%M%S}.flac").symlink_to(path)
    output_directory = tmp_path / "survey"
    with pytest.raises(UatrError, match="only with --utc-offset -7:"):
        uatr_keras.survey(tmp_path, out=output_directory, ais=deployment.ais, position=POSITION)
    assert not (output_directory / "manifest.csv").exists()

    assert main(["survey", "--out", str(output_directory), "--utc-offset", "-7"]) == 0
    assert read_peaks_and_mmsis(output_directory) == read_peaks_and_mmsis(survey_directory)


def test_position_error_of_50_km_produces_no_labels(survey_without_ais, deployment, tmp_path):
    unrelated_vessels = simulation.schedule_vessels(deployment.hours, 7, lambda index: (None, 70))
    unrelated_log_path = tmp_path / "unrelated.csv"
    write_ais_log(unrelated_log_path, unrelated_vessels, deployment.hours)
    shifted_log = unrelated_log_path.read_text().replace(",48.5", ",48.9").replace(",48.4", ",48.8")
    unrelated_log_path.write_text(shifted_log)
    result = uatr_keras.survey(
        out=survey_without_ais, ais=[deployment.ais, unrelated_log_path], position=(48.9, -123.2)
    )
    assert "do not match AIS:" in result.notes[-1]
    assert not (survey_without_ais / "manifest.csv").exists()
    assert {transit.ais for transit in result.transits} == {""}


def test_ais_log_faults_produce_no_wrong_label(
    survey_without_ais, survey_directory, deployment, tmp_path
):
    vessels = deployment.vessels
    background_start_s = next(
        label.start_s for label in read_manifest_labels(survey_directory) if not label.vessel
    )
    # The outage also covers the interval without traffic before this vessel.
    outage_center_s = vessels[6].peak_s - 700
    outage_radius_s = 1500

    header, rows = read_ais_table(deployment.ais)
    outlier_time = f"{START_TIME + timedelta(seconds=background_start_s + 90):%Y-%m-%dT%H:%M:%S}"
    faulty_rows = [[316_555_555, outlier_time, *POSITION, 12, "FAR", 80]]
    for row in rows:
        mmsi = row[MMSI_COLUMN]
        time_s = parse_report_time_s(row)
        if mmsi == str(vessels[0].mmsi):
            row[TYPE_CODE_COLUMN] = "0"  # AIS type code 0 means "not available".
        if mmsi == str(vessels[1].mmsi):
            _, report_time, latitude, longitude, speed, *_ = row
            escort_position = (float(latitude) + 0.02, longitude)
            faulty_rows.append([316_777_777, report_time, *escort_position, speed, "ESCORT", 52])
        if mmsi == str(vessels[2].mmsi) and abs(time_s - vessels[2].peak_s) < 15:
            row[LATITUDE_COLUMN] = 48.53  # A position outlier.
        if abs(time_s - outage_center_s) > outage_radius_s:
            faulty_rows.append(row)
    log_path = write_ais_table(tmp_path / "ais.csv", header, faulty_rows[::-1])

    transits = uatr_keras.survey(out=survey_without_ais, ais=log_path, position=POSITION).transits
    assert [transit.mmsi for transit in transits[:3]] == [vessel.mmsi for vessel in vessels[:3]]
    assert transits[2].closest_m == pytest.approx(vessels[2].closest_m, abs=10)
    assert (transits[4].ais, transits[6].ais) == ("none", "no data")
    labels = read_manifest_labels(survey_without_ais)
    expected_vessels = {
        str(vessel.mmsi) for index, vessel in enumerate(vessels) if index not in (0, 1, 4, 6)
    }
    assert {label.vessel for label in labels} - {""} == expected_vessels
    for label in labels:
        assert abs((label.start_s + label.end_s) / 2 - outage_center_s) >= outage_radius_s


def test_incremental_runs_measure_each_file_once_and_match_single_run(
    survey_directory, deployment, tmp_path, monkeypatch
):
    measured_names = []
    original_write_measurement = MeasurementStore.write_measurement

    def record_write(store, path, *arguments):
        measured_names.append(path.name)
        original_write_measurement(store, path, *arguments)

    monkeypatch.setattr(MeasurementStore, "write_measurement", record_write)
    paths = sorted(deployment.audio.iterdir())
    audio_directory = tmp_path / "audio"
    audio_directory.mkdir()
    output_directory = tmp_path / "survey"
    options = {"ais": deployment.ais, "position": POSITION, "sensitivity": -176}
    for new_paths in (paths[3:20], paths[20:] + paths[:3]):
        for path in new_paths:
            shutil.copy(path, audio_directory)
        uatr_keras.survey(audio_directory, out=output_directory, **options)
    moved_directory = audio_directory.rename(tmp_path / "moved")
    uatr_keras.survey(moved_directory, out=output_directory)

    assert sorted(measured_names) == [path.name for path in paths]
    for name in TABLE_NAMES:
        actual = (output_directory / name).read_text()
        actual = actual.replace(str(moved_directory), str(deployment.audio))
        actual = actual.replace("moved/", "audio/")
        assert actual == (survey_directory / name).read_text(), name


def test_recorded_duration_excludes_duplicate_and_pruned_files(deployment, tmp_path):
    audio_directory = tmp_path / "audio"
    audio_directory.mkdir()
    for path in sorted(deployment.audio.iterdir())[:4]:
        shutil.copy(path, audio_directory)
    output_directory = tmp_path / "survey"
    uatr_keras.survey(audio_directory, out=output_directory, position=POSITION)

    converted_path, copied_path, _, deleted_path = sorted(audio_directory.iterdir())
    write_audio_file(converted_path.with_suffix(".wav"), *soundfile.read(converted_path))
    converted_path.unlink()
    shutil.copy(copied_path, copied_path.with_stem(f"{copied_path.stem} (1)"))
    deleted_path.unlink()
    assert main(["survey", "--out", str(output_directory), "--ais", str(deployment.ais)]) == 0
    assert read_recorded_minutes(output_directory) == 40

    result = uatr_keras.survey(out=output_directory, prune=True)
    assert read_recorded_minutes(output_directory) == 30
    assert any("copies" in message and "(1)" in message for message in result.notes)


def test_wrong_speed_or_track_gap_is_not_flagged_as_missing_ais(
    survey_without_ais, deployment, tmp_path
):
    zero_speed_vessel, interrupted_vessel = deployment.vessels[1:3]
    header, rows = read_ais_table(deployment.ais)
    for row in rows:
        if row[MMSI_COLUMN] == str(zero_speed_vessel.mmsi):
            row[SPEED_COLUMN] = "0"
    retained_rows = [
        row
        for row in rows
        if row[MMSI_COLUMN] != str(interrupted_vessel.mmsi)
        or abs(parse_report_time_s(row) - interrupted_vessel.peak_s) > 630
    ]
    log_path = write_ais_table(tmp_path / "ais.csv", header, retained_rows)
    result = uatr_keras.survey(out=survey_without_ais, ais=log_path, position=POSITION)
    actual = [transit.ais for transit in result.transits[:5]]
    assert actual == ["matched", "matched", "no data", "matched", "none"]


def test_survey_tables_list_expected_values_for_irregular_recordings(tmp_path):
    audio_directory = tmp_path / "audio"
    noise = np.random.default_rng(0).standard_normal(60 * SAMPLE_RATE) / 100
    waveforms_by_name = {
        "a/20240101_000000.wav": noise,
        "a/20240101_020000.wav": np.roll(noise, 20_000),
        "a/20240101_020100.wav": np.zeros_like(noise),
        "b/20240101_000000.wav": noise + make_tonal_waveform(0, 60) / 100,
        "=boat.wav": noise[::-1] + make_tonal_waveform(1, 60) / 100,
    }
    for name, waveform in waveforms_by_name.items():
        write_audio_file(audio_directory / name, waveform)
    (audio_directory / "invalid.wav").write_text("not audio")
    output_directory = tmp_path / "survey"
    assert main(["survey", str(audio_directory), "--out", str(output_directory)]) == 1

    presence_rows = read_csv_rows(output_directory / "presence.csv")
    assert [list(row.values())[:5] for row in presence_rows] == [
        ["'=boat.wav", "", "0", "1.0", "1.0"],
        ["a/*", "2024-01-01T00:00:00", "", "1.0", "0.0"],
        ["a/*", "2024-01-01T01:00:00", "", "0.0", ""],
        ["a/*", "2024-01-01T02:00:00", "", "1.0", "0.0"],
        ["b/*", "2024-01-01T00:00:00", "", "1.0", "1.0"],
    ]
    transit_rows = read_csv_rows(output_directory / "transits.csv")
    assert [(row["start"], row["offset_s"]) for row in transit_rows] == [
        ("", "0.0"),
        ("2024-01-01T00:00:00.000", "0.0"),
    ]
    uncalibrated_row = read_csv_rows(output_directory / "levels.csv")[1]
    assert uncalibrated_row["unit"] == "dB re full scale"
    assert float(uncalibrated_row["broadband"]) == pytest.approx(-40, abs=0.1)

    curve_path = tmp_path / "curve.txt"
    curve_path.write_text("100 -170\n1000 -180\n")
    uatr_keras.survey(out=output_directory, sensitivity=curve_path)
    calibrated_row = read_csv_rows(output_directory / "levels.csv")[1]
    gains_db = [
        float(calibrated_row[column]) - float(uncalibrated_row[column])
        for column in ("63_hz", "315_hz", "1600_hz")
    ]
    assert gains_db == pytest.approx([170, 175, 180], abs=0.1)


def test_decoding_error_is_returned_but_not_logged_as_warning(tmp_path, caplog):
    audio_directory = write_recording(tmp_path / "audio", "valid.wav").parent
    (audio_directory / "invalid.wav").write_text("not audio")
    result = uatr_keras.survey(audio_directory, out=tmp_path / "survey")
    (error_message,) = result.bad_files
    assert "invalid.wav" in error_message
    assert any(error_message in message for message in result.notes)
    assert "no timestamp" in caplog.text
    assert "invalid.wav" not in caplog.text


def test_survey_rejects_unrelated_nonempty_output_directory(tmp_path):
    with pytest.raises(UatrError, match="never overwritten"):
        uatr_keras.survey(write_recording(tmp_path, "a.wav"), out=tmp_path)


def test_report_renders_transit_counts_and_plots(survey_directory, deployment, open_page):
    page = open_page(survey_directory / "report.html")
    names = page.locator("dt").all_inner_texts()
    values = page.locator("dd").all_inner_texts()
    statistics = dict(zip(names, values, strict=True))
    assert statistics["transits"] == str(len(deployment.vessels))
    assert statistics["transits with no AIS vessel nearby"] == "1"
    assert page.locator("img").count() == 3


def test_follow_mode_waits_for_complete_files_and_logs_each_transit_once(
    deployment, tmp_path, monkeypatch, caplog
):
    paths = sorted(deployment.audio.iterdir())
    audio_directory = tmp_path / "audio"
    audio_directory.mkdir()
    output_directory = tmp_path / "survey"
    caplog.set_level(logging.INFO, "uatr_keras")
    measured_counts = []
    logged_transit_counts = []

    def simulate_recorder(_sleep_s):
        """Write a partial file on the first poll, the full file on the second, then nothing."""
        file_index, step = divmod(len(measured_counts), 3)
        measured_counts.append(len(MeasurementStore(output_directory / "data/files").entries))
        logged_transit_counts.append(caplog.text.count("transit from"))
        if file_index == 4:
            raise KeyboardInterrupt
        content = paths[file_index].read_bytes()
        destination = audio_directory / paths[file_index].name
        if step == 0:
            destination.write_bytes(content[:99_999])
        elif step == 1:
            destination.write_bytes(content)

    monkeypatch.setattr(watcher, "DEBOUNCE_S", 1e-9)
    monkeypatch.setattr(watcher.time, "sleep", simulate_recorder)
    monkeypatch.setattr(watcher.time, "time", lambda: 0)
    with pytest.raises(KeyboardInterrupt):
        uatr_keras.survey(audio_directory, out=output_directory, follow=True)
    assert measured_counts == [poll_index // 3 for poll_index in range(13)]
    # The end of the first transit is detected only once the background has been estimated.
    assert logged_transit_counts[::3] == [0, 0, 0, 1, 2]


@pytest.mark.slow
def test_killed_survey_resumes_without_losing_measurements(survey_directory, deployment):
    output_directory = survey_directory.with_name("killed")
    command = [
        *("-m", "uatr_keras", "survey", deployment.audio),
        *("--out", output_directory),
        *("--ais", deployment.ais),
        *("--sensitivity", "-176"),
        *("--position", "48.5,-123.2"),
    ]

    def count_measurements():
        return len(list(output_directory.glob("data/files/*.npz")))

    process = start_python(*command)
    wait_until(lambda: count_measurements() > 5, process)
    process.send_signal(signal.SIGKILL)
    wait_for_exit(process, -signal.SIGKILL)
    remaining_count = len(list(deployment.audio.iterdir())) - count_measurements()
    assert f"Read {remaining_count} new" in wait_for_exit(start_python(*command))
    for name in TABLE_NAMES:
        assert (output_directory / name).read_text() == (survey_directory / name).read_text(), name
