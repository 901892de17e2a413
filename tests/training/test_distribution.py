import socket

import jax
import numpy as np
import pytest

from tests.support import read_csv_rows, wait_for_exit
from tests.training.helpers import read_history, start_training_process
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.runtime import hardware
from uatr_keras.settings import RuntimeSettings
from uatr_keras.training.distribution import Devices


def read_tug_probabilities(run_directory):
    return [float(row["tug"]) for row in read_csv_rows(run_directory / "predictions.csv")]


@pytest.mark.parametrize(
    ("compute_capability", "requested_precision", "expected_precision", "expects_warning"),
    [
        (9.0, "auto", "bfloat16", False),
        (8.0, "float32", "float32", False),
        (7.5, "auto", "float32", False),
        (7.0, "bfloat16", "float32", True),
        (None, "auto", "float32", False),
        (None, "bfloat16", "bfloat16", False),
    ],
)
def test_precision_depends_on_compute_capability(
    monkeypatch,
    caplog,
    compute_capability,
    requested_precision,
    expected_precision,
    expects_warning,
):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(hardware, "get_compute_capability", lambda: compute_capability)
    assert Devices(RuntimeSettings(precision=requested_precision)).precision == expected_precision
    assert ("has no bfloat16, so training uses float32" in caplog.text) == expects_warning


@pytest.mark.slow
def test_four_devices_and_two_hosts_match_one_device(dataset_directory, tmp_path):
    # The batch size is divisible by neither the device count nor the host count.
    flags = ["--batch-size=7", "--epochs=2"]
    single_host_processes = [
        start_training_process(
            dataset_directory, tmp_path / run_name, *flags, JAX_NUM_CPU_DEVICES=device_count
        )
        for run_name, device_count in (("one_device", "1"), ("four_devices", "4"))
    ]
    for process in single_host_processes:
        wait_for_exit(process)
    with socket.create_server(("127.0.0.1", 0)) as server:
        unused_port = server.getsockname()[1]
    flags += [f"--coordinator=127.0.0.1:{unused_port}", "--num-hosts=2"]
    host_processes = [
        start_training_process(
            dataset_directory, tmp_path / "two_hosts", *flags, f"--host-index={host_index}"
        )
        for host_index in range(2)
    ]
    for process in host_processes:
        wait_for_exit(process)

    assert "4 x" in Run(tmp_path / "four_devices").metadata["path"]
    expected_losses = read_history(tmp_path / "one_device")
    expected_probabilities = read_tug_probabilities(tmp_path / "one_device")
    for run_directory in (tmp_path / "four_devices", tmp_path / "two_hosts"):
        np.testing.assert_allclose(read_history(run_directory), expected_losses, rtol=1e-4)
        np.testing.assert_allclose(
            read_tug_probabilities(run_directory), expected_probabilities, atol=1e-4
        )
