"""Wall time and memory of each command, measured as a subprocess on generated audio."""

import itertools
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing import (
    Timing,
    Worker,
    compute_median_s,
    format_ratio,
    start_python,
    time_interleaved,
    time_process,
    wait_for_exit,
)
from uatr_keras.storage.cache_directory import get_cache_directory

Row = dict[str, object]
Measurement = Callable[[], Timing]
time_cli = partial(time_process, "-m", "uatr_keras")
# DeepShip's 47 hours are 609 recordings of this mean duration.
DEEPSHIP_RECORDING_COUNT = 609
DEEPSHIP_RECORDING_S = 278
# The file suffix and the libsndfile subtype of each audio format.
AUDIO_FORMATS = {
    "16-bit WAV": (".wav", "PCM_16"),
    "float32 WAV": (".wav", "FLOAT"),
    "24-bit FLAC": (".flac", "PCM_24"),
}


def write_noise(
    path: Path, duration_s: int, sample_rate: int = 32_000, seed: int = 0, subtype: str = "PCM_16"
) -> Path:
    """Write `duration_s` seconds of seeded white noise to `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    block = np.random.default_rng(seed).integers(-3000, 3000, sample_rate, np.int16)
    if subtype != "PCM_16":
        block = block / np.float32(33_333)
    container = "FLAC" if path.suffix == ".flac" else "RF64"
    with soundfile.SoundFile(path, "w", sample_rate, 1, subtype, format=container) as file:
        for second_index in range(duration_s):
            file.write(np.roll(block, second_index))
    return path


def write_dataset(
    directory: Path,
    recording_count: int,
    duration_s: int = DEEPSHIP_RECORDING_S,
    sample_rate: int = 32_000,
) -> Path:
    """Write noise recordings into four class directories of `directory`, and return `directory`."""
    for index in range(recording_count):
        write_noise(directory / "abcd"[index % 4] / f"{index}.wav", duration_s, sample_rate, index)
    return directory


def measure_case(
    case: str,
    measure: Measurement,
    reference_name: str,
    measure_reference: Measurement | None,
    round_count: int,
) -> Row:
    """Time `measure`, interleaved with `measure_reference` if given, and return a table row."""
    measurements = {"command": measure}
    if measure_reference:
        measurements["reference"] = measure_reference
    timings = time_interleaved(measurements, round_count)
    row: Row = {
        "Case": case,
        "Seconds": f"{compute_median_s(timings['command']):.3g}",
        "Peak GB": f"{max(timing.peak_mb for timing in timings['command']) / 1000:.2f}",
    }
    if measure_reference:
        row["Reference"] = reference_name
        row["Reference seconds"] = f"{compute_median_s(timings['reference']):.3g}"
        row["Speedup"] = format_ratio(timings["reference"], timings["command"])
    return row


def _time_uncached_prepare(dataset_directory: Path, preset: str) -> Timing:
    for cache_name in ("features", "probes"):
        shutil.rmtree(get_cache_directory() / cache_name, ignore_errors=True)
    return time_cli("prepare", "--data", dataset_directory, "--preset", preset)


def _time_librosa_loop(dataset_directory: Path, preset: str) -> Timing:
    with tempfile.TemporaryDirectory(dir=dataset_directory.parent) as output_directory:
        arguments = (preset, dataset_directory, output_directory)
        process = start_python("-m", "benchmarks.reference_pipelines", *arguments)
        return Timing(float(process.stdout.readline()), wait_for_exit(process))


def _measure_prepare(dataset_directory: Path, hours: float, preset: str, round_count: int) -> Row:
    return measure_case(
        f"prepare, {preset}, {hours:g} h",
        partial(_time_uncached_prepare, dataset_directory, preset),
        "warm librosa loop",
        partial(_time_librosa_loop, dataset_directory, preset),
        round_count,
    )


def _time_epoch(dataset_directory: Path, preset: str, epoch_count: int) -> Timing:
    """Return the mean interval between the epoch lines that `train.py` logs."""
    with tempfile.TemporaryDirectory() as run_directory:
        flags = ("--preset", preset, "--split", "none", "--no-calibrate", "--epochs", epoch_count)
        process = start_python(
            "train.py", "--data", dataset_directory, "--out", run_directory, *flags
        )
        end_times = [time.perf_counter() for line in process.stdout if line.startswith("Epoch")]
        return Timing(float(np.diff(end_times).mean()), wait_for_exit(process))


def _measure_epoch(
    dataset_directory: Path, recording_count: int, preset: str, epoch_count: int, round_count: int
) -> Row:
    """Compare an epoch of `train.py` with the same number of steps on an in-memory batch."""
    worker = Worker("keras", preset, "train", 16)
    segment_count = recording_count * (DEEPSHIP_RECORDING_S // 5)
    row = measure_case(
        f"one epoch of train.py, {preset}, {recording_count * DEEPSHIP_RECORDING_S / 3600:.1f} h",
        partial(_time_epoch, dataset_directory, preset, epoch_count),
        "training steps only",
        lambda: Timing(segment_count * np.mean([worker().seconds for _ in range(4)])),
        round_count,
    )
    worker.close()
    return row


def measure_common_commands(work_directory: Path, round_count: int) -> Iterator[Row]:
    """Yield timing rows for each command, on up to 8 h of audio generated in `work_directory`."""
    small_dataset = write_dataset(work_directory / "small", 32, 50)
    medium_dataset = write_dataset(work_directory / "medium", 61)
    hour_path = write_noise(work_directory / "hour.wav", 3600)
    clip_path = write_noise(work_directory / "clip.wav", 5)
    run_directory = work_directory / "run"
    time_predict = partial(time_cli, "predict", run_directory, "--out", work_directory / "out.csv")

    time_train = partial(time_cli, "train", "--data", small_dataset, "--out", run_directory)
    yield measure_case("train.py, 27 min of audio, empty cache", time_train, "", None, 1)
    time_evaluate = partial(time_process, "evaluate.py", run_directory)
    yield measure_case("evaluate.py on that run", time_evaluate, "", None, round_count)
    yield measure_case(
        "predict, one clip",
        partial(time_predict, clip_path),
        "import jax",
        partial(time_process, "-c", "import jax"),
        round_count,
    )
    audio_directory = work_directory / "day"
    for format_name, (suffix, subtype) in AUDIO_FORMATS.items():
        for index in range(70):
            timestamp = datetime(2024, 1, 1) + timedelta(seconds=412 * index)
            path = audio_directory / f"{timestamp:%Y%m%d_%H%M%S}{suffix}"
            write_noise(path, 412, 44_100, index, subtype)
        yield measure_case(
            f"predict, 8 h in 70 files at 44.1 kHz, {format_name}",
            partial(time_predict, audio_directory),
            "decoding and resampling",
            partial(time_process, "-m", "benchmarks.decode", audio_directory),
            round_count,
        )
        shutil.rmtree(audio_directory)
    time_embed = partial(
        time_cli, "embed", run_directory, hour_path, "--out", work_directory / "out.npz"
    )
    yield measure_case("embed, 1 h at 32 kHz", time_embed, "", None, round_count)
    for preset in ("paper", "fast"):
        yield _measure_prepare(medium_dataset, 4.7, preset, round_count)
    yield _measure_epoch(medium_dataset, 61, "fast", 2, round_count)


def measure_gpu_commands(work_directory: Path, is_small: bool) -> Iterator[Row]:
    """Yield single-round timings of training and prediction, with an empty and a warm cache."""
    recording_count, epoch_count = (4, 2) if is_small else (DEEPSHIP_RECORDING_COUNT // 4, 5)
    dataset_directory = write_dataset(work_directory / "data", recording_count, sample_rate=16_000)
    for cache_state in ("empty", "warm"):
        time_train = partial(time_process, "train.py", "--out", work_directory / cache_state)
        yield measure_case(
            f"train.py, simulated vessels, {cache_state} cache", time_train, "", None, 1
        )
    hour_path = write_noise(work_directory / "hour.wav", 60 if is_small else 3600)
    time_predict = partial(
        time_cli,
        "predict",
        work_directory / "empty",
        hour_path,
        "--out",
        work_directory / "out.csv",
    )
    for call_ordinal in ("first", "second"):
        time_on_cpu = partial(time_predict, JAX_PLATFORMS="cpu")
        yield measure_case(
            f"predict, 1 h at 32 kHz, {call_ordinal} call", time_predict, "CPU", time_on_cpu, 1
        )
    for preset in ("fast",) if is_small else ("fast", "paper"):
        yield _measure_epoch(dataset_directory, recording_count, preset, epoch_count, 1)


def measure_large_inputs(work_directory: Path) -> Iterator[Row]:
    """Yield timing rows for a 47 h dataset and 10 h files, using 25 GB in `work_directory`."""
    dataset_directory = write_dataset(work_directory / "large", DEEPSHIP_RECORDING_COUNT)
    run_directory = work_directory / "large-run"
    for preset in ("paper", "fast"):
        yield _measure_prepare(dataset_directory, 47, preset, 1)
    seeds = itertools.count(DEEPSHIP_RECORDING_COUNT)

    def time_incremental_prepare() -> Timing:
        seed = next(seeds)
        path = dataset_directory / "abcd"[seed % 4] / f"{seed}.wav"
        write_noise(path, DEEPSHIP_RECORDING_S, seed=seed)
        return time_cli("prepare", "--data", dataset_directory)

    yield measure_case(
        "prepare, fast, one file added to 47 h",
        time_incremental_prepare,
        "full build",
        partial(_time_uncached_prepare, dataset_directory, "fast"),
        3,
    )
    time_train = partial(
        time_cli, "train", "--data", dataset_directory, "--out", run_directory, "--epochs", 1
    )
    yield measure_case("train.py, fast, 47 h, whole run of one epoch", time_train, "", None, 1)
    shutil.rmtree(dataset_directory)
    for sample_rate, hours in itertools.product((32_000, 192_000), (1, 10)):
        path = write_noise(work_directory / "long.wav", 3600 * hours, sample_rate)
        time_predict = partial(
            time_cli, "predict", run_directory, path, "--out", work_directory / "out.csv"
        )
        case = f"predict, {hours} h at {sample_rate // 1000} kHz"
        yield measure_case(case, time_predict, "", None, 1)
