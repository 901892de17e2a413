import json

import keras
import numpy as np

from tests.support import make_waveform
from uatr_keras.exports.builtin_layers import convert_to_builtin_layers


def test_converted_model_has_only_builtin_layers_and_same_predictions(model):
    builtin_model = convert_to_builtin_layers(model)
    waveforms = np.array([make_waveform(0, 1, "tug"), np.zeros(4000)])
    assert "uatr_keras" not in json.dumps(keras.saving.serialize_keras_object(builtin_model))
    actual = builtin_model.predict_on_batch(waveforms)
    np.testing.assert_allclose(actual, model(waveforms), atol=1e-5)
