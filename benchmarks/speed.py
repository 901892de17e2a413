"""Time the package against PyTorch and librosa, and print the tables of docs/performance.md."""

import os
import tempfile
from pathlib import Path
from typing import Literal

import tyro

from benchmarks import commands, networks
from benchmarks.timing import print_table

TableName = Literal["networks", "commands", "large"]


def main(parts: tuple[TableName, ...] = ("networks", "commands", "large"), rounds: int = 3) -> None:
    """Time the package against PyTorch and librosa. Run it on an otherwise idle machine.

    Args:
        parts: The tables to print. "large" requires 25 GB of temporary disk space.
        rounds: Number of interleaved rounds of each comparison.
    """
    with tempfile.TemporaryDirectory() as directory_name:
        work_directory = Path(directory_name)
        os.environ["UATR_CACHE"] = str(work_directory / "cache")
        rows_by_table = {
            "networks": networks.measure_cpu_cases(
                networks.CASES, rounds, networks.list_torch_variants()
            ),
            "commands": commands.measure_common_commands(work_directory, rounds),
            "large": commands.measure_large_inputs(work_directory),
        }
        for table_name in parts:
            print_table(rows_by_table[table_name])


if __name__ == "__main__":
    tyro.cli(main)
