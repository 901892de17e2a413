import jax
import numpy as np
import pytest

from tests.layers.helpers import make_random_array
from uatr_keras.layers.kernels import attention


def compute_output_and_gradients(attention_function, shape):
    """Return the output and the query, key and value gradients for random inputs of `shape`."""
    *inputs, output_grad = (2 * make_random_array(*shape, seed=seed) for seed in range(4))

    def run_forward_and_backward():
        output, compute_gradients = jax.vjp(attention_function, *inputs)
        return output, *compute_gradients(output_grad)

    return jax.jit(run_forward_and_backward)()


@pytest.mark.parametrize(("token_count", "head_count"), [(7, 3), (601, 2)])
@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_tiled_attention_matches_jax_reference(monkeypatch, platform, token_count, head_count):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    shape = (2, token_count, head_count, 8)
    actual = compute_output_and_gradients(attention.compute_attention, shape)
    expected = compute_output_and_gradients(jax.nn.dot_product_attention, shape)
    np.testing.assert_allclose(actual, expected, atol=2e-4)


@pytest.mark.parametrize(("token_count", "head_dim"), [(7, 8), (6, 12), (5, 3)])
def test_cudnn_padding_preserves_output_and_gradients(monkeypatch, token_count, head_dim):
    reference_attention = jax.nn.dot_product_attention

    def mock_cudnn_attention(query, key, value, *, implementation, **options):
        assert (implementation, query.shape[1] % 2, query.shape[3] % 8) == ("cudnn", 0, 0)
        return reference_attention(query, key, value, **options)

    monkeypatch.setattr(attention, "choose_kernel", lambda dtype, head_dim: "cudnn")
    monkeypatch.setattr(jax.nn, "dot_product_attention", mock_cudnn_attention)
    shape = (2, token_count, 3, head_dim)
    actual = compute_output_and_gradients(attention.compute_attention, shape)
    expected = compute_output_and_gradients(reference_attention, shape)
    np.testing.assert_allclose(actual, expected, atol=2e-4)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_tiled_attention_does_not_allocate_full_score_matrix(monkeypatch, platform):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)
    input_spec = jax.ShapeDtypeStruct((1, 4096, 1, 64), "float32")
    compute_gradients = jax.jit(
        jax.grad(lambda *qkv: attention.compute_attention(*qkv).sum(), (0, 1, 2))
    )
    executable = compute_gradients.lower(input_spec, input_spec, input_spec).compile()
    score_matrix_bytes = 4096 * 4096 * 4
    assert executable.memory_analysis().temp_size_in_bytes < score_matrix_bytes / 2


@pytest.mark.parametrize(
    ("has_flash_attention", "dtype", "head_dim", "expected"),
    [
        (True, "bfloat16", 64, "cudnn"),
        (True, "float32", 64, "tiled"),
        (True, "bfloat16", 12, "cudnn"),
        (True, "bfloat16", 192, "tiled"),
        (False, "bfloat16", 64, "tiled"),
    ],
)
def test_choose_kernel_selects_cudnn_only_if_supported(
    monkeypatch, has_flash_attention, dtype, head_dim, expected
):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(attention, "has_flash_attention", lambda: has_flash_attention)
    assert attention.choose_kernel(dtype, head_dim) == expected
