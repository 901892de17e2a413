"""Print the audio conversion, vessel detector and transit tables of docs/results.md.

python -m benchmarks.robustness --runs RUN... --clips deepship_clips --sea sea
"""

import collections
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np
import soundfile
import tyro

import uatr_keras
from benchmarks import deployments
from benchmarks.commands import Row
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.evaluation.degradations import CONVERTERS
from uatr_keras.evaluation.metrics import compute_summary_metrics
from uatr_keras.reports.table_formatting import ReportTable, format_percent

TableName = Literal["recorders", "detector", "deployments"]

_NO_CONVERSION = "None"
# The duration of each file, and the time between the starts of two files.
_DUTY_CYCLES_S = ((600, 600), (300, 300), (300, 450))
# The mean time between vessels. None selects a deployment without vessels.
_VESSEL_INTERVALS_S = (900, 1500, 900, None)


def _resample_with_sox(
    samples: np.ndarray, sample_rate: int, target_rate: int
) -> tuple[np.ndarray, int]:
    """Return float32 `samples` resampled to `target_rate` at 16 bits, and `target_rate`."""
    input_arguments = ("-t", "f32", "-c", "1", "-r", str(sample_rate), "-")
    output_arguments = ("-t", "s16", "-r", str(target_rate), "-")
    command = ["sox", "-R", "-V0", *input_arguments, *output_arguments]
    process = subprocess.run(command, input=samples.tobytes(), capture_output=True, check=True)
    return np.frombuffer(process.stdout, np.int16) / 2**15, target_rate


def _write_converted_clips(
    clips_directory: Path, clip_paths: list[str], output_directory: Path
) -> dict[str, dict[str, Path]]:
    """Write each conversion of each clip as a 16-bit file in `output_directory`.

    Returns:
        The written paths, by conversion name and then by the entry of `clip_paths`.
    """
    converters = {_NO_CONVERSION: lambda samples, sample_rate: (samples, sample_rate), **CONVERTERS}
    if shutil.which("sox"):
        for target_rate in (44_100, 48_000, 96_000):
            conversion = f"sox to {target_rate / 1000:g} kHz"
            converters[conversion] = partial(_resample_with_sox, target_rate=target_rate)
    paths_by_conversion = collections.defaultdict(dict)
    for conversion_index, (conversion, convert_audio) in enumerate(converters.items()):
        for clip_index, clip_path in enumerate(clip_paths):
            output_path = output_directory / f"{conversion_index}-{clip_index}.wav"
            samples, sample_rate = soundfile.read(clips_directory / clip_path, dtype="float32")
            soundfile.write(output_path, *convert_audio(samples, sample_rate))
            paths_by_conversion[conversion][clip_path] = output_path
    return paths_by_conversion


def measure_conversions(runs: list[Run], clips_directory: Path) -> Iterator[Row]:
    """Yield the agreement and accuracy on the test clips of `runs` for each audio conversion."""
    test_rows_by_run = [
        [row for row in run.read_split_rows() if row["split"] == "test"] for run in runs
    ]
    clip_paths = sorted({row["path"] for test_rows in test_rows_by_run for row in test_rows})
    # For each conversion and run: the true class, the most probable class and the label.
    label_arrays = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as directory_name:
        converted_paths = _write_converted_clips(clips_directory, clip_paths, Path(directory_name))
        for run, test_rows in zip(runs, test_rows_by_run, strict=True):
            audio_paths = [
                paths[row["path"]] for paths in converted_paths.values() for row in test_rows
            ]
            all_predictions = uatr_keras.predict(run.folder, audio_paths)
            predictions_by_path = dict(zip(audio_paths, all_predictions, strict=True))
            true_classes = [row["label"] for row in test_rows]
            for conversion, paths in converted_paths.items():
                recordings = [predictions_by_path[paths[row["path"]]] for row in test_rows]
                top_classes = [
                    recording.class_names[recording.probabilities[0].argmax()]
                    for recording in recordings
                ]
                labels = [recording.labels[0] for recording in recordings]
                label_arrays[conversion].append(np.array([true_classes, top_classes, labels]))

    baseline_labels = np.hstack(label_arrays[_NO_CONVERSION])
    for conversion, arrays_by_run in label_arrays.items():
        _, class_agreement, label_agreement = (np.hstack(arrays_by_run) == baseline_labels).mean(1)
        balanced_accuracies = [
            compute_summary_metrics(true_classes, top_classes)["balanced_accuracy"]
            for true_classes, top_classes, _ in arrays_by_run
        ]
        yield {
            "Conversion": conversion,
            "Same class": format_percent(class_agreement),
            "Same label, including unknown": format_percent(label_agreement),
            "Balanced accuracy": format_percent(np.mean(balanced_accuracies)),
        }


