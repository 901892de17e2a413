import keras
import numpy as np
import pytest

import uatr_keras
from tests.support import TINY_SETTINGS
from tests.training.helpers import force_checkpoint_after_each_dispatch, read_history
from uatr_keras.layers.base import flatten_layers
from uatr_keras.training import feature_store
from uatr_keras.training.checkpoints import Progress
from uatr_keras.training.distribution import Devices

pytestmark = pytest.mark.slow


@pytest.fixture
def mock_accelerator(monkeypatch):
    """Select the accelerator code path on the CPU, with dispatches of 3 and 1 steps per epoch."""
    original_init = Devices.__init__

    def initialize_as_accelerator(devices, runtime_settings):
        original_init(devices, runtime_settings)
        devices.is_accelerator = True
        devices.steps_per_dispatch = 3

    monkeypatch.setattr(Devices, "__init__", initialize_as_accelerator)
    monkeypatch.setattr(Devices, "get_free_memory_bytes", lambda devices: 2**30)


def test_compiled_loop_matches_losses_of_keras_fit(dataset_directory, run, tmp_path):
    # On a CPU, a callback selects Keras's `fit`, and receives every step.
    steps = []
    callback = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: steps.append(step)
    )
    uatr_keras.train(dataset_directory, out=tmp_path, callbacks=[callback], **TINY_SETTINGS)
    assert steps == [0, 1, 2, 3] * 8
    np.testing.assert_allclose(read_history(tmp_path), read_history(run.folder), rtol=1e-4)


def test_paused_loop_resumes_with_streamed_features_to_same_history(
    dataset_directory, run, tmp_path, monkeypatch, mock_accelerator
):
    original_save = Progress.save

    def save_and_interrupt(progress, path):
        original_save(progress, path)
        if progress.step == 7:  # After the first stack of the second epoch.
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "save", save_and_interrupt)
        force_checkpoint_after_each_dispatch(patch)
        with pytest.raises(KeyboardInterrupt):
            uatr_keras.train(dataset_directory, out=tmp_path, **TINY_SETTINGS)
    monkeypatch.setattr(Devices, "get_free_memory_bytes", lambda devices: 0)
    monkeypatch.setattr(feature_store, "_MAX_HOST_MEMORY_BYTES", 0)
    uatr_keras.train(out=tmp_path, resume=True)
    np.testing.assert_allclose(read_history(tmp_path), read_history(run.folder), rtol=1e-4)
    np.testing.assert_allclose(
        read_history(tmp_path, "accuracy"), read_history(run.folder, "accuracy"), rtol=1e-5
    )


def test_callbacks_read_and_assign_variables_between_dispatches(
    dataset_directory, tmp_path, mock_accelerator
):
    events = []

    class FreezeAfterTwoDispatches(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            events.append((batch, logs["loss"], np.concatenate(self.model.get_weights(), None)))
            if len(events) == 2:
                self.model.optimizer.learning_rate = 0.0
            self.model.stop_training = len(events) == 3

    uatr_keras.train(
        dataset_directory,
        out=tmp_path,
        callbacks=[FreezeAfterTwoDispatches()],
        schedule="constant",
        **TINY_SETTINGS,
    )
    steps, losses, weights = zip(*events, strict=True)
    assert steps == (2, 3, 2)
    assert all(0 < loss < 10 for loss in losses)
    assert (weights[0] != weights[1]).any()
    np.testing.assert_array_equal(weights[1], weights[2])


def test_bfloat16_training_approximates_float32_and_saves_float32(
    dataset_directory, run, tmp_path, mock_accelerator
):
    uatr_keras.train(
        dataset_directory, out=tmp_path, precision="bfloat16", plot_test=True, **TINY_SETTINGS
    )
    np.testing.assert_allclose(read_history(tmp_path), read_history(run.folder), atol=0.01)
    assert read_history(tmp_path) != read_history(run.folder)
    saved_layers = flatten_layers(uatr_keras.load_model(tmp_path))
    assert {layer.compute_dtype for layer in saved_layers} == {"float32"}
