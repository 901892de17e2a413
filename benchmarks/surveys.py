"""Measure the accuracy, speed and memory use of `uatr survey`."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
import tyro

import uatr_keras
from benchmarks.commands import Row, measure_case, time_cli, write_noise
from benchmarks.survey_accuracy import measure_ais_labels, measure_fine_tuning, read_csv_rows
from benchmarks.timing import Timing, print_table
from uatr_keras.simulation import deployment

TableName = Literal["labels", "extending", "extending-simulated", "levels", "speed", "memory"]

_SENSITIVITY_DB = -176  # The same as in `pypam_levels.py`.
# Two band centers denote the same band if their base-10 logarithms differ by less than this.
_BAND_MATCH_DECADES = 0.02
_DAY_S = 86_400
_FILE_DURATION_S = 600
_FILES_PER_DAY = _DAY_S // _FILE_DURATION_S
_PYPAM_FILE_COUNT = 12
_AIS_VESSEL_COUNT = 5000


def _run_pypam(pypam_python: Path, bin_duration_s: int, paths: Sequence[Path]) -> list[dict]:
    """Run `pypam_levels.py` on `paths` with the interpreter `pypam_python`, and parse stdout."""
    script_path = Path(__file__).with_name("pypam_levels.py")
    command = [pypam_python, script_path, str(bin_duration_s), *paths]
    process = subprocess.run(command, check=True, capture_output=True)
    return json.loads(process.stdout.splitlines()[-1])


def compare_levels(
    work_directory: Path, pypam_python: Path, paths: Sequence[Path]
) -> Iterator[Row]:
    """Yield the differences from pypam's band levels for the first minute of each of `paths`."""
    for file_index, path in enumerate(paths):
        frame_count = 60 * soundfile.info(path).samplerate
        samples, sample_rate = soundfile.read(path, frame_count, always_2d=True)
        directory = work_directory / f"levels{file_index}"
        directory.mkdir()
        excerpt_path = directory / "20240101_000000.wav"
        soundfile.write(excerpt_path, samples[:, 0], sample_rate, "FLOAT")

        (expected,) = _run_pypam(pypam_python, 0, [excerpt_path])
        uatr_keras.survey(excerpt_path, out=directory / "out", sensitivity=_SENSITIVITY_DB)
        (level_row,) = read_csv_rows(directory / "out/levels.csv")
        differences_db = _subtract_pypam_levels(level_row, expected)
        absolute_differences_db = np.abs(list(differences_db.values()))
        worst_band_hz = max(differences_db, key=lambda center_hz: abs(differences_db[center_hz]))
        yield {
            "File": path.name,
            "Seconds": len(samples) // sample_rate,
            "Bands": len(differences_db),
            "Within 0.5 dB": int((absolute_differences_db <= 0.5).sum()),
            "Median dB": f"{np.median(absolute_differences_db):.2f}",
            "Worst dB": f"{differences_db[worst_band_hz]:+.2f} at {worst_band_hz:g} Hz",
        }


def _subtract_pypam_levels(level_row: dict[str, str], pypam_levels: dict) -> dict[float, float]:
    """Return `level_row` minus `pypam_levels` in dB, by the center in Hz of each shared band."""
    differences_db = {}
    for column, level_text in level_row.items():
        if not (column.endswith("_hz") and level_text):
            continue
        center_hz = float(column.removesuffix("_hz"))
        distances = np.abs(np.log10(pypam_levels["centers_hz"]) - np.log10(center_hz))
        for band_index in np.flatnonzero(distances < _BAND_MATCH_DECADES):
            differences_db[center_hz] = float(level_text) - pypam_levels["levels_db"][0][band_index]
    return differences_db


def _write_noise_days(directory: Path, day_count: int, sample_rate: int) -> Path:
    """Write `day_count` days of noise as timestamped files in `directory`, and return that path."""
    for file_index in range(_FILES_PER_DAY * day_count):
        timestamp = deployment.START_TIME + timedelta(seconds=_FILE_DURATION_S * file_index)
        path = directory / f"{timestamp:%Y%m%d_%H%M%S}.wav"
        write_noise(path, _FILE_DURATION_S, sample_rate, file_index)
    return directory


