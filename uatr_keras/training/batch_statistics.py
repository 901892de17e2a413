"""Recomputing the statistics of batch normalization layers for trained weights."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from uatr_keras.layers.base import flatten_layers
from uatr_keras.layers.kernels.sharding import jit_if_jax
from uatr_keras.training.input_pipeline import BatchSampler
from uatr_keras.training.variables import Weights, assign_variables, get_variable_values

_MAX_BATCH_COUNT = 16


def find_trainable_batch_norms(network: keras.Model) -> list[keras.Layer]:
    """Return the `BatchNormalization` layers of `network` whose statistics training updates."""
    return [
        layer
        for layer in flatten_layers(network)
        if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
    ]


class BatchStatisticsEstimator:
    """Measures batch statistics on training batches without masks, dropout or noise.

    The moving averages that training maintains lag hundreds of steps behind the weights.

    Args:
        network: The architecture to measure. Each measurement overwrites its variables.
    """

    def __init__(self, network: keras.Model) -> None:
        self._network = network
        self._batch_norms = find_trainable_batch_norms(network)
        self._call_network = jit_if_jax(functools.partial(network.stateless_call, training=False))

    def recompute_statistics(self, weights: Weights, sampler: BatchSampler) -> Weights:
        """Return `weights` with moving means and variances measured on `sampler`'s first epoch."""
        assign_variables(self._network.variables, weights)
        non_trainable_variables = self._network.non_trainable_variables
        trainable_values = [variable.value for variable in self._network.trainable_variables]
        non_trainable_values = [variable.value for variable in non_trainable_variables]
        epoch_indices = sampler.sample_epoch_indices(0)
        values_by_batch = []
        with self._force_training_mode():
            for offset in range(0, len(epoch_indices), sampler.batch_size)[:_MAX_BATCH_COUNT]:
                segment_indices = epoch_indices.take(
                    np.arange(offset, offset + sampler.batch_size), mode="wrap"
                )
                spectrograms = keras.ops.convert_to_tensor(sampler.features[segment_indices])
                _, values = self._call_network(trainable_values, non_trainable_values, spectrograms)
                values_by_batch.append([keras.ops.convert_to_numpy(value) for value in values])
        statistic_ids = {
            id(variable)
            for layer in self._batch_norms
            for variable in (layer.moving_mean, layer.moving_variance)
        }
        for index, variable in enumerate(non_trainable_variables):
            if id(variable) in statistic_ids:
                variable.assign(np.mean([values[index] for values in values_by_batch], axis=0))
        return get_variable_values(self._network.variables)

    @contextlib.contextmanager
    def _force_training_mode(self) -> Iterator[None]:
        """Run only the batch normalization layers in training mode, with a momentum of 0.

        Keras passes one `training` value to all layers, and `clone_model` cannot reach the
        sublayers of a custom layer, so this temporarily replaces each layer's `call`.
        """

        def call_in_training_mode(
            original_call: Callable[..., Any], *args: Any, **kwargs: Any
        ) -> Any:
            return original_call(*args, **{**kwargs, "training": True})

        original_attributes = [(layer, layer.momentum, layer.call) for layer in self._batch_norms]
        for layer in self._batch_norms:
            layer.momentum = 0.0
            layer.call = functools.partial(call_in_training_mode, layer.call)
        try:
            yield
        finally:
            for layer, momentum, original_call in original_attributes:
                layer.momentum = momentum
                layer.call = original_call
