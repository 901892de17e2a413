import numpy as np

from uatr_keras import layers
from uatr_keras.training.prototypes import assign_prototypes, compute_pooling_log_weights


def test_similar_vessels_share_prototype_only_when_vessels_exceed_prototypes():
    spectra = np.array([[9, 0], [0, 9], [28, 20], [1, 9], [5, 0], [0, 5], [5, 0]])
    labels = np.array([0, 0, 0, 0, 1, 1, 1])
    vessel_groups = np.array([0, 1, 2, 3, 4, 5, 4])
    actual = assign_prototypes(spectra, labels, vessel_groups, prototype_count=2)
    assert actual[0] == actual[2] != actual[1] == actual[3]
    assert actual[4:].tolist() == [0, 1, 0]


def test_pooling_ignores_unused_prototypes():
    targets = np.eye(6)[[0, 1, 3]].reshape(3, 2, 3)
    pooling = layers.PrototypePooling(2)
    pooling.build((None, 6))
    pooling.log_weights.assign(compute_pooling_log_weights(targets))
    actual = np.exp(pooling(np.log([[2.0, 4, 99, 5, 99, 99]])))
    np.testing.assert_allclose(actual, [[6 / 2**0.5, 5]], rtol=1e-6)
