from types import SimpleNamespace

import keras
import numpy as np

from uatr_keras.training.batch_statistics import BatchStatisticsEstimator
from uatr_keras.training.variables import assign_variables, get_variable_values


def test_recomputed_statistics_match_data_without_dropout():
    inputs = np.random.default_rng(0).normal(3, 2, (64, 1)).astype("float32")
    batch_norm = keras.layers.BatchNormalization()
    network = keras.Sequential([keras.Input((1,)), keras.layers.Dropout(0.5), batch_norm])
    sampler = SimpleNamespace(
        features=inputs, batch_size=64, sample_epoch_indices=lambda epoch: np.arange(64)
    )
    estimator = BatchStatisticsEstimator(network)
    weights = estimator.recompute_statistics(get_variable_values(network.variables), sampler)
    assign_variables(network.variables, weights)
    np.testing.assert_allclose(
        batch_norm.get_weights()[2:], [[inputs.mean()], [inputs.var()]], rtol=1e-4
    )
    expected = (inputs + 1 - inputs.mean()) / inputs.std()
    np.testing.assert_allclose(network(inputs + 1), expected, atol=1e-3)
