import importlib.util

import pytest

from tests.support import (
    DEFAULT_XLA_ENVIRONMENT,
    REPOSITORY_ROOT,
    TINY_SETTINGS,
    format_flags,
    run_python,
    start_python,
    wait_for_exit,
    write_labeled_dataset,
)
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.cli import main
from uatr_keras.cli.commands import COMMANDS

HELP_SCRIPT = """
import contextlib, sys
from uatr_keras.cli import main
from uatr_keras.cli.commands import COMMANDS
for command_name in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command_name, "--help"])
assert not {"keras", "jax", "tensorflow_datasets"} & set(sys.modules)
"""
LIBRARY_USAGE_SCRIPT = """
import sys, jax
initial_config = dict(jax.config.values)
import uatr_keras, uatr_keras.layers
assert initial_config.items() <= jax.config.values.items()
uatr_keras.export, uatr_keras.explain
uatr_keras.predict(sys.argv[1], sys.argv[2], report=sys.argv[3])
import uatr_keras.exports.builtin_layers
assert "tensorflow_datasets" not in sys.modules
print("passed")
"""


def test_help_does_not_import_keras():
    output = run_python("-c", HELP_SCRIPT)
    assert all(f"usage: uatr {command_name}" in output for command_name in COMMANDS)


@pytest.mark.slow
def test_library_use_preserves_jax_config_and_does_not_import_tfds(
    run, dataset_directory, tmp_path
):
    arguments = [run.folder, dataset_directory / "tug", tmp_path / "report.html"]
    assert "passed" in run_python("-c", LIBRARY_USAGE_SCRIPT, *arguments)


@pytest.mark.parametrize(
    ("failure_mode", "message"),
    [
        ("missing data", "does not exist"),
        ("unreadable file", "tug/0.wav cannot be read as audio"),
        ("single class", "only one class"),
        ("invalid setting", "--num-heads (5) must divide"),
    ],
)
def test_cli_prints_one_error_and_writes_no_output_for_invalid_input(
    tmp_path, capsys, failure_mode, message
):
    data_directory = tmp_path / "data"
    settings = {**TINY_SETTINGS, "data": data_directory, "out": tmp_path / "run"}
    if failure_mode != "missing data":
        labels = ["tug"] if failure_mode == "single class" else ["tug", "cargo"]
        write_labeled_dataset(data_directory, 2, labels=labels)
    if failure_mode == "unreadable file":
        (data_directory / "tug/0.wav").write_text("not audio")
    if failure_mode == "invalid setting":
        settings["num_heads"] = 5
    assert main(["train", *format_flags(settings)]) == 1
    (error_line,) = capsys.readouterr().err.splitlines()
    assert message in error_line
    assert not (tmp_path / "run").exists()


def test_prepare_reports_bad_file_and_processes_remaining_files(tmp_path, capsys):
    (write_labeled_dataset(tmp_path) / "tug/0.wav").write_bytes(b"")
    assert main(["prepare", "--data", str(tmp_path)]) == 1
    output = capsys.readouterr()
    assert "tug/0.wav" in output.err
    assert ["tug", "train", "2", "2", "0.003", "2"] in map(str.split, output.out.splitlines())


@pytest.mark.slow
def test_root_scripts_train_and_evaluate_on_simulated_data(tmp_path):
    training_output = run_python(
        "train.py", "--backend", "jax", "--epochs", 2, "--out", tmp_path, **DEFAULT_XLA_ENVIRONMENT
    )
    assert "tiled exact attention" in training_output
    assert "simulated audio" in training_output
    evaluation_output = run_python("evaluate.py", tmp_path, **DEFAULT_XLA_ENVIRONMENT)
    assert training_output.splitlines()[-5] in evaluation_output
    assert Run(tmp_path).metrics["simulated"]
    assert "Traceback" not in wait_for_exit(start_python("evaluate.py", tmp_path / "missing"), 1)


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("hatchling"), reason="requires hatchling")
@pytest.mark.parametrize("install_method", ["wheel", "git"])
def test_installed_package_trains_outside_repository(dataset_directory, tmp_path, install_method):
    offline_flags = ["--no-deps", "--no-build-isolation", "--no-index"]
    if install_method == "wheel":
        run_python("-m", "pip", "wheel", *offline_flags, "-w", tmp_path, REPOSITORY_ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        requirement = f"git+{REPOSITORY_ROOT.as_uri()}"
    install_directory = tmp_path / "site"
    run_python("-m", "pip", "install", *offline_flags, "--target", install_directory, requirement)
    assert not (install_directory / "datasets").exists()
    arguments = ["train", "--data", dataset_directory, *format_flags(TINY_SETTINGS)]
    run_python(
        install_directory / "bin/uatr", *arguments, cwd=tmp_path, PYTHONPATH=str(install_directory)
    )
    assert Run(tmp_path / "runs/1").metrics["accuracy"] > 0.9
