"""A `Dense` forward pass with a custom gradient that XLA compiles efficiently for a CPU."""

import jax
import keras

from uatr_keras.layers.base import Tensor


def apply_dense(layer: keras.layers.Dense, tokens: Tensor) -> Tensor:
    """Compute `layer(tokens)`, with the custom gradient if `tokens` is a JAX array.

    Args:
        layer: A built `Dense` layer. A quantized layer is called directly.
        tokens: `(..., input width)`.

    Returns:
        `(..., layer.units)`.
    """
    if not isinstance(tokens, jax.Array) or layer.quantization_mode:
        return layer(tokens)
    outputs = _multiply_by_kernel(tokens, keras.ops.cast(layer.kernel, tokens.dtype))
    if layer.use_bias:
        outputs = outputs + layer.bias.value
    return layer.activation(outputs)


@jax.custom_vjp
def _multiply_by_kernel(tokens: jax.Array, kernel: jax.Array) -> jax.Array:
    return tokens @ kernel


def _compute_forward_pass(tokens: jax.Array, kernel: jax.Array) -> tuple[jax.Array, tuple]:
    """Return `tokens @ kernel` and the residuals for the backward pass."""
    return _multiply_by_kernel(tokens, kernel), (tokens, kernel)


def _compute_backward_pass(residuals: tuple, output_grad: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Return the gradients of the tokens and the kernel, given `output_grad`."""
    # JAX's default rule transposes `output_grad` instead of the tokens. XLA then recomputes all
    # sums of the residual stream for each layer with strided memory access, which takes a tenth
    # of a training step.
    tokens, kernel = residuals
    input_width, output_width = kernel.shape
    kernel_grad = tokens.reshape(-1, input_width).T @ output_grad.reshape(-1, output_width)
    return output_grad @ kernel.T, kernel_grad


_multiply_by_kernel.defvjp(_compute_forward_pass, _compute_backward_pass)
