"""Helpers for tests that compare the results of several training runs."""

import numpy as np

import uatr_keras
from tests.support import TINY_SETTINGS, format_flags, start_python
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.training import progress_callback, training_loop


def read_history(run_directory, metric_name="loss"):
    """Return the value of `metric_name` after each epoch of the run in `run_directory`."""
    return [metrics[metric_name] for metrics in Run(run_directory).metrics["history"]]


def assert_equal_weights(actual_directory, expected_directory):
    """Assert that the models of two runs have identical weights."""
    np.testing.assert_equal(
        uatr_keras.load_model(actual_directory).get_weights(),
        uatr_keras.load_model(expected_directory).get_weights(),
    )


def start_training_process(dataset_directory, run_directory, *flags, **environment):
    """Start `train.py` with the tiny settings and `flags`, and return the process."""
    return start_python(
        "train.py",
        f"--data={dataset_directory}",
        f"--out={run_directory}",
        *format_flags(TINY_SETTINGS),
        *flags,
        **environment,
    )


def force_checkpoint_after_each_dispatch(monkeypatch):
    """Make training pause and write a checkpoint after every dispatch."""
    monkeypatch.setattr(progress_callback, "_PAUSE_INTERVAL_S", 0)
    monkeypatch.setattr(training_loop, "_MAX_CHECKPOINT_TIME_FRACTION", np.inf)
