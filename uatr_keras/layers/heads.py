"""The layers that convert tokens to logits, and logits to probabilities."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from uatr_keras.audio.windowing import SILENCE_STD
from uatr_keras.layers.base import Layer, Shape, Tensor, register_layer

_KERNEL_TIME_STEPS = 3
_PROBABILITY_FLOOR = 1e-12


@register_layer
class TokensPooling(Layer):
    """The paper's classifier: one convolution over the token map, averaged over time.

    Maps `(batch, time, frequency, width)` to logits `(batch, num_classes)`. The kernel spans three
    time steps and all frequencies. It is stored flattened from `(3, frequency, width, classes)`.

    Args:
        num_classes: Number of output logits.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    input_axes = "(batch, time, frequency, width)"

    def __init__(self, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_classes = num_classes

    def build(self, input_shape: Shape) -> None:
        batch_size, _, frequency_steps, width = input_shape
        self.convolution = keras.layers.Dense(
            self.num_classes,
            kernel_initializer=keras.initializers.TruncatedNormal(stddev=0.002),
            dtype=self.dtype_policy,
            name="convolution",
        )
        self.convolution.build((batch_size, _KERNEL_TIME_STEPS * frequency_steps * width))

    def call(self, tokens: Tensor) -> Tensor:
        # Convolution and averaging are both linear. Averaging the input of each kernel tap first
        # gives the same logits at the cost of a single time step.
        _, time_steps, frequency_steps, width = tokens.shape
        rows = ops.reshape(tokens, (-1, time_steps, frequency_steps * width))
        time_sum = ops.sum(rows, axis=1)
        tap_sums = [time_sum - rows[:, -1], time_sum, time_sum - rows[:, 0]]
        return self.convolution(ops.concatenate(tap_sums, axis=-1) / time_steps)

    def compute_contributions(self, tokens: np.ndarray) -> np.ndarray:
        """Compute the additive contribution of each token to each logit.

        Args:
            tokens: The input of this layer, `(batch, time, frequency, width)`.

        Returns:
            `(batch, time, frequency, num_classes)`. Its sum over time and frequency equals the
            logits minus the bias.
        """
        _, time_steps, frequency_steps, width = tokens.shape
        kernel = self.convolution.kernel.numpy()
        kernel = kernel.reshape(_KERNEL_TIME_STEPS, frequency_steps, width, -1)
        # With zero padding, the first tap skips the last time step and the last tap the first.
        tap_mask = np.ones((_KERNEL_TIME_STEPS, time_steps), np.float32)
        tap_mask[0, -1] = 0
        tap_mask[-1, 0] = 0
        return np.einsum("btfw,kt,kfwc->btfc", tokens, tap_mask, kernel, optimize=True) / time_steps

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.num_classes


@register_layer
class PrototypePooling(Layer):
    """Weighted log-sum-exp over the prototypes of each class, always in float32.

    Maps logits `(batch, num_classes * prototypes)` to `(batch, num_classes)`. The vessels of one
    class can have very different spectra, so each vessel may have a separate output, a prototype.

    Args:
        num_classes: Number of classes. It must divide the input width.
        **kwargs: Arguments of `keras.Layer`, such as `name`. `dtype` is ignored.
    """

    input_axes = "(batch, classes * prototypes)"

    def __init__(self, num_classes: int, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.num_classes = num_classes

    def build(self, input_shape: Shape) -> None:
        prototype_count = input_shape[-1] // self.num_classes
        self.log_weights = self.add_weight(
            (self.num_classes, prototype_count), "zeros", trainable=False, name="log_weights"
        )

    def add_log_weights(self, logits: Tensor) -> Tensor:
        """Add the log weight of each prototype to its logit.

        Args:
            logits: `(batch, num_classes * prototypes)`.

        Returns:
            Weighted logits `(batch, num_classes, prototypes)`.
        """
        return ops.reshape(logits, (-1, *self.log_weights.shape)) + self.log_weights.value

    def call(self, logits: Tensor) -> Tensor:
        weighted_logits = self.add_log_weights(logits)
        max_logits = ops.max(weighted_logits, axis=-1, keepdims=True)
        return max_logits[:, :, 0] + ops.log(ops.sum(ops.exp(weighted_logits - max_logits), -1))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.num_classes


@register_layer
class MeanOfModels(Layer):
    """The logarithm of two models' mean probabilities, always in float32.

    Maps stacked logits `(batch, 2, classes)` to log probabilities `(batch, classes)`.

    Args:
        temperatures: The divisor of each model's logits. It prevents an overconfident model from
            dominating the mean.
        **kwargs: Arguments of `keras.Layer`, such as `name`. `dtype` is ignored.
    """

    input_axes = "(batch, 2, classes)"

    def __init__(self, temperatures: Sequence[float] = (1.5, 2.0), **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.temperatures = tuple(temperatures)

    def call(self, logits: Tensor) -> Tensor:
        scaled_logits = logits / np.array(self.temperatures, "float32")[:, None]
        return ops.log(ops.mean(ops.softmax(scaled_logits), axis=1) + _PROBABILITY_FLOOR)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[2]


@register_layer
class ClassProbabilities(Layer):
    """Softmax with a temperature, always in float32.

    Maps `logits` `(batch, classes)` and the `waveform` `(batch, samples)` that produced them to
    probabilities `(batch, classes)`. A silent waveform gets uniform probabilities.

    Args:
        temperature: The divisor of the logits.
        **kwargs: Arguments of `keras.Layer`, such as `name`. `dtype` is ignored.

    Raises:
        ValueError: When called, if `waveform` does not have two axes.
    """

    input_axes = "(batch, classes)"

    def __init__(self, temperature: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.temperature = temperature

    def call(self, logits: Tensor, waveform: Tensor) -> Tensor:
        if len(waveform.shape) != 2:
            raise ValueError(f"waveform must have shape (batch, samples), got {waveform.shape}.")
        centered_waveform = waveform - ops.mean(waveform, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centered_waveform), axis=-1, keepdims=True)
        has_signal = ops.cast(ops.greater(variance, SILENCE_STD**2), "float32")
        return ops.softmax(logits * has_signal / self.temperature)

    def compute_output_shape(self, logits_shape: Shape, waveform_shape: Shape) -> Shape:
        return logits_shape
