"""Fitting the network and the linear model to segments of a task, and computing their logits."""

from collections.abc import Mapping
from dataclasses import dataclass

import keras
import numpy as np

from uatr_keras.layers import MeanOfModels
from uatr_keras.training.history import compute_epoch_metrics
from uatr_keras.training.input_pipeline import BatchSampler
from uatr_keras.training.linear_baseline import compute_linear_logits, fit_linear_model
from uatr_keras.training.normalization import fit_scaling
from uatr_keras.training.prototypes import assign_prototypes, compute_pooling_log_weights
from uatr_keras.training.scoring import NetworkScorer
from uatr_keras.training.task import TrainingTask
from uatr_keras.training.trainer import Trainer
from uatr_keras.training.training_loop import LoopOptions, TrainedNetwork, train_network
from uatr_keras.training.variables import Weights, get_variable_values


@dataclass(frozen=True)
class FittedModel:
    """An uncalibrated model.

    Attributes:
        network_weights: The weights of the task's architecture.
        linear_model: The logistic regression, fitted to the same vessels.
    """

    network_weights: Weights
    linear_model: keras.Model


@dataclass(frozen=True)
class Logits:
    """Uncalibrated logits, each `(segments, classes)`.

    Attributes:
        combined: The logits of the model that the run saves.
        by_component: The logits of `linear`, and of `network` if the model is an ensemble.
    """

    combined: np.ndarray
    by_component: Mapping[str, np.ndarray]


def fit_baseline(task: TrainingTask, segment_indices: np.ndarray) -> keras.Model:
    """Fit the linear model to `segment_indices` of `task`."""
    parent_data_mask = (
        None if task.replayed_parent_model is None else task.parent_data_mask[segment_indices]
    )
    return fit_linear_model(
        task.settings,
        task.features.spectra[segment_indices],
        task.labels[segment_indices],
        task.get_usable_bands(segment_indices),
        parent_data_mask,
    )


def fit_network(
    task: TrainingTask, trainer: Trainer, segment_indices: np.ndarray, options: LoopOptions
) -> TrainedNetwork:
    """Initialize the network for `segment_indices` of `task`, and train it on them.

    Args:
        task: The run's inputs.
        trainer: The programs compiled for the task's architecture.
        segment_indices: The segments to train on.
        options: Validation, checkpoints, callbacks and progress output.

    Returns:
        The selected weights and the history.
    """
    sampler = make_sampler(task, segment_indices)
    initial_weights = initialize_weights(task, sampler)
    return train_network(trainer, initial_weights, sampler, task.epoch_count, options)


def wrap_baseline_model(task: TrainingTask, linear_model: keras.Model) -> TrainedNetwork:
    """Wrap `linear_model` in a `TrainedNetwork`, as the result of a baseline `task`.

    The solver has no epochs, so the history has two entries: zero logits, and the solution.
    """
    logits = compute_linear_logits(linear_model, task.features.spectra[task.train_indices])
    labels = task.labels[task.train_indices]
    history = (
        {"epoch": 0, **compute_epoch_metrics(np.zeros_like(logits), labels)},
        {"epoch": 1, **compute_epoch_metrics(logits, labels)},
    )
    return TrainedNetwork(get_variable_values(linear_model.variables), history, selected_epoch=1)


def make_sampler(task: TrainingTask, segment_indices: np.ndarray) -> BatchSampler:
    """Create the batches, with prototype targets, for a training on `segment_indices` of `task`."""
    is_balanced = task.settings.recipe.balance
    return BatchSampler(
        features=task.features,
        targets=_build_targets(task, segment_indices),
        segment_indices=segment_indices,
        sampling_weights=task.compute_balanced_weights(segment_indices) if is_balanced else None,
        batch_size=task.batch_size,
        seed=task.settings.splitting.seed,
    )


def initialize_weights(task: TrainingTask, sampler: BatchSampler) -> Weights:
    """Return the initial weights of `task`, with scaling and pooling fitted to `sampler`'s data."""
    network = task.network_factory.build(task.class_names)
    scaling = network.get_layer("scaling")
    if task.network_factory.parent is None:
        fit_scaling(
            scaling,
            task.features,
            sampler.segment_indices,
            task.get_usable_bands(sampler.segment_indices),
        )
    else:
        band_mask = np.arange(scaling.gain.shape[0]) < task.usable_band_count
        scaling.gain.assign(scaling.gain.numpy() * band_mask)
    if task.settings.architecture.prototypes > 1:
        log_weights = compute_pooling_log_weights(sampler.targets[sampler.segment_indices])
        network.get_layer("prototypes").log_weights.assign(log_weights)
    return get_variable_values(network.variables)


def compute_logits(
    task: TrainingTask, scorer: NetworkScorer, model: FittedModel, segment_indices: np.ndarray
) -> Logits:
    """Compute the logits of `model` and of its components.

    Args:
        task: The run's inputs.
        scorer: The forward pass compiled for the task's architecture.
        model: The weights to score with.
        segment_indices: The segments to score. If there are none, the result has no components.

    Returns:
        The logits for `segment_indices`, in order.
    """
    if not len(segment_indices):
        return Logits(np.empty((0, len(task.class_names))), {})
    linear_logits = compute_linear_logits(
        model.linear_model, task.features.spectra[segment_indices]
    )
    if task.is_baseline:
        return Logits(linear_logits, {"linear": linear_logits})
    network_logits = scorer.compute_logits(model.network_weights, task.features, segment_indices)
    if not task.is_ensemble:
        return Logits(network_logits, {"linear": linear_logits})
    ensemble_logits = MeanOfModels()(np.stack([network_logits, linear_logits], axis=1))
    return Logits(
        keras.ops.convert_to_numpy(ensemble_logits),
        {"network": network_logits, "linear": linear_logits},
    )


def _build_targets(task: TrainingTask, segment_indices: np.ndarray) -> np.ndarray:
    """Return one-hot `(segments, classes, prototypes)`. Unselected segments use prototype 0."""
    segment_count = len(task.labels)
    prototype_count = task.settings.architecture.prototypes
    prototype_indices = np.zeros(segment_count, int)
    prototype_indices[segment_indices] = assign_prototypes(
        task.features.spectra[segment_indices],
        task.labels[segment_indices],
        task.vessel_groups[segment_indices],
        prototype_count,
    )
    targets = np.zeros((segment_count, len(task.class_names), prototype_count), np.float32)
    targets[np.arange(segment_count), task.labels, prototype_indices] = 1
    return targets
