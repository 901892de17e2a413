"""Temperature scaling, fitted on vessels that the weights were not trained on."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from uatr_keras.artifacts.model_metadata import CalibrationSource
from uatr_keras.datasets.splitting.holdout import assign_folds, restore_fully_held_out_classes
from uatr_keras.layers import MeanOfModels
from uatr_keras.training.fit import FittedModel, compute_logits, fit_baseline, fit_network
from uatr_keras.training.task import TrainingTask
from uatr_keras.training.trainer import Trainer
from uatr_keras.training.training_loop import LoopOptions
from uatr_keras.training.variables import get_variable_values

_FOLD_COUNT = 2
_MAX_SEGMENTS_PER_FOLD = 1000
_MAX_TEMPERATURE = 100


@dataclass(frozen=True)
class Calibration:
    """The result of temperature scaling.

    Attributes:
        temperature: The divisor of the logits.
        source: The data that `temperature` was fitted on.
    """

    temperature: float = 1.0
    source: CalibrationSource = "none"


def calibrate_model(
    task: TrainingTask, trainer: Trainer, model: FittedModel, trained_epoch_count: int
) -> Calibration:
    """Fit the temperature on the validation split, or else by cross-validation.

    Args:
        task: The run's inputs.
        trainer: The programs compiled for the task's architecture.
        model: The model fitted to the complete training split.
        trained_epoch_count: The number of epochs that `model` ran, which each fold repeats.

    Returns:
        The calibration. The temperature is 1 if `calibrate` is off or no vessel can be held out.
    """
    if len(task.validation_indices):
        logits = compute_logits(task, trainer.scorer, model, task.validation_indices).combined
        return Calibration(
            _fit_task_temperature(task, task.validation_indices, logits), "validation"
        )
    if task.replayed_parent_model is not None:
        # The initial weights were trained on the replayed vessels, so no fold would be unseen.
        parent_metadata = task.replayed_parent_model.record
        return Calibration(parent_metadata.temperature, parent_metadata.calibration)
    if not task.settings.recipe.calibrate:
        return Calibration()
    fold_results = list(_cross_validate(task, trainer, trained_epoch_count))
    if not fold_results:
        return Calibration()
    segment_indices, logits = map(np.concatenate, zip(*fold_results, strict=True))
    return Calibration(_fit_task_temperature(task, segment_indices, logits), "cross-validation")


def estimate_fold_segment_count(task: TrainingTask) -> int:
    """Estimate the segments per epoch that calibrating `task` trains on, over all folds."""
    has_other_source = len(task.validation_indices) or task.replayed_parent_model is not None
    if has_other_source or not task.settings.recipe.calibrate:
        return 0
    return min(len(task.train_indices), _FOLD_COUNT * _MAX_SEGMENTS_PER_FOLD)


def fit_temperature(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, min_temperature: float = 1.0
) -> float:
    """Find the temperature that minimizes the weighted cross-entropy.

    Args:
        logits: Held-out logits, `(segments, classes)`.
        labels: True class indices, `(segments,)`.
        weights: The weight of each segment's loss, `(segments,)`.
        min_temperature: The lower bound. Without a bound, a few correctly classified held-out
            vessels would drive the probabilities to 0 and 1.

    Returns:
        A temperature between `min_temperature` and 100.
    """

    def compute_loss(log_temperature: float) -> float:
        log_probabilities = log_softmax(logits / math.exp(log_temperature), axis=1)
        return -weights @ log_probabilities[np.arange(len(labels)), labels]

    log_bounds = np.log([min_temperature, _MAX_TEMPERATURE])
    return math.exp(minimize_scalar(compute_loss, bounds=log_bounds, method="bounded").x)


def _fit_task_temperature(
    task: TrainingTask, segment_indices: np.ndarray, logits: np.ndarray
) -> float:
    """Fit the temperature to the `logits` of `segment_indices`, balanced by class and vessel."""
    # Calibration must not increase the confidence of the trained model. The ensemble has
    # already divided the logits of its members by their own temperatures.
    min_temperature = 1 / min(MeanOfModels().temperatures) if task.is_ensemble else 1.0
    weights = task.compute_balanced_weights(segment_indices)
    return fit_temperature(logits, task.labels[segment_indices], weights, min_temperature)


def _cross_validate(
    task: TrainingTask, trainer: Trainer, epoch_count: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Train on each half of the training vessels, and yield the other half's indices and logits."""
    rng = np.random.default_rng(task.settings.splitting.seed)
    for fold_number, holdout_mask in enumerate(_make_holdout_masks(task, rng), start=1):
        segment_indices = task.train_indices[~holdout_mask]
        holdout_indices = task.train_indices[holdout_mask]
        linear_model = fit_baseline(task, segment_indices)
        if task.is_baseline:
            weights = get_variable_values(linear_model.variables)
        else:
            options = LoopOptions(
                progress_title=f"Calibrating {fold_number}/{_FOLD_COUNT}",
                stop_after_epochs=epoch_count,
            )
            weights = fit_network(
                task, trainer, _subsample_segments(task, segment_indices, rng), options
            ).weights
        fold_model = FittedModel(weights, linear_model)
        yield (
            holdout_indices,
            compute_logits(task, trainer.scorer, fold_model, holdout_indices).combined,
        )


def _make_holdout_masks(task: TrainingTask, rng: np.random.Generator) -> list[np.ndarray]:
    """Return a mask over `task.train_indices` for each fold that can hold out a vessel."""
    vessel_groups = task.vessel_groups[task.train_indices]
    labels = task.labels[task.train_indices]
    fold_indices = assign_folds(vessel_groups, labels, _FOLD_COUNT, rng)
    holdout_masks = [
        restore_fully_held_out_classes(fold_indices == fold_index, vessel_groups, labels)
        for fold_index in range(_FOLD_COUNT)
    ]
    return [mask for mask in holdout_masks if mask.any()]


def _subsample_segments(
    task: TrainingTask, segment_indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return `segment_indices`, or a balanced sample if they exceed `_MAX_SEGMENTS_PER_FOLD`."""
    if len(segment_indices) <= _MAX_SEGMENTS_PER_FOLD:
        return segment_indices
    probabilities = task.compute_balanced_weights(segment_indices)
    return rng.choice(segment_indices, _MAX_SEGMENTS_PER_FOLD, replace=False, p=probabilities)
