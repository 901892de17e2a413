"""Interleaved timing. Each implementation runs in its own process, so peak memory is separate."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from uatr_keras.reports.table_formatting import ReportTable


@dataclass(frozen=True)
class Timing:
    """One measurement of wall time and peak resident memory."""

    seconds: float
    peak_mb: float = 0.0


TimingsByName = dict[str, list[Timing]]


def time_interleaved(
    implementations: Mapping[str, Callable[[], Timing]], round_count: int
) -> TimingsByName:
    """Time each of `implementations` once per round, rotating their order in each round."""
    names = list(implementations)
    timings: TimingsByName = {name: [] for name in names}
    for round_index in range(round_count):
        for name in np.roll(names, round_index):
            timings[name].append(implementations[name]())
    return timings


def compute_median_s(timings: list[Timing]) -> float:
    """Return the median wall time of `timings`, in seconds."""
    return float(np.median([timing.seconds for timing in timings]))


def format_ratio(numerators: list[Timing], denominators: list[Timing]) -> str:
    """Format the median and the range of the per-round ratios of wall time."""
    ratios = [
        numerator.seconds / denominator.seconds
        for numerator, denominator in zip(numerators, denominators, strict=True)
    ]
    return f"{np.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def print_table(rows: Iterable[dict[str, object]]) -> None:
    """Print each of `rows` to stderr when available, and then the Markdown table to stdout."""
    finished_rows = []
    for row in rows:
        print(*row.values(), sep="; ", file=sys.stderr, flush=True)
        finished_rows.append(row)
    print(ReportTable.from_rows(finished_rows).to_markdown(), flush=True)


def start_python(*arguments: object, **environment: str) -> subprocess.Popen[str]:
    """Start Python with `arguments` and extra `environment`, with piped stdin and stdout."""
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, **environment},
    )


def wait_for_exit(process: subprocess.Popen[str], expected_status: int = 0) -> float:
    """Wait for `process`, and return its peak memory in MB (never below the parent's)."""
    process.stdin.close()
    process.stdout.read()
    _, wait_status, usage = os.wait4(process.pid, 0)
    if (status := os.waitstatus_to_exitcode(wait_status)) != expected_status:
        command = " ".join(process.args)
        raise SystemExit(f"Expected exit status {expected_status}, got {status}: {command}")
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def time_process(*arguments: object, **environment: str) -> Timing:
    """Time a Python process with `arguments`, from its start to its exit."""
    start_time = time.perf_counter()
    peak_mb = wait_for_exit(start_python(*arguments, **environment))
    return Timing(time.perf_counter() - start_time, peak_mb)


class Worker:
    """A warmed-up `benchmarks.implementations` subprocess. See that module for the arguments.

    Attributes:
        compile_s: The duration of the first batch minus the duration of the second batch.
    """

    def __init__(self, implementation: str, preset: str, task: str, batch_size: int) -> None:
        self._process = start_python(
            "-m", "benchmarks.implementations", implementation, preset, task, batch_size
        )
        self.compile_s = self._read_result()

    def _read_result(self) -> float:
        line = self._process.stdout.readline()
        if not line:
            raise SystemExit(f"The worker exited without a result: {' '.join(self._process.args)}")
        return json.loads(line)

    def __call__(self) -> Timing:
        """Time about one second of batches, and return the seconds per clip."""
        print(file=self._process.stdin, flush=True)
        return Timing(self._read_result())

    def close(self) -> float:
        """Stop the process, and return its peak memory in MB."""
        return wait_for_exit(self._process)
