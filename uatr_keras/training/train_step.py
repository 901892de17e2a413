"""The training model, which adds augmentation to a network, and its optimized JAX step."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import keras
from jax.flatten_util import ravel_pytree

from uatr_keras import layers
from uatr_keras.layers.base import Tensor, flatten_layers
from uatr_keras.layers.kernels.sharding import REPLICATED, SHARDED, split_into_chunks
from uatr_keras.runtime.executable import BATCH_AXIS
from uatr_keras.settings import FrontEnd, TrainingSettings
from uatr_keras.training.augmentation import add_rumble

# Stateless, deterministic layers that process each segment of a batch independently.
_PER_SEGMENT_LAYER_TYPES = {
    *(getattr(layers, name) for name in layers.__all__),
    keras.layers.Dense,
    keras.layers.Identity,
    keras.layers.InputLayer,
    keras.layers.LayerNormalization,
    keras.layers.Reshape,
} - {layers.SpectrogramMasks}


def make_class_accuracy_metric(prototype_count: int) -> keras.Metric:
    """Create the metric `accuracy` for a head with `prototype_count` outputs per class.

    A prediction is correct if the prototype with the largest logit belongs to the true class.
    """

    def compute_class_matches(targets: Tensor, logits: Tensor) -> Tensor:
        true_labels = keras.ops.argmax(targets, axis=-1) // prototype_count
        predicted_labels = keras.ops.argmax(logits, axis=-1) // prototype_count
        return keras.ops.cast(keras.ops.equal(true_labels, predicted_labels), "float32")

    return keras.metrics.MeanMetricWrapper(compute_class_matches, name="accuracy", dtype="float32")


class TrainingModel(keras.Model):
    """Maps log-Mel spectrograms to the head's logits, with augmentation during training.

    Args:
        network: A network with layers named `scaling` and `head`, whose weights are shared.
        training_settings: The settings of the spectrogram masks.
        front_end: The settings that produce the spectrograms.
    """

    def __init__(
        self, network: keras.Model, training_settings: TrainingSettings, front_end: FrontEnd
    ) -> None:
        super().__init__(dtype="float32", name="training_model")
        self.front_end = front_end
        # The order of these sublayers defines the order of the arrays in a checkpoint.
        self.scaling = network.get_layer("scaling")
        self.masks = layers.SpectrogramMasks(
            training_settings.frame_mask,
            training_settings.band_mask,
            shuffled_frames=network.input_shape[1] if training_settings.shuffle_frames else 0,
            seed=0,  # Each training assigns the generator's state.
            dtype="float32",
        )
        self.body = keras.Model(self.scaling.output, network.get_layer("head").output, name="body")
        self.built = True

    def call(self, spectrograms: Tensor, training: bool = False) -> Tensor:
        images = self.scale_and_augment(spectrograms) if training else self.scaling(spectrograms)
        return self.body(images, training=training)

    def scale_and_augment(self, spectrograms: Tensor) -> Tensor:
        """Add rumble to `spectrograms` if `missing_bands` is on, then scale and mask them."""
        if self.scaling.searched_bands:
            shape = (keras.ops.shape(spectrograms)[0], 1)
            uniform_samples = keras.random.uniform(
                shape, dtype="float32", seed=self.masks.generator
            )
            spectrograms = add_rumble(spectrograms, uniform_samples, self.front_end)
        return self.masks(self.scaling(spectrograms), training=True)


class ChunkedTrainingModel(TrainingModel):
    """A JAX training model in which each device accumulates gradients over chunks of its shard.

    It is correct only if `has_separable_loss` is true. Networks with batch statistics, dropout,
    regularizers or custom layers use Keras's default step.
    """

    def train_step(self, state: tuple, data: tuple) -> tuple[dict[str, Any], tuple]:
        """Apply one update to `state` for the batch `data`. Return the logs and the new state."""
        trainable_values, non_trainable_values, optimizer_state, metric_state = state
        spectrograms, targets, loss_weights = data
        # Masks are sampled for the full batch, so that they do not depend on the device count.
        state_mapping = list(zip(self.non_trainable_variables, non_trainable_values, strict=True))
        with keras.StatelessScope(state_mapping=state_mapping) as scope:
            images = self.scale_and_augment(spectrograms)
        non_trainable_values = list(map(scope.get_current_value, self.non_trainable_variables))
        body_constants = list(map(scope.get_current_value, self.body.non_trainable_variables))

        def compute_chunk_loss(
            parameters: list, constants: list, chunk: tuple
        ) -> tuple[Tensor, Tensor]:
            chunk_images, chunk_targets, chunk_weights = chunk
            logits, _ = self.body.stateless_call(parameters, constants, chunk_images, training=True)
            losses = self.loss.call(chunk_targets, logits)
            return jnp.sum(losses * chunk_weights) / len(spectrograms), logits

        def compute_gradients(
            parameters: list, constants: list, shard: tuple
        ) -> tuple[Any, Tensor]:
            def accumulate_chunk(totals: tuple, chunk: tuple) -> tuple[tuple, Tensor]:
                differentiate_loss = jax.value_and_grad(compute_chunk_loss, has_aux=True)
                (loss, logits), gradients = differentiate_loss(parameters, constants, chunk)
                return jax.tree.map(jnp.add, totals, (loss, gradients)), logits

            zeros = jax.tree.map(jnp.zeros_like, (jnp.float32(0), parameters))
            chunks = split_into_chunks(shard, math.prod(images.shape[1:]))
            totals, logits = jax.lax.scan(accumulate_chunk, zeros, chunks)
            # Reduce one flat vector, because the devices synchronize once per reduced array.
            flat_totals, unflatten = ravel_pytree(totals)
            global_totals = unflatten(jax.lax.psum(flat_totals, BATCH_AXIS))
            _, shard_targets, _ = shard
            return global_totals, logits.reshape(shard_targets.shape)

        (loss, gradients), logits = jax.shard_map(
            compute_gradients,
            mesh=keras.distribution.distribution().device_mesh.backend_mesh,
            in_specs=(REPLICATED, REPLICATED, SHARDED),
            out_specs=(REPLICATED, SHARDED),
            check_vma=False,
        )(trainable_values, body_constants, (images, targets, loss_weights))
        trainable_values, optimizer_state = self.optimizer.stateless_apply(
            optimizer_state, gradients, trainable_values
        )
        logs, metric_state = self._update_metrics_variables(
            metric_state, loss, spectrograms, targets, logits, loss_weights
        )
        return logs, (trainable_values, non_trainable_values, optimizer_state, metric_state)


def has_separable_loss(network: keras.Model) -> bool:
    """Return whether the loss of `network` is known to be a stateless sum over segments."""
    has_only_per_segment_layers = all(
        type(layer) in _PER_SEGMENT_LAYER_TYPES and layer.activity_regularizer is None
        for layer in flatten_layers(network)[1:]
    )
    return has_only_per_segment_layers and not any(weight.regularizer for weight in network.weights)


def make_training_model(
    network: keras.Model, training_settings: TrainingSettings, front_end: FrontEnd
) -> TrainingModel:
    """Wrap a network in a model that augments its input during training.

    Args:
        network: A network with layers named `scaling` and `head`, whose weights are shared.
        training_settings: The settings of the spectrogram masks.
        front_end: The settings that produce the spectrograms.

    Returns:
        A `ChunkedTrainingModel` under JAX if the loss is separable, or else a `TrainingModel`.
    """
    if keras.backend.backend() == "jax" and has_separable_loss(network):
        return ChunkedTrainingModel(network, training_settings, front_end)
    return TrainingModel(network, training_settings, front_end)
