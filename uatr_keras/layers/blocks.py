"""The Transformer blocks of the tokenizer and of the encoder."""

from typing import Any

import keras
from keras import ops

from uatr_keras.layers.base import Layer, Shape, Tensor, make_layer_norm, register_layer
from uatr_keras.layers.kernels.attention import (
    compute_attention,
    compute_narrow_attention,
    is_jax_cpu_array,
)
from uatr_keras.layers.kernels.dense import apply_dense


class TransformerBlock(Layer):
    """Self-attention and a GELU MLP, each preceded by a LayerNorm.

    Subclasses define the residual connection around the attention. The attribute names of the
    sublayers are their paths in `model.weights.h5`, so they must not change.

    Attributes:
        num_heads: Number of attention heads.
        head_dim: Width of each head, set when the layer is built.
    """

    num_heads = 1

    def _build_sublayers(
        self, input_shape: Shape, *, width: int, mlp_ratio: int, qkv_bias: bool, input_norm: bool
    ) -> None:
        """Create and build the sublayers that map tokens of `input_shape` to `width`."""
        policy = self.dtype_policy.name
        self.head_dim = width // self.num_heads

        def make_dense(units: int, name: str, **kwargs: Any) -> keras.Layer:
            initializer = keras.initializers.TruncatedNormal(stddev=0.02)
            return keras.layers.Dense(
                units, kernel_initializer=initializer, dtype=policy, name=name, **kwargs
            )

        if input_norm:
            self.attention_norm = make_layer_norm("attention_norm", policy)
        else:
            self.attention_norm = keras.layers.Identity(dtype=policy)
        self.qkv = make_dense(3 * width, "qkv", use_bias=qkv_bias)
        self.projection = make_dense(width, "projection")
        self.mlp_norm = make_layer_norm("mlp_norm", policy)
        self.expand = make_dense(mlp_ratio * width, "expand", activation="gelu")
        self.contract = make_dense(width, "contract")

        self.attention_norm.build(input_shape)
        self.qkv.build(input_shape)
        for layer in (self.projection, self.mlp_norm, self.expand):
            layer.build((*input_shape[:-1], width))
        self.contract.build((*input_shape[:-1], mlp_ratio * width))

    def _apply_attention(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Apply LayerNorm, self-attention and the output projection to `tokens`.

        Returns:
            The attention output and the value vectors, both `(batch, tokens, width)`.
        """
        token_count = tokens.shape[1]
        width = self.projection.units
        qkv = apply_dense(self.qkv, self.attention_norm(tokens))
        query, key, value = (qkv[:, :, start : start + width] for start in (0, width, 2 * width))
        heads_shape = (-1, token_count, self.num_heads, self.head_dim)
        attention_output = compute_attention(
            ops.reshape(query, heads_shape),
            ops.reshape(key, heads_shape),
            ops.reshape(value, heads_shape),
        )
        merged_heads = ops.reshape(attention_output, (-1, token_count, width))
        return apply_dense(self.projection, merged_heads), value

    def _apply_residual_mlp(self, tokens: Tensor) -> Tensor:
        """Return `tokens + MLP(LayerNorm(tokens))`."""
        hidden_activations = apply_dense(self.expand, self.mlp_norm(tokens))
        return tokens + apply_dense(self.contract, hidden_activations)


@register_layer
class TokenAggregation(TransformerBlock):
    """Single-head self-attention over all patches of a time-frequency map.

    Maps `(batch, time, frequency, width)` to `(batch, time, frequency, token_dim)`. As in T2T-ViT,
    the value vectors are the residual, because the input has a different width.

    Args:
        token_dim: Width of the output tokens.
        input_norm: Whether to apply LayerNorm to each patch first, as the paper does.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    input_axes = "(batch, time, frequency, width)"

    def __init__(self, token_dim: int = 64, *, input_norm: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.token_dim = token_dim
        self.input_norm = input_norm

    def build(self, input_shape: Shape) -> None:
        batch_size, time_steps, frequency_steps, width = input_shape
        self._build_sublayers(
            (batch_size, time_steps * frequency_steps, width),
            width=self.token_dim,
            mlp_ratio=1,
            qkv_bias=False,
            input_norm=self.input_norm,
        )

    def call(self, patches: Tensor) -> Tensor:
        _, time_steps, frequency_steps, width = patches.shape
        tokens = ops.reshape(patches, (-1, time_steps * frequency_steps, width))
        if width < self.token_dim and is_jax_cpu_array(tokens) and not self.qkv.quantization_mode:
            attention_output, value = compute_narrow_attention(
                self.attention_norm(tokens), self.qkv.kernel
            )
            attention_output = apply_dense(self.projection, attention_output)
        else:
            attention_output, value = self._apply_attention(tokens)
        tokens = self._apply_residual_mlp(value + attention_output)
        return ops.reshape(tokens, (-1, time_steps, frequency_steps, self.token_dim))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return *input_shape[:-1], self.token_dim


@register_layer
class EncoderBlock(TransformerBlock):
    """A pre-LayerNorm Transformer encoder block on `(batch, tokens, width)`.

    Args:
        num_heads: Number of attention heads. It must divide the input width.
        mlp_ratio: Hidden width of the MLP, as a multiple of the input width.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.

    Raises:
        ValueError: When built, if `num_heads` does not divide the input width.
    """

    input_axes = "(batch, tokens, width)"

    def __init__(self, num_heads: int = 3, *, mlp_ratio: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        self.mlp_ratio = mlp_ratio

    def build(self, input_shape: Shape) -> None:
        width = input_shape[-1]
        if width % self.num_heads:
            raise ValueError(
                f"num_heads must divide the input width {width}, got num_heads={self.num_heads}."
            )
        self._build_sublayers(
            input_shape, width=width, mlp_ratio=self.mlp_ratio, qkv_bias=True, input_norm=True
        )

    def call(self, tokens: Tensor) -> Tensor:
        attention_output, _ = self._apply_attention(tokens)
        return self._apply_residual_mlp(tokens + attention_output)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
