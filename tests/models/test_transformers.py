import jax
import numpy as np
import optax
import pytest

from uatr_keras.models.registry import build_network
from uatr_keras.settings.presets import PRESETS

CLASS_COUNT = 5


def build_paper_network(model_name):
    return build_network(PRESETS["paper"].replace_fields(model=model_name), CLASS_COUNT)


def test_paper_preset_has_published_shapes_and_parameter_count():
    network = build_paper_network("uatr-transformer")
    expected = {
        "scaling": (512, 128, 1),
        "split_1": (128, 32, 49),
        "split_2": (64, 16, 576),
        "split_3": (32, 8, 576),
        "encoder_9": (256, 192),
        "features": (32, 8, 192),
    }
    assert {name: network.get_layer(name).output.shape[1:] for name in expected} == expected
    assert round(network.count_params() / 1e6, 1) == 3.0
    assert build_paper_network("ast-tp").get_layer("features").output.shape[1:] == (50, 12, 192)


@pytest.mark.parametrize("preset", PRESETS)
def test_logits_and_gradients_match_pytorch(preset):
    torch = pytest.importorskip("torch")
    from benchmarks.torch_reference import ReferenceTransformer, convert_to_state_dict

    settings = PRESETS[preset]
    rng = np.random.default_rng(0)
    network = build_network(settings, CLASS_COUNT)
    # Perturb the initial weights, for which attention is nearly uniform and the biases are zero.
    network.set_weights(
        [weight + 0.05 * rng.standard_normal(weight.shape) for weight in network.get_weights()]
    )
    spectrograms = rng.standard_normal((2, *settings.front_end.shape), np.float32)
    labels = np.array([1, 3])
    non_trainable_values = [variable.value for variable in network.non_trainable_variables]

    def compute_loss(trainable_values):
        logits, _ = network.stateless_call(trainable_values, non_trainable_values, spectrograms)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(), logits

    variables = network.trainable_variables
    compute_gradients = jax.jit(jax.grad(compute_loss, has_aux=True))
    gradients, actual_logits = compute_gradients([variable.value for variable in variables])

    reference = ReferenceTransformer(
        settings.architecture, settings.front_end.shape, CLASS_COUNT, fused=False
    )
    reference.load_state_dict(convert_to_state_dict(network))
    expected_logits = reference(torch.tensor(spectrograms))
    torch.nn.functional.cross_entropy(expected_logits, torch.tensor(labels)).backward()

    np.testing.assert_allclose(actual_logits, expected_logits.detach(), atol=1e-4, rtol=0)
    actual_gradients = convert_to_state_dict(
        network, dict(zip(map(id, variables), gradients, strict=True))
    )
    for name, parameter in reference.named_parameters():
        tolerance = 1e-4 * min(parameter.grad.abs().max().item(), 1)
        np.testing.assert_allclose(
            actual_gradients[name], parameter.grad, rtol=0, atol=tolerance, err_msg=name
        )
