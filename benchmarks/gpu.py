"""Correctness checks and timings on a GPU: `python -m benchmarks.gpu`."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Literal

import tyro

from benchmarks import gpu_checks
from benchmarks.commands import Row, measure_gpu_commands
from benchmarks.timing import print_table
from uatr_keras.runtime.hardware import get_core_count

TableName = Literal["checks", "networks", "commands"]
_GPU_PROBE_SCRIPT = "import jax; raise SystemExit(jax.default_backend() != 'gpu')"


def _run_check(case_name: str, check_name: str) -> tuple[Row, bool]:
    """Run one check in a subprocess, and return its table cells and its pass status."""
    command = [sys.executable, "-m", "benchmarks.gpu_checks", case_name, check_name]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        print(f"{case_name}, {check_name}:\n{process.stderr}", file=sys.stderr)
        return {}, False
    return json.loads(process.stdout.splitlines()[-1])


def run_checks(case_names: Sequence[str], process_count: int) -> Iterator[Row]:
    """Yield a table row with the numerics and commands results for each of `case_names`."""
    with ThreadPoolExecutor(process_count) as pool:
        command_results = pool.map(partial(_run_check, check_name="commands"), case_names)
        numerics_results = pool.map(partial(_run_check, check_name="numerics"), case_names)
        for name in case_names:
            numerics_cells, numerics_passed = next(numerics_results)
            command_cells, commands_passed = next(command_results)
            result = "ok" if numerics_passed and commands_passed else "FAILED"
            yield {"Model": name, **numerics_cells, **command_cells, "Result": result}


def main(
    parts: tuple[TableName, ...] = ("checks", "networks", "commands"),
    processes: int = 4,
    on_cpu: bool = False,
) -> None:
    """Check every model on the GPU, compare its speed with PyTorch, and time the commands.

    Args:
        parts: The tables to measure. Only "networks" requires PyTorch.
        processes: Number of models to check concurrently. Each check uses a few GB of GPU memory.
        on_cpu: Run a reduced version of the same steps on the CPU.
    """
    with tempfile.TemporaryDirectory() as work_directory:
        os.environ["UATR_CACHE"] = f"{work_directory}/cache"
        # With preallocation, the first JAX process would take most of the GPU's memory.
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        if not on_cpu and subprocess.call([sys.executable, "-c", _GPU_PROBE_SCRIPT]):
            raise SystemExit("JAX finds no GPU. Add --on-cpu to run these steps on the CPU.")
        if "checks" in parts:
            case_names = ["linear", "odd-sizes"] if on_cpu else list(gpu_checks.CASES)
            rows = list(run_checks(case_names, min(processes, get_core_count())))
            print_table(rows)
            if failed_models := [row["Model"] for row in rows if row["Result"] != "ok"]:
                raise SystemExit(f"The checks failed for {failed_models}, so nothing was timed.")
        if "networks" in parts:
            from benchmarks.networks import measure_gpu_cases

            print_table(measure_gpu_cases(on_cpu))
        if "commands" in parts:
            print_table(measure_gpu_commands(Path(work_directory), on_cpu))


if __name__ == "__main__":
    tyro.cli(main)