def measure_detector(run: Run, clips_directory: Path, background_directory: Path) -> Iterator[Row]:
    """Yield detection rates for `clips_directory` and each class in `background_directory`."""
    background_subdirectories = sorted(
        path for path in background_directory.iterdir() if path.is_dir()
    )
    for directory in (clips_directory, *background_subdirectories):
        recordings = uatr_keras.predict(run.folder, directory)
        detection_masks = [~recording.is_unknown for recording in recordings]
        yield {
            "Clips": directory.name,
            "Files": len(detection_masks),
            "Detected in any window": sum(mask.any() for mask in detection_masks),
            "Detected in at least half of the windows": sum(
                mask.mean() >= 0.5 for mask in detection_masks
            ),
            "Windows detected": format_percent(np.concatenate(detection_masks).mean()),
        }


def measure_transits(
    run: Run, clips_directory: Path, background_directory: Path, seed: int
) -> Iterator[Row]:
    """Yield the transit detection rates for two three-hour deployments per weather clip."""
    source_audio = deployments.SourceAudio.from_directories(clips_directory, background_directory)
    model = uatr_keras.load_model(run.folder)
    counts_by_category = collections.defaultdict(collections.Counter)
    for index, weather_name in enumerate(list(source_audio.weather_clips) * 2):
        duty_cycle_s = _DUTY_CYCLES_S[index % len(_DUTY_CYCLES_S)]
        vessel_interval_s = _VESSEL_INTERVALS_S[index % len(_VESSEL_INTERVALS_S)]
        deployment = deployments.simulate_deployment(
            source_audio,
            weather_name,
            seed + index,
            duty_cycle_s=duty_cycle_s,
            vessel_interval_s=vessel_interval_s,
        )
        with tempfile.TemporaryDirectory() as directory_name:
            deployment.write(Path(directory_name))
            recordings = uatr_keras.predict(model, directory_name)
        file_starts_s = [start_s for start_s, _ in deployment.files]
        intervals_s = [
            [file_starts_s[bound.file] + bound.seconds for bound in (transit.start, transit.end)]
            for recording in recordings
            for transit in recording.transits
        ]
        file_duration_s, file_period_s = duty_cycle_s
        if vessel_interval_s is None:
            category = "No ships"
        elif file_duration_s == file_period_s:
            category = "Continuous"
        else:
            category = "Duty cycle"
        counts = deployments.score_transits(deployment, intervals_s)
        counts_by_category[category].update(counts)
        counts_by_category["All"].update(counts)

    for category, counts in sorted(counts_by_category.items(), reverse=True):
        vessel_count = counts["vessel_count"]
        false_transit_count = counts["false_transit_count"]
        duration_s = counts["recorded_duration_s"]
        recall = format_percent(counts["detected_count"] / vessel_count) if vessel_count else ""
        yield {
            "Simulated deployments": category,
            "Hours": round(duration_s / 3600),
            "Ships": vessel_count,
            "Detected exactly once": recall,
            "False transits": false_transit_count,
            "False transits per 6 h": f"{false_transit_count * 6 * 3600 / duration_s:.2f}",
        }


def main(
    runs: tuple[Path, ...],
    clips: Path,
    sea: Path,
    parts: tuple[TableName, ...] = ("recorders", "detector", "deployments"),
    seed: int = 2000,
) -> None:
    """Measure the robustness of predictions to audio that differs from the training data.

    Args:
        runs: Run directories of models trained on `clips`. The "recorders" table uses every run,
            and the other tables use only the first run.
        clips: A directory of 5 s vessel clips, with a manifest that has a recording column.
        sea: A directory of clips from other sites, in the subdirectories vessel, weather, animal
            and other.
        parts: The tables to print.
        seed: The seed of the first simulated deployment.
    """
    loaded_runs = [Run(run_directory) for run_directory in runs]
    rows_by_table = {
        "recorders": measure_conversions(loaded_runs, clips),
        "detector": measure_detector(loaded_runs[0], clips, sea),
        "deployments": measure_transits(loaded_runs[0], clips, sea, seed),
    }
    for table_name in parts:
        print(ReportTable.from_rows(list(rows_by_table[table_name])).to_markdown(), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
