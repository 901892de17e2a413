"""Measure the latency of the review page for a survey of 10,000 transits."""

import dataclasses
import math
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tyro
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

import uatr_keras
from benchmarks.commands import Row
from benchmarks.timing import print_table, start_python
from uatr_keras.simulation import deployment
from uatr_keras.simulation.ais_log import write_ais_log
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.results import SurveyArrays, SurveyResults
from uatr_keras.surveys.survey_directory import SurveyDirectory

_SIMULATED_HOURS = 4
_SAMPLE_RATE = 48_000
# Presses `key`, and returns the milliseconds until a rendered frame matches `selector`.
_TIME_KEY_PRESS_SCRIPT = """async ([key, selector]) => {
  const startTime = performance.now();
  dispatchEvent(new KeyboardEvent("keydown", { key }));
  do await new Promise(requestAnimationFrame); while (!document.querySelector(selector));
  return performance.now() - startTime;
}"""
_READY_SELECTOR = "#stage[aria-busy=false]"


def create_large_survey(work_directory: Path, min_transit_count: int) -> Path:
    """Survey `_SIMULATED_HOURS` of audio, and repeat the results to reach `min_transit_count`.

    Returns:
        The survey directory, which is inside `work_directory`.
    """
    audio_directory = work_directory / "audio"
    ais_path = work_directory / "ais.csv"
    generate_source = deployment.make_source_generator(_SAMPLE_RATE, 0)
    vessels = deployment.schedule_vessels(_SIMULATED_HOURS, 0, generate_source)
    generate_ambient = deployment.make_ambient_generator(_SAMPLE_RATE, 0)
    deployment.write_audio(
        audio_directory, vessels, _SIMULATED_HOURS, _SAMPLE_RATE, generate_ambient
    )
    write_ais_log(ais_path, vessels, _SIMULATED_HOURS)
    run = uatr_keras.train(out=work_directory / "run", epochs=1, calibrate=False)
    survey = uatr_keras.survey(
        audio_directory,
        out=work_directory / "site",
        ais=ais_path,
        position=deployment.POSITION,
        model=run.folder,
    )

    survey_directory = SurveyDirectory(survey.folder)
    results = survey_directory.load_results()
    repeat_count = math.ceil(min_transit_count / len(results.transits))
    shifts_s = [3600.0 * _SIMULATED_HOURS * index for index in range(repeat_count)]
    _repeat_results(results, shifts_s, audio_directory).save(survey_directory.results_path)
    return survey.folder


def _repeat_results(
    results: SurveyResults, shifts_s: list[float], audio_directory: Path
) -> SurveyResults:
    """Concatenate a copy of the single-recorder `results` at each time offset in `shifts_s`."""
    transits = tuple(
        replace(
            transit,
            start=transit.start + shift_s,
            peak=transit.peak + shift_s,
            end=transit.end + shift_s,
        )
        for shift_s in shifts_s
        for transit in results.transits
    )
    labels = tuple(
        replace(
            label,
            start=label.start + shift_s,
            end=label.end + shift_s,
            recording=f"{label.recording} {shift_s}",
        )
        for shift_s in shifts_s
        for label in results.labels
    )
    arrays_by_key = {
        key: np.concatenate([array] * len(shifts_s))
        for key, array in results.arrays.arrays_by_key.items()
        if key != "plain"  # The JSON header, which `save` writes.
    }
    arrays_by_key["time"] = np.add.outer(shifts_s, results.arrays.times).ravel()
    (recorder,) = results.recorders
    return dataclasses.replace(
        results,
        recorders=(_repeat_recorder(recorder, shifts_s, audio_directory),),
        transits=transits,
        labels=labels,
        arrays=SurveyArrays(arrays_by_key),
    )


def _repeat_recorder(recorder: Recorder, shifts_s: list[float], audio_directory: Path) -> Recorder:
    """Repeat the files of `recorder` at each of `shifts_s`, as hard links in `audio_directory`."""
    files = []
    bursts = []
    recorded_intervals = []
    for shift_s in shifts_s:
        bursts += [
            replace(burst, file_index=burst.file_index + len(files), start=burst.start + shift_s)
            for burst in recorder.bursts
        ]
        recorded_intervals += [
            (start_s + shift_s, end_s + shift_s) for start_s, end_s in recorder.recorded_intervals
        ]
        for file in recorder.files:
            link_path = audio_directory / f"{len(files)}.flac"
            link_path.hardlink_to(file.path)
            files.append(replace(file, file_id=str(len(files)), path=str(link_path)))
    return replace(
        recorder,
        files=tuple(files),
        bursts=tuple(bursts),
        recorded_intervals=tuple(recorded_intervals),
    )


def _format_row(case: str, latencies_ms: list[float]) -> Row:
    return {
        "Case": case,
        "Median ms": f"{np.median(latencies_ms):.0f}",
        "Maximum ms": f"{max(latencies_ms):.0f}",
    }


def _time_key_presses(page: Any, key: str, interval_s: float, press_count: int) -> list[float]:
    """Press `key` on `page` every `interval_s`, and return each latency in milliseconds."""
    latencies_ms = []
    for _ in range(press_count):
        time.sleep(interval_s)
        latencies_ms.append(page.evaluate(_TIME_KEY_PRESS_SCRIPT, [key, _READY_SELECTOR]))
    return latencies_ms


def measure_latencies(survey_directory: Path, round_count: int) -> Iterator[Row]:
    """Yield the latencies of `round_count` server starts and page loads, then of key presses."""
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        server_start_ms = []
        page_load_ms = []
        for round_index in range(round_count):
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            start_time = time.perf_counter()
            server = start_python("-m", "uatr_keras", "review", survey_directory, "--no-browser")
            url = re.search(r"http\S+", server.stdout.readline())[0]
            server_ready_time = time.perf_counter()
            page.goto(url)
            page.evaluate(_TIME_KEY_PRESS_SCRIPT, ["", _READY_SELECTOR])
            page_load_ms.append(1000 * (time.perf_counter() - server_ready_time))
            server_start_ms.append(1000 * (server_ready_time - start_time))
            if round_index < round_count - 1:
                server.kill()
                page.close()
        try:
            yield _format_row("Server start", server_start_ms)
            yield _format_row("Page load, to the first spectrogram", page_load_ms)
            yield _format_row(
                "Next transit, every 1 s", _time_key_presses(page, "ArrowDown", 1, 20)
            )
            yield _format_row("Decision, every 1 s", _time_key_presses(page, "1", 1, 20))
            yield _format_row("Decision, every 5 s", _time_key_presses(page, "1", 5, 10))
        finally:
            server.kill()


def main(transits: int = 10_000, rounds: int = 5) -> None:
    """Time the review page in Chromium. Run it on an otherwise idle machine.

    Args:
        transits: Minimum number of transits. The audio is simulated FLAC at 48 kHz.
        rounds: Number of server starts.
    """
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        os.environ["UATR_CACHE"] = str(work_directory / "cache")
        print_table(measure_latencies(create_large_survey(work_directory, transits), rounds))


if __name__ == "__main__":
    tyro.cli(main)