def _write_large_ais_log(path: Path, row_count: int) -> Path:
    """Write `row_count` AIS reports of 5,000 vessels to `path`, 2 % of them near the recorder."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    vessel_indices = np.arange(_AIS_VESSEL_COUNT)
    step_count = row_count // _AIS_VESSEL_COUNT
    with path.open("wb") as file:
        for step_index in range(step_count):
            timestamp = deployment.START_TIME + timedelta(seconds=_DAY_S * step_index // step_count)
            columns = {
                "MMSI": 316_000_000 + vessel_indices,
                "BaseDateTime": [f"{timestamp:%Y-%m-%dT%H:%M:%S}"] * _AIS_VESSEL_COUNT,
                "LAT": (40 + vessel_indices / 300).round(5),
                "LON": (-123.2 + np.sin(vessel_indices + 6 * step_index / step_count) / 2).round(5),
                "SOG": np.full(_AIS_VESSEL_COUNT, 4.5),
                "VesselName": [f"SIMULATED {index}" for index in vessel_indices],
                "VesselType": 60 + vessel_indices % 30,
            }
            options = arrow_csv.WriteOptions(include_header=step_index == 0)
            arrow_csv.write_csv(pa.table(columns), file, options)
    return path


def _time_survey(output_directory: Path, audio_path: Path, *flags: object) -> Timing:
    """Time `uatr survey` on `audio_path` with `flags`, into a cleared `output_directory`."""
    shutil.rmtree(output_directory, ignore_errors=True)
    return time_cli("survey", audio_path, "--out", output_directory, *flags)


def _estimate_pypam_day(pypam_python: Path, audio_directory: Path) -> Timing:
    """Extrapolate pypam's wall time from 2 h to 24 h of audio, counting the start-up time once."""
    paths = sorted(audio_directory.iterdir())

    def time_pypam(file_count: int) -> float:
        start_time = time.perf_counter()
        _run_pypam(pypam_python, 60, paths[:file_count])
        return time.perf_counter() - start_time

    startup_s = time_pypam(0)
    processing_s = time_pypam(_PYPAM_FILE_COUNT) - startup_s
    return Timing(startup_s + processing_s * _FILES_PER_DAY / _PYPAM_FILE_COUNT)


def measure_speed(
    work_directory: Path, pypam_python: Path | None, round_count: int
) -> Iterator[Row]:
    """Yield rows comparing the wall time of `survey` on 24 h of audio with `predict` and pypam."""
    run_directory = work_directory / "run"
    time_cli("train", "--out", run_directory, "--epochs", 1, "--no-calibrate")
    audio_directory = _write_noise_days(work_directory / "day", 1, 48_000)
    time_survey = partial(_time_survey, work_directory / "out", audio_directory)

    time_with_model = partial(time_survey, "--model", run_directory)
    time_predict = partial(
        time_cli, "predict", run_directory, audio_directory, "--out", work_directory / "out.csv"
    )
    yield measure_case(
        "a day at 48 kHz, with a model", time_with_model, "predict", time_predict, round_count
    )
    time_pypam = pypam_python and partial(_estimate_pypam_day, pypam_python, audio_directory)
    yield measure_case("a day at 48 kHz", time_survey, "pypam, scaled from 2 h", time_pypam, 1)
    shutil.rmtree(audio_directory)


def measure_memory(work_directory: Path) -> Iterator[Row]:
    """Yield the peak memory of `survey` for 1 and 30 days of audio, and for a large AIS log."""
    output_directory = work_directory / "out"
    audio_directory = work_directory / "low_rate"
    time_survey = partial(_time_survey, output_directory)
    for day_count in (1, 30):
        _write_noise_days(audio_directory, day_count, 2000)
        case = f"{day_count} x 24 h at 2 kHz"
        row = measure_case(case, partial(time_survey, audio_directory), "", None, 1)
        report_mb = (output_directory / "report.html").stat().st_size / 1e6
        yield row | {"Report MB": f"{report_mb:.2f}"}

    ais_path = _write_large_ais_log(work_directory / "ais.csv", 10**7)
    ais_flags = ("--ais", ais_path, "--position", "48.5,-123.2")
    time_with_ais = partial(time_survey, min(audio_directory.iterdir()), *ais_flags)
    yield measure_case("ten minutes, with 10 million rows of AIS", time_with_ais, "", None, 1)


def main(
    parts: tuple[TableName, ...] = ("speed",),
    clips: Path = Path("deepship_clips"),
    sea: Path = Path("sea"),
    files: tuple[Path, ...] = (),
    pypam: Path | None = None,
    seed: int = 100,
    rounds: int = 3,
) -> None:
    """Measure `uatr survey`. Run it on an otherwise idle machine.

    Args:
        parts: The tables to print. "speed" and "memory" require 12 GB of temporary disk space.
        clips: For "labels" and "extending", a directory of real vessel clips with a manifest.csv.
        sea: For "labels" and "extending", a directory with real background clips in weather/.
        files: For "levels", the recordings to compare.
        pypam: The Python interpreter of an environment with lifewatch-pypam.
        seed: The seed of the first simulated deployment.
        rounds: Number of timing rounds for "speed", and number of seeds for "extending".
    """
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        os.environ["UATR_CACHE"] = str(work_directory / "cache")
        seeds = range(seed, seed + rounds)
        measure_tuning = partial(measure_fine_tuning, work_directory, clips, sea, seeds)
        rows_by_table = {
            "labels": measure_ais_labels(work_directory, clips, sea, seed),
            "extending": measure_tuning(use_real_vessels=True),
            "extending-simulated": measure_tuning(use_real_vessels=False),
            "levels": compare_levels(work_directory, pypam, files),
            "speed": measure_speed(work_directory, pypam, rounds),
            "memory": measure_memory(work_directory),
        }
        for table_name in parts:
            print_table(rows_by_table[table_name])


if __name__ == "__main__":
    tyro.cli(main)
