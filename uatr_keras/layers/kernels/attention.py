"""Exact scaled dot-product attention, dispatched to the fastest kernel for the device."""

import jax
import jax.numpy as jnp
import keras
from keras import ops

from uatr_keras.layers.base import Tensor
from uatr_keras.layers.kernels.tiled_attention import compute_tiled_attention
from uatr_keras.runtime.hardware import has_flash_attention

_CUDNN_DTYPES = ("bfloat16", "float16")
_CUDNN_MAX_HEAD_DIM = 128
_CUDNN_HEAD_DIM_MULTIPLE = 8


def choose_kernel(dtype: str, head_dim: int) -> str:
    """Select the attention kernel for the current backend and device.

    Args:
        dtype: Name of the compute dtype, such as "bfloat16".
        head_dim: Width of each attention head.

    Returns:
        "cudnn" if flash attention supports the arguments and the device, "tiled" for any other
        JAX computation, and "keras" (the built-in implementation) on other backends.
    """
    if keras.backend.backend() != "jax":
        return "keras"
    is_supported = dtype in _CUDNN_DTYPES and head_dim <= _CUDNN_MAX_HEAD_DIM
    if is_supported and jax.default_backend() != "cpu" and has_flash_attention():
        return "cudnn"
    return "tiled"


def compute_attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Compute `softmax(query @ key.T / sqrt(head_dim)) @ value` for each head.

    Args:
        query: `(batch, tokens, heads, head_dim)`, concrete or symbolic.
        key: The same shape as `query`.
        value: The same shape as `query`.

    Returns:
        The attention output `(batch, tokens, heads, head_dim)`.
    """
    head_dim = query.shape[-1]
    scale = head_dim**-0.5
    if isinstance(query, keras.KerasTensor):
        return _compute_symbolic_attention(query, key, value, scale)
    kernel_name = choose_kernel(keras.backend.standardize_dtype(query.dtype), head_dim)
    if kernel_name == "cudnn":
        return _compute_flash_attention(query, key, value, scale)
    if kernel_name == "keras":
        return ops.dot_product_attention(query, key, value)
    return compute_tiled_attention(query * scale, key, value)


def compute_narrow_attention(tokens: jax.Array, qkv_kernel: Tensor) -> tuple[jax.Array, jax.Array]:
    """Compute single-head self-attention for `tokens` that are narrower than the head.

    `(X Q)(X K)^T` equals `(X Q K^T) X^T`, and the value projection can be applied after the
    attention. The large products then use the input width (49 in the paper) instead of the head
    width (64), with the same result.

    Args:
        tokens: `(batch, tokens, width)`.
        qkv_kernel: The concatenated query, key and value kernels `(width, 3 * head_dim)`.

    Returns:
        The attention output and the value vectors, both `(batch, tokens, head_dim)`.
    """
    query_kernel, key_kernel, value_kernel = jnp.split(
        ops.cast(qkv_kernel, tokens.dtype), 3, axis=1
    )
    # `compute_attention` scales by the input width, so convert that to the head width.
    scale_correction = (tokens.shape[-1] / query_kernel.shape[-1]) ** 0.5
    head_tokens = tokens[:, :, None]
    query = head_tokens @ (query_kernel @ key_kernel.T * scale_correction)
    attention_output = compute_attention(query, head_tokens, head_tokens)[:, :, 0]
    return attention_output @ value_kernel, tokens @ value_kernel


def is_jax_cpu_array(tensor: Tensor) -> bool:
    """Return whether `tensor` is a JAX array or tracer and JAX's default device is a CPU."""
    return isinstance(tensor, jax.Array) and jax.default_backend() == "cpu"


def _compute_symbolic_attention(query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Trace attention for export, using only operations that every runtime supports."""
    query = ops.transpose(query, (0, 2, 1, 3))
    value = ops.transpose(value, (0, 2, 1, 3))
    weights = ops.softmax(ops.matmul(query * scale, ops.transpose(key, (0, 2, 3, 1))))
    return ops.transpose(ops.matmul(weights, value), (0, 2, 1, 3))


def _compute_flash_attention(
    query: jax.Array, key: jax.Array, value: jax.Array, scale: float
) -> jax.Array:
    """Call the cuDNN kernel, padding to its even token count and its multiple of `head_dim`."""
    batch_size, token_count, _, head_dim = query.shape
    padding = ((0, 0), (0, token_count % 2), (0, 0), (0, -head_dim % _CUDNN_HEAD_DIM_MULTIPLE))
    query, key, value = (jnp.pad(tensor, padding) for tensor in (query, key, value))
    key_lengths = jnp.full(batch_size, token_count, jnp.int32) if token_count % 2 else None
    # With an explicit implementation JAX raises if cuDNN cannot run. Keras falls back silently.
    attention_output = jax.nn.dot_product_attention(
        query, key, value, scale=scale, key_value_seq_lengths=key_lengths, implementation="cudnn"
    )
    return attention_output[:, :token_count, :, :head_dim]
