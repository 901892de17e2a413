"""The smoke test that `.ci/run` repeats on the newest Python and libraries."""

from importlib.util import find_spec

import pytest

from tests.support import (
    DEFAULT_XLA_ENVIRONMENT,
    TINY_SETTINGS,
    format_flags,
    read_csv_rows,
    start_python,
    wait_for_exit,
)

MAIN_WITH_DEPRECATION_WARNINGS = """
import warnings
warnings.filterwarnings("default", category=DeprecationWarning, module="uatr_keras")
import uatr_keras.__main__
"""


@pytest.mark.slow
def test_main_commands_print_no_warning(dataset_directory, tmp_path):
    export_format = "onnx" if find_spec("jax2onnx") else "keras"
    run_directory = tmp_path / "run"
    commands = (
        [
            "train",
            "--data",
            dataset_directory,
            "--out",
            run_directory,
            *format_flags({**TINY_SETTINGS, "calibrate": True, "prototypes": 2}),
        ],
        ["evaluate", run_directory, "--out", tmp_path / "scores"],
        ["predict", run_directory, dataset_directory, "--out", tmp_path / "p.csv", "--report"],
        [
            "export",
            run_directory,
            "--format",
            export_format,
            "--out",
            tmp_path / f"model.{export_format}",
        ],
    )
    for arguments in commands:
        assert "Warning" not in wait_for_exit(
            start_python(
                "-c", MAIN_WITH_DEPRECATION_WARNINGS, *arguments, **DEFAULT_XLA_ENVIRONMENT
            )
        )
    assert all(row["label"] in row["path"] for row in read_csv_rows(tmp_path / "p.csv"))
    assert (tmp_path / f"model.{export_format}").is_file()
