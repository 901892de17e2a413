"""Attention in pure JAX that materializes only one tile of the score matrix at a time."""

import jax
import jax.numpy as jnp

# Maximum number of queries per tile. Their float32 scores against 4,096 keys take 4 MiB.
_TILE_SIZE = 256


def compute_tiled_attention(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """Compute `softmax(query @ key.T) @ value` for each head, in tiles of queries.

    Args:
        query: `(batch, tokens, heads, head_dim)`, already multiplied by the softmax scale.
        key: The same shape as `query`.
        value: The same shape as `query`.

    Returns:
        The attention output `(batch, tokens, heads, head_dim)`.
    """
    batch_size, token_count, head_count, head_dim = query.shape
    qkv_by_head = [
        tensor.swapaxes(1, 2).reshape(-1, token_count, head_dim) for tensor in (query, key, value)
    ]
    # A CPU is fastest with one head in its cache. An accelerator needs all heads for occupancy.
    if token_count <= _TILE_SIZE or jax.default_backend() != "cpu":
        attention_output = jax.vmap(_attend_single_head)(*qkv_by_head)
    else:
        attention_output = jax.lax.map(lambda qkv: _attend_single_head(*qkv), qkv_by_head)
    return attention_output.reshape(batch_size, head_count, token_count, head_dim).swapaxes(1, 2)


@jax.custom_vjp
def _attend_single_head(query: jax.Array, key: jax.Array, value: jax.Array) -> jax.Array:
    """Compute attention for one head of one example. Each argument is `(tokens, head_dim)`."""
    output, _ = _compute_forward_pass(query, key, value)
    return output


def _compute_forward_pass(
    query: jax.Array, key: jax.Array, value: jax.Array
) -> tuple[jax.Array, tuple]:
    """Return the output of `_attend_single_head` and the residuals for its backward pass."""
    key_transposed = key.T

    def attend_tile(query_tile: jax.Array) -> tuple[jax.Array, jax.Array]:
        scores = _multiply_matrices(query_tile, key_transposed)
        max_scores = scores.max(-1, keepdims=True)
        weights = jnp.exp(scores - max_scores)
        weight_sums = weights.sum(-1, keepdims=True)
        return _multiply_matrices(weights, value) / weight_sums, max_scores + jnp.log(weight_sums)

    output_tiles, log_sum_exp_tiles = jax.lax.map(attend_tile, _split_into_tiles(query))
    output = _merge_tiles(output_tiles, query)
    return output, (query, key, value, output, log_sum_exp_tiles)


def _compute_backward_pass(residuals: tuple, output_grad: jax.Array) -> tuple[jax.Array, ...]:
    """Return the gradients of the query, key and value, given `output_grad`.

    As in flash attention, the weights of each tile are recomputed from its log-sum-exp.
    """
    query, key, value, output, log_sum_exp_tiles = residuals
    key_transposed = key.T
    value_transposed = value.T
    # The softmax-weighted mean of each row of the weights' gradient.
    mean_weight_grad = (output_grad.astype(jnp.float32) * output).sum(-1, keepdims=True)

    def accumulate_tile(grad_sums: tuple, tile: tuple) -> tuple[tuple, jax.Array]:
        key_grad, value_grad = grad_sums
        query_tile, output_grad_tile, mean_weight_grad_tile, log_sum_exp = tile
        weights = jnp.exp(_multiply_matrices(query_tile, key_transposed) - log_sum_exp)
        weight_grad = _multiply_matrices(output_grad_tile, value_transposed)
        score_grad = (weights * (weight_grad - mean_weight_grad_tile)).astype(key.dtype)
        key_grad = key_grad + _multiply_matrices(query_tile.T, score_grad)
        value_grad = value_grad + _multiply_matrices(output_grad_tile.T, weights.astype(key.dtype))
        return (key_grad, value_grad), _multiply_matrices(score_grad, key)

    # The key and value gradients are accumulated transposed, as `(head_dim, tokens)`.
    zeros = jnp.zeros_like(key_transposed, jnp.float32)
    tiles = (
        _split_into_tiles(query),
        _split_into_tiles(output_grad),
        _split_into_tiles(mean_weight_grad),
        log_sum_exp_tiles,
    )
    (key_grad, value_grad), query_grad_tiles = jax.lax.scan(accumulate_tile, (zeros, zeros), tiles)
    query_grad = _merge_tiles(query_grad_tiles, query)
    return query_grad, key_grad.T.astype(key.dtype), value_grad.T.astype(value.dtype)


_attend_single_head.defvjp(_compute_forward_pass, _compute_backward_pass)


def _multiply_matrices(left: jax.Array, right: jax.Array) -> jax.Array:
    """Compute `left @ right` with inputs in the dtype of `right` and a float32 result."""
    return jnp.matmul(left.astype(right.dtype), right, preferred_element_type=jnp.float32)


def _split_into_tiles(rows: jax.Array) -> jax.Array:
    """Reshape `rows` to equal tiles `(tiles, rows per tile, width)`.

    The last tile is padded with rows of zeros, which do not contribute to any gradient.
    """
    tile_count = (len(rows) + _TILE_SIZE - 1) // _TILE_SIZE
    padded_rows = jnp.pad(rows, ((0, -len(rows) % tile_count), (0, 0)))
    return padded_rows.reshape(tile_count, -1, rows.shape[-1])


def _merge_tiles(tiles: jax.Array, template: jax.Array) -> jax.Array:
    """Concatenate `tiles` into an array with the row count and dtype of `template`."""
    return tiles.reshape(-1, tiles.shape[-1])[: len(template)].astype(template.dtype)
