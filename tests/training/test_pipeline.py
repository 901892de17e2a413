"""Epoch selection, calibration and callbacks, in complete training runs with a validation split."""

import keras
import numpy as np
import pytest
import soundfile
from scipy.special import log_softmax
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uatr_keras
from tests.support import (
    SAMPLE_RATE,
    TINY_SETTINGS,
    make_waveform,
    read_csv_rows,
    write_audio_file,
    write_labeled_dataset,
)
from uatr_keras import UatrError
from uatr_keras.training import pipeline

SETTINGS = {**TINY_SETTINGS, "split": "recording"}
OPPOSITE_CLASS = {"cargo": "tug", "tug": "cargo"}


def write_two_class_dataset(directory):
    """Write a dataset with enough vessels for a validation split."""
    return write_labeled_dataset(directory, 15, labels=["cargo", "tug"], duration_s=2)


def load_network_weights(model_path):
    return uatr_keras.load_model(model_path).get_layer("network_alone").get_weights()


def read_validation_rows(run):
    return [row for row in run.read_split_rows() if row["split"] == "validation"]


class RecordingCallback(keras.callbacks.Callback):
    """Records the events, the learning rate after each step, and the weights after each epoch."""

    def on_train_begin(self, logs=None):
        self.events = ["begin"]
        self.weights_by_epoch = []
        self.learning_rates = []

    def on_epoch_begin(self, epoch, logs=None):
        self.events.append(f"epoch {epoch}")

    def on_train_batch_end(self, batch, logs=None):
        self.events.append(batch)
        self.learning_rates.append(float(self.model.optimizer.learning_rate))

    def on_epoch_end(self, epoch, logs=None):
        self.latest_logs = dict(logs)
        assert self.model.predict(np.ones((1, SAMPLE_RATE)), verbose=0).shape == (1, 2)
        self.weights_by_epoch.append(self.model.get_weights())

    def on_train_end(self, logs=None):
        self.events.append("end")


class ClassSwappingCallback(RecordingCallback):
    """Swaps the head's outputs for the two classes after the sixth epoch."""

    def on_epoch_end(self, epoch, logs=None):
        super().on_epoch_end(epoch, logs)
        head = self.model.get_layer("network").get_layer("head")
        if epoch == 5:
            head.set_weights([10 * np.roll(weight, 16, axis=-1) for weight in head.get_weights()])


@pytest.fixture(scope="module")
def mislabeled_dataset(tmp_path_factory):
    """A dataset whose validation audio is of the opposite class, so validation loss increases."""
    directory = write_two_class_dataset(tmp_path_factory.mktemp("data"))
    linear_run = uatr_keras.train(directory, out=directory / ".linear", model="linear", **SETTINGS)
    for row in read_validation_rows(linear_run):
        waveform = make_waveform(row["path"], 2, OPPOSITE_CLASS[row["label"]])
        write_audio_file(directory / row["path"], waveform)
    return directory


@pytest.fixture(scope="module")
def run_and_callback(mislabeled_dataset, tmp_path_factory):
    callback = RecordingCallback()
    run = uatr_keras.train(
        mislabeled_dataset,
        out=tmp_path_factory.mktemp("recorded"),
        callbacks=[callback],
        tensorboard=True,
        plot_test=True,
        **SETTINGS,
    )
    return run, callback


@pytest.mark.parametrize(
    ("keep", "expected_epoch", "expected_accuracy"), [("best", 6, 1), ("last", 8, 0)]
)
def test_keep_setting_selects_saved_epoch(tmp_path, keep, expected_epoch, expected_accuracy):
    dataset_directory = write_two_class_dataset(tmp_path / "data")
    callback = ClassSwappingCallback()
    run = uatr_keras.train(
        dataset_directory, out=tmp_path / "run", keep=keep, callbacks=[callback], **SETTINGS
    )
    assert run.metrics["kept_epoch"] == expected_epoch
    assert run.metrics["accuracy"] == expected_accuracy
    np.testing.assert_equal(
        load_network_weights(run.folder), callback.weights_by_epoch[expected_epoch - 1]
    )


