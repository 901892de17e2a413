"""The layers that split a map into tokens, and add position embeddings and a class token."""

from typing import Any

import numpy as np
from keras import ops

from uatr_keras.layers.base import Layer, Shape, Tensor, register_layer

_SINUSOID_BASE = 10_000


@register_layer
class SoftSplit(Layer):
    """The paper's soft split, which unfolds a map into overlapping square patches.

    Maps `(batch, time, frequency, channels)` to
    `(batch, time patches, frequency patches, kernel_size**2 * channels)`. The values of a patch are
    ordered by (time, frequency, channel). `torch.nn.Unfold` uses (channel, time, frequency).

    Args:
        kernel_size: Side length of a patch.
        stride: Distance between adjacent patches on both axes.
        padding: Number of zeros added at both ends of both axes, as in `torch.nn.Unfold`.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    input_axes = "(batch, time, frequency, channels)"

    def __init__(self, kernel_size: int, stride: int, padding: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.kernel_size = kernel_size
        self.stride = stride
        self.padding = padding

    def call(self, image: Tensor) -> Tensor:
        _, time_steps, frequency_steps, _ = self.compute_output_shape(image.shape)
        padding = (self.padding, self.padding)
        x = ops.pad(image, ((0, 0), padding, padding, (0, 0)))
        # Strided slices on one axis at a time have a much faster gradient than `extract_patches`.
        frequency_slices = self._make_kernel_slices(frequency_steps)
        x = ops.concatenate([x[:, :, indices] for indices in frequency_slices], axis=-1)
        time_slices = self._make_kernel_slices(time_steps)
        return ops.concatenate([x[:, indices] for indices in time_slices], axis=-1)

    def _make_kernel_slices(self, patch_count: int) -> list[slice]:
        """Return one slice per kernel offset, which selects it in all `patch_count` patches."""
        extent = (patch_count - 1) * self.stride + 1
        return [slice(offset, offset + extent, self.stride) for offset in range(self.kernel_size)]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        patch_counts = [
            (length + 2 * self.padding - self.kernel_size) // self.stride + 1
            for length in input_shape[1:3]
        ]
        return input_shape[0], *patch_counts, self.kernel_size**2 * input_shape[3]


@register_layer
class SinusoidPositions(Layer):
    """A learnable position embedding, initialized with sines and cosines.

    Adds the weight `table` `(tokens, width)` to the input `(batch, tokens, width)`.

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    input_axes = "(batch, tokens, width)"

    def build(self, input_shape: Shape) -> None:
        self.table = self.add_weight(input_shape[1:], _make_sinusoid_table, name="table")

    def call(self, tokens: Tensor) -> Tensor:
        return tokens + self.table.value

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


@register_layer
class ClassToken(Layer):
    """A learnable [CLS] token, which the paper's ablations use.

    Prepends the weight `token` to `(batch, tokens, width)`, giving `(batch, tokens + 1, width)`.

    Args:
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    input_axes = "(batch, tokens, width)"

    def build(self, input_shape: Shape) -> None:
        self.token = self.add_weight((input_shape[-1],), "zeros", name="token")

    def call(self, tokens: Tensor) -> Tensor:
        # The zeroed slice broadcasts the token to a batch size that may be symbolic.
        class_tokens = tokens[:, :1] * 0 + self.token.value
        return ops.concatenate([class_tokens, tokens], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch_size, token_count, width = input_shape
        return batch_size, token_count + 1, width


def _make_sinusoid_table(shape: Shape, dtype: str | None = None) -> np.ndarray:
    """Create the sine and cosine position table of `shape` `(tokens, width)`."""
    token_count, width = shape
    position, feature_index = np.ogrid[:token_count, :width]
    angle = position / _SINUSOID_BASE ** (feature_index // 2 * 2 / width)
    return np.where(feature_index % 2 == 0, np.sin(angle), np.cos(angle)).astype(dtype)
