import errno
import importlib.util
import signal

import numpy as np
import pytest

import uatr_keras
from tests.support import TINY_SETTINGS, start_python, wait_for_exit, wait_until
from tests.training.helpers import (
    assert_equal_weights,
    force_checkpoint_after_each_dispatch,
    read_history,
    start_training_process,
)
from uatr_keras import UatrError
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.training import distribution, feature_store
from uatr_keras.training.checkpoints import Progress

KEYBOARD_INTERRUPT_STATUS = 130


def test_training_resumes_exactly_from_mid_epoch_checkpoint_after_disk_full_error(
    dataset_directory, run, tmp_path, monkeypatch
):
    original_savez = np.savez
    saved_paths = []

    def save_until_disk_is_full(path, *arrays, **named_arrays):
        original_savez(path, *arrays, **named_arrays)
        saved_paths.append(path)
        if len(saved_paths) == 7:
            path.write_bytes(b"truncated")
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", save_until_disk_is_full)
        patch.setattr(distribution, "_CPU_STEPS_PER_DISPATCH", 1)
        force_checkpoint_after_each_dispatch(patch)
        with pytest.raises(UatrError, match="No space left"):
            uatr_keras.train(dataset_directory, out=tmp_path, **TINY_SETTINGS)
    assert Progress.load(Run(tmp_path).checkpoint_path).step == 6
    with pytest.raises(UatrError, match="started with --epochs 8"):
        uatr_keras.train(out=tmp_path, resume=True, epochs=9)
    # Streaming the features on resume must not change the weights.
    monkeypatch.setattr(feature_store, "_MAX_HOST_MEMORY_BYTES", 0)
    uatr_keras.train(out=tmp_path, resume=True)
    assert_equal_weights(tmp_path, run.folder)
    np.testing.assert_allclose(read_history(tmp_path), read_history(run.folder), rtol=1e-5)


def test_non_finite_loss_stops_run(dataset_directory, tmp_path):
    settings = {**TINY_SETTINGS, "learning_rate": 1e30}
    with pytest.raises(UatrError, match="became NaN or infinite"):
        uatr_keras.train(dataset_directory, out=tmp_path, **settings)
    assert not (tmp_path / "model.keras").exists()


@pytest.mark.slow
def test_killed_and_interrupted_run_resumes_to_identical_weights(dataset_directory, tmp_path):
    epoch_count = 150  # With this epoch count, both signals arrive before training ends.
    run = Run(tmp_path / "interrupted")
    process = start_training_process(dataset_directory, run.folder, f"--epochs={epoch_count}")
    wait_until(run.checkpoint_path.exists, process)
    process.kill()
    wait_for_exit(process, -signal.SIGKILL)

    process = start_python("train.py", "--resume", "--out", run.folder)
    next(line for line in process.stdout if line.startswith("Epoch"))
    process.send_signal(signal.SIGINT)
    assert "uatr train --resume --out" in wait_for_exit(process, KEYBOARD_INTERRUPT_STATUS)

    uatr_keras.train(out=run.folder, resume=True)
    settings = {**TINY_SETTINGS, "epochs": epoch_count}
    reference_run = uatr_keras.train(dataset_directory, out=tmp_path / "reference", **settings)
    assert_equal_weights(run.folder, reference_run.folder)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "tensorflow"])
def test_non_jax_backend_trains_accurate_model(dataset_directory, tmp_path, backend):
    if importlib.util.find_spec(backend) is None:
        pytest.skip(f"{backend} is not installed")
    process = start_training_process(dataset_directory, tmp_path, f"--backend={backend}")
    assert f"{backend} with Keras's own fit" in wait_for_exit(process)
    assert Run(tmp_path).metrics["accuracy"] == uatr_keras.evaluate(tmp_path)["accuracy"] > 0.9
