"""The stages of one run, in order: fit, score and calibrate. The test split is only scored."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
from scipy.special import softmax

from uatr_keras.layers import ShipClassifier
from uatr_keras.models.registry import build_linear_ensemble
from uatr_keras.training.calibration import calibrate_model, estimate_fold_segment_count
from uatr_keras.training.callbacks import UserCallbacks
from uatr_keras.training.fine_tuning import compare_with_parent
from uatr_keras.training.fit import (
    FittedModel,
    compute_logits,
    fit_baseline,
    fit_network,
    make_sampler,
    wrap_baseline_model,
)
from uatr_keras.training.history import History
from uatr_keras.training.metadata import build_metadata_fields
from uatr_keras.training.task import TrainingTask
from uatr_keras.training.trainer import Trainer
from uatr_keras.training.training_loop import LoopOptions, TrainedNetwork, train_network
from uatr_keras.training.variables import assign_variables, get_variable_values

_TIMED_STEP_COUNT = 3
# A training step costs about as much as three forward passes.
_FORWARD_PASSES_PER_STEP = 3


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """A calibrated model and its predictions for the test split.

    Attributes:
        model: The model to save.
        trained_network: The weights, history and selected epoch of its network.
        test_probabilities: Calibrated probabilities, `(test segments, classes)`.
        test_labels_by_component: The class indices predicted by `linear`, and by `network` if the
            model is an ensemble.
        parent_comparison: The accuracies before and after fine-tuning, if the training data of an
            `init` model was replayed.
    """

    model: ShipClassifier
    trained_network: TrainedNetwork
    test_probabilities: np.ndarray
    test_labels_by_component: Mapping[str, np.ndarray]
    parent_comparison: tuple[dict[str, Any], ...]


def train_classifier(
    task: TrainingTask,
    trainer: Trainer,
    checkpoint_path: Path,
    *,
    callbacks: Sequence[Any] = (),
    on_history: Callable[[History], None] | None = None,
    on_fitted: Callable[[ShipClassifier], None] | None = None,
) -> TrainingResult:
    """Fit a model to the training split, score the test split, and calibrate the model.

    Args:
        task: The run's inputs.
        trainer: The programs compiled for the task's architecture, settings and class count.
        checkpoint_path: The checkpoint to resume from, if it exists, and to write.
        callbacks: Keras callbacks for the main training. Calibration folds do not use them.
        on_history: Called with the history at the start and after each epoch.
        on_fitted: Called with the uncalibrated model, before scoring or calibration can fail.

    Returns:
        The calibrated model and its test predictions.

    Raises:
        UatrError: The loss became non-finite, or a checkpoint could not be written.
        KeyboardInterrupt: Ctrl-C was pressed. The run can resume from the checkpoint.
    """
    metadata_fields = build_metadata_fields(task)
    linear_model = fit_baseline(task, task.train_indices)
    if task.is_baseline:
        trained_network = wrap_baseline_model(task, linear_model)
        if on_history:
            on_history(trained_network.history)
    else:
        options = LoopOptions(
            progress_title="Training",
            scored_indices=_select_scored_indices(task),
            checkpoint_path=checkpoint_path,
            user_callbacks=_wrap_callbacks(task, callbacks, metadata_fields),
            on_history=on_history,
        )
        trained_network = fit_network(task, trainer, task.train_indices, options)
    fitted_model = FittedModel(trained_network.weights, linear_model)
    network = _assemble_network(task, fitted_model)
    if on_fitted:
        on_fitted(ShipClassifier(network, **metadata_fields, with_linear=task.is_ensemble))
    test_logits = compute_logits(task, trainer.scorer, fitted_model, task.test_indices)
    parent_comparison = compare_with_parent(task, trainer.scorer, fitted_model)
    calibration = calibrate_model(task, trainer, fitted_model, len(trained_network.history))
    return TrainingResult(
        model=ShipClassifier(
            network,
            **metadata_fields,
            with_linear=task.is_ensemble,
            temperature=calibration.temperature,
            calibration=calibration.source,
        ),
        trained_network=trained_network,
        test_probabilities=softmax(test_logits.combined / calibration.temperature, axis=1),
        test_labels_by_component={
            name: logits.argmax(axis=1) for name, logits in test_logits.by_component.items()
        },
        parent_comparison=parent_comparison,
    )


def estimate_training_duration_s(task: TrainingTask, trainer: Trainer) -> float:
    """Estimate how long `train_classifier` takes for `task`, by timing a few steps of `trainer`."""
    if task.is_baseline:
        return 0.0
    sampler = make_sampler(task, np.resize(task.train_indices, _TIMED_STEP_COUNT * task.batch_size))
    weights = get_variable_values(task.network_factory.build(task.class_names).variables)
    train_network(trainer, weights, sampler, 1, LoopOptions())  # This call includes compilation.
    start_time_s = time.monotonic()
    train_network(trainer, weights, sampler, 1, LoopOptions())
    segment_duration_s = (time.monotonic() - start_time_s) / len(sampler.segment_indices)
    trained_count = len(task.train_indices) + estimate_fold_segment_count(task)
    scored_count = sum(map(len, _select_scored_indices(task).values()))
    epoch_duration_s = segment_duration_s * (
        trained_count + scored_count / _FORWARD_PASSES_PER_STEP
    )
    return task.epoch_count * epoch_duration_s


def _select_scored_indices(task: TrainingTask) -> dict[str, np.ndarray]:
    """Return the segment indices of each non-empty split that is scored after every epoch."""
    indices_by_split = {"validation": task.validation_indices}
    if task.settings.recipe.plot_test:
        indices_by_split["test"] = task.test_indices
    return {
        split_name: segment_indices
        for split_name, segment_indices in indices_by_split.items()
        if len(segment_indices)
    }


def _wrap_callbacks(
    task: TrainingTask, callbacks: Sequence[Any], metadata_fields: dict[str, Any]
) -> UserCallbacks | None:
    """Attach `callbacks` to a separate copy of the network. Return None if there are none."""
    if not callbacks:
        return None
    model = ShipClassifier(task.network_factory.build(task.class_names), **metadata_fields)
    model.is_in_managed_training = True
    return UserCallbacks(callbacks, model)


def _assemble_network(task: TrainingTask, model: FittedModel) -> keras.Model:
    """Build the Keras network, from spectrograms to logits, that computes `model`."""
    network = task.network_factory.build(task.class_names)
    assign_variables(network.variables, model.network_weights)
    return build_linear_ensemble(network, model.linear_model) if task.is_ensemble else network
