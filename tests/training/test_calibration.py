import numpy as np
import pytest

from uatr_keras.training.calibration import fit_temperature


def test_temperature_scaling_corrects_overconfidence():
    logits = np.tile([6.0, 0.0], (4, 1))
    labels = np.array([0, 0, 0, 1])
    assert fit_temperature(logits, labels, np.ones(4)) == pytest.approx(6 / np.log(3), rel=1e-3)
