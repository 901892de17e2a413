"""Synthetic audio, small model settings and subprocess helpers for the tests."""

import csv
import os
import subprocess
import sys
import time
import zlib
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest
import soundfile

from uatr_keras.utils.formatting import format_flag

REPOSITORY_ROOT = Path(__file__).parent.parent
REAL_DATA_DIRECTORY = Path(
    os.environ.get("UATR_TEST_DATA", REPOSITORY_ROOT.parent / "shared" / "data")
)
requires_real_data = pytest.mark.skipif(
    not REAL_DATA_DIRECTORY.is_dir(), reason="UATR_TEST_DATA has no real recordings."
)

_XLA_FLAGS = ""
if metadata.version("jax").startswith("0.10."):
    _XLA_FLAGS = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
# Without XLA optimizations, compilation takes a third of the time, and small models stay fast.
# `run_cli` uses `DEFAULT_XLA_ENVIRONMENT` instead.
UNOPTIMIZED_XLA_ENVIRONMENT = {
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    "XLA_FLAGS": _XLA_FLAGS,
}
DEFAULT_XLA_ENVIRONMENT = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0", "XLA_FLAGS": ""}

SAMPLE_RATE = 4000
CLASS_TONES_HZ = {"cargo": 150, "ferry": 500, "tug": 1200}
TINY_FRONT_END = {
    "sample_rate": SAMPLE_RATE,
    "segment_s": 1,
    "frame_ms": 32,
    "frame_hop_ms": 31,
    "num_bands": 32,
}
TINY_SETTINGS = {
    **TINY_FRONT_END,
    "hidden_dim": 12,
    "num_layers": 1,
    "token_dim": 8,
    "epochs": 8,
    "learning_rate": 5e-3,
    "band_mask": 2,
    "frame_mask": 2,
    "calibrate": False,
}


def make_waveform(seed, duration_s, label=None, sample_rate=SAMPLE_RATE):
    """Return seeded white noise plus the tone of the class `label`, as float32 samples."""
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    times_s = np.arange(round(duration_s * sample_rate)) / sample_rate
    frequency_hz = CLASS_TONES_HZ.get(label, 0) * rng.uniform(0.97, 1.03)
    samples = 0.2 * np.sin(2 * np.pi * frequency_hz * times_s) + 0.02 * rng.standard_normal(
        len(times_s)
    )
    return samples.astype(np.float32)


def make_colored_noise(seed, duration_s, slope=1.0):
    """Return unit-variance noise whose power is proportional to frequency ** -`slope`."""
    sample_count = round(duration_s * SAMPLE_RATE)
    spectrum = np.fft.rfft(np.random.default_rng(seed).standard_normal(sample_count))
    samples = np.fft.irfft(
        spectrum / (20 + np.fft.rfftfreq(sample_count, 1 / SAMPLE_RATE)) ** (slope / 2),
        sample_count,
    )
    return samples / samples.std()


def make_tonal_waveform(seed, duration_s):
    """Return the unit-variance sum of 12 stationary tones, simulating vessel noise."""
    times_s = np.arange(10 * SAMPLE_RATE) / SAMPLE_RATE
    frequencies_hz = np.random.default_rng(seed).choice(np.arange(33, 480, 22), 12, replace=False)
    return (
        np.resize(
            sum(np.sin(2 * np.pi * frequency_hz * times_s) for frequency_hz in frequencies_hz),
            round(duration_s * SAMPLE_RATE),
        )
        / 6**0.5
    )


def write_audio_file(path, samples, sample_rate=SAMPLE_RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, sample_rate, **options)
    return path


def write_recording(root, name, duration_s=3.0, label=None, sample_rate=SAMPLE_RATE):
    return write_audio_file(
        root / name, make_waveform(name, duration_s, label, sample_rate), sample_rate
    )


def write_labeled_dataset(
    root, vessel_count=4, prefix="", labels=tuple(CLASS_TONES_HZ), duration_s=6
):
    """Write one recording for each of `vessel_count` vessels per class, and a manifest."""
    lines = ["path,label,vessel"]
    for label in labels:
        for vessel_index in range(vessel_count):
            name = f"{label}/{prefix}{vessel_index}.wav"
            write_recording(root, name, duration_s, label)
            lines.append(f"{name},{label},{prefix}{label} {vessel_index}")
    (root / "manifest.csv").write_text("\n".join(lines) + "\n")
    return root


def read_csv_rows(path, **options):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, **options))


def format_flags(settings):
    return [
        format_flag(name if value else f"no_{name}")
        if isinstance(value, bool)
        else f"{format_flag(name)}={value}"
        for name, value in settings.items()
    ]


def start_python(*arguments, cwd=REPOSITORY_ROOT, **environment):
    """Start a Python subprocess, with stderr merged into its stdout pipe."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def wait_for_exit(process, expected_status=0):
    output = process.communicate(timeout=600)[0]
    assert process.returncode == expected_status, output
    return output


def run_python(*arguments, **options):
    return wait_for_exit(start_python(*arguments, **options))


def run_cli(*arguments, **options):
    return run_python("-P", "-m", "uatr_keras", *arguments, **DEFAULT_XLA_ENVIRONMENT, **options)


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.005)
