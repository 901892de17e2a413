import functools

import keras
import numpy as np
import pytest

from tests import example_networks
from tests.support import TINY_SETTINGS
from uatr_keras.models.registry import build_network
from uatr_keras.settings import RuntimeSettings, Settings
from uatr_keras.training.distribution import Devices
from uatr_keras.training.train_step import ChunkedTrainingModel, TrainingModel, make_training_model

SETTINGS = Settings().replace_fields(
    **{**TINY_SETTINGS, "band_mask": 0, "frame_mask": 0}, prototypes=1, shuffle_frames=False
)
SPECTROGRAMS = np.random.default_rng(0).standard_normal((4, 32, 32), np.float32)
TARGETS = np.eye(2, dtype="float32")[[0, 1, 1, 0]]
LOSS_WEIGHTS = np.array([2, 1, 1, 0], "float32")


def run_training_step(make_model, make_network):
    """Return the training model's type, the loss of one step, and the weights after it."""
    with Devices(RuntimeSettings()).enter_scope():
        network = make_network()
        model = make_model(network, SETTINGS.recipe, SETTINGS.front_end)
        model.compile(
            keras.optimizers.SGD(0.1), keras.losses.CategoricalCrossentropy(from_logits=True)
        )
        loss = model.train_on_batch(SPECTROGRAMS, TARGETS, LOSS_WEIGHTS)
        return type(model), loss, network.get_weights()


def build_transformer():
    return build_network(SETTINGS, 2)


def build_kernel_regularized_transformer():
    network = build_transformer()
    network.get_layer("projection").kernel.regularizer = keras.regularizers.L2(10)
    return network


def build_activity_regularized_network():
    regularizer = keras.regularizers.L2(100)
    body = functools.partial(example_networks.build_dense_body, activity_regularizer=regularizer)
    return build_network(SETTINGS, 2, body=body)


@pytest.mark.parametrize(
    ("make_network", "expected_type", "min_loss"),
    [
        (build_transformer, ChunkedTrainingModel, 0.5),
        (build_kernel_regularized_transformer, TrainingModel, 100),
        (build_activity_regularized_network, TrainingModel, 5),
    ],
)
def test_training_step_matches_default_keras_step(make_network, expected_type, min_loss):
    actual_type, actual_loss, actual_weights = run_training_step(make_training_model, make_network)
    _, expected_loss, expected_weights = run_training_step(TrainingModel, make_network)
    assert actual_type is expected_type
    assert min_loss < actual_loss == pytest.approx(expected_loss, rel=1e-5)
    for actual, expected in zip(actual_weights, expected_weights, strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-5)