def test_saved_model_is_calibrated_on_validation_split(mislabeled_dataset, tmp_path):
    run = uatr_keras.train(mislabeled_dataset, out=tmp_path, keep="last", **SETTINGS)
    model = uatr_keras.load_model(run.folder)
    waveforms = []
    labels = []
    for row in read_validation_rows(run):
        start_sample = SAMPLE_RATE * int(float(row["start_s"]))
        samples, _ = soundfile.read(mislabeled_dataset / row["path"], SAMPLE_RATE, start_sample)
        waveforms.append(samples)
        labels.append(model.class_names.index(row["label"]))
    waveforms = np.array(waveforms)
    true_class_indices = (np.arange(len(labels)), labels)

    logits = model.get_layer("network")(model.get_layer("log_mel")(waveforms))
    uncalibrated_loss = -log_softmax(logits, axis=1)[true_class_indices].mean()
    calibrated_loss = -np.log(model.predict_on_batch(waveforms)[true_class_indices]).mean()
    assert uncalibrated_loss > 1
    assert calibrated_loss == pytest.approx(np.log(2), abs=0.05)
    assert max(float(row["tug"]) for row in read_csv_rows(run.folder / "predictions.csv")) < 0.55


def test_learning_rate_warms_up_then_decays_as_cosine(run_and_callback):
    _, callback = run_and_callback
    actual = np.array(callback.learning_rates[:-1])
    progress = (np.arange(1, len(actual) + 1) + 0.5) / (len(actual) + 1)
    decay = (1 + np.cos(np.pi * (progress - 0.1) / 0.9)) / 2
    expected = SETTINGS["learning_rate"] * np.where(progress < 0.1, progress / 0.1, decay)
    np.testing.assert_allclose(actual, expected, atol=1e-8)


def test_callbacks_receive_one_event_sequence_without_test_metrics(run_and_callback):
    run, callback = run_and_callback
    epoch_events = [event for epoch in range(8) for event in (f"epoch {epoch}", 0, 1, 2)]
    assert callback.events == ["begin", *epoch_events, "end"]
    assert set(callback.latest_logs) == {
        "loss",
        "accuracy",
        "val_loss",
        "val_accuracy",
        "val_balanced_accuracy",
    }
    assert callback.latest_logs["val_loss"] == run.metrics["history"][-1]["validation_loss"]


@pytest.mark.parametrize(
    ("tag", "history_key"),
    [("loss/train", "loss"), ("balanced_accuracy/test", "test_balanced_accuracy")],
)
def test_tensorboard_events_match_history(run_and_callback, tag, history_key):
    run, _ = run_and_callback
    events = EventAccumulator(str(run.folder / "tensorboard")).Reload().Scalars(tag)
    actual = [(event.step, event.value) for event in events]
    expected = [(metrics["epoch"], metrics[history_key]) for metrics in run.metrics["history"]]
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.slow
def test_builtin_callbacks_stop_save_log_and_set_learning_rate(mislabeled_dataset, tmp_path):
    recording_callback = RecordingCallback()
    callbacks = [
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 / (1 + epoch)),
        keras.callbacks.EarlyStopping("val_loss", patience=2, restore_best_weights=True),
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        recording_callback,
    ]
    arguments = {**SETTINGS, "out": tmp_path / "run", "callbacks": callbacks}
    with pytest.raises(UatrError, match='schedule="constant"'):
        uatr_keras.train(mislabeled_dataset, **arguments)
    run = uatr_keras.train(mislabeled_dataset, schedule="constant", keep="last", **arguments)
    kept_epoch = run.metrics["kept_epoch"]
    validation_losses = [metrics["validation_loss"] for metrics in run.metrics["history"]]
    epoch_count = len(validation_losses)
    assert kept_epoch == 1 + np.argmin(validation_losses) == epoch_count - 2
    assert len(read_csv_rows(tmp_path / "log.csv")) == epoch_count < 8
    np.testing.assert_allclose(
        recording_callback.learning_rates[::3], 0.01 / np.arange(1, epoch_count + 1), rtol=1e-6
    )
    np.testing.assert_equal(
        load_network_weights(run.folder), load_network_weights(tmp_path / f"{kept_epoch}.keras")
    )


def test_train_saves_model_even_if_scoring_fails(dataset_directory, tmp_path, monkeypatch):
    def raise_memory_error(*arguments):
        raise MemoryError

    monkeypatch.setattr(pipeline, "compute_logits", raise_memory_error)
    with pytest.raises(MemoryError):
        uatr_keras.train(dataset_directory, out=tmp_path, **TINY_SETTINGS)
    model = uatr_keras.load_model(tmp_path)
    (recording,) = uatr_keras.predict(model, dataset_directory / "tug/0.wav")
    assert set(recording.labels) == {"tug"}
