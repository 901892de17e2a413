"""Checks that apply to every layer."""

import keras
import numpy as np
import pytest

from tests.layers.helpers import make_random_array
from tests.support import TINY_FRONT_END
from uatr_keras import layers

LAYER_CASES = [
    (layers.LogMel, {"front_end": TINY_FRONT_END}, (4000,)),
    (layers.Scaling, {"remove_level": True}, (13, 20)),
    (layers.Scaling, {"remove_level": True, "searched_bands": 20}, (13, 20)),
    (layers.MeanOfModels, {}, (2, 3)),
    (layers.SpectrogramMasks, {"frame_mask": 3, "band_mask": 3}, (16, 16, 1)),
    (layers.SoftSplit, {"kernel_size": 3, "stride": 2, "padding": 1}, (8, 6, 2)),
    (layers.TokenAggregation, {"token_dim": 8}, (4, 3, 5)),
    (layers.SinusoidPositions, {}, (6, 4)),
    (layers.ClassToken, {}, (6, 4)),
    (layers.EncoderBlock, {"num_heads": 2}, (6, 8)),
    (layers.TokensPooling, {"num_classes": 3}, (4, 2, 6)),
    (layers.PrototypePooling, {"num_classes": 3}, (6,)),
]
parametrize_layers = pytest.mark.parametrize(
    ("layer_class", "arguments", "input_shape"),
    LAYER_CASES,
    ids=[layer_class.__name__ for layer_class, _, _ in LAYER_CASES],
)


@parametrize_layers
def test_layer_supports_serialization_and_bfloat16(layer_class, arguments, input_shape, tmp_path):
    inputs = make_random_array(2, *input_shape)
    layer = layer_class(**arguments)
    model = keras.Sequential([keras.Input(input_shape), layer])
    expected = model.predict_on_batch(inputs)
    assert expected.shape == layer.compute_output_shape(inputs.shape)

    assert layer_class.from_config(layer.get_config()).get_config() == layer.get_config()
    model.save(tmp_path / "model.keras")
    loaded_model = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded_model.predict_on_batch(inputs), expected)

    bfloat16_layer = layer_class(**arguments, dtype="mixed_bfloat16")
    bfloat16_model = keras.Sequential([keras.Input(input_shape), bfloat16_layer])
    bfloat16_model.set_weights(model.get_weights())
    max_error = np.abs(bfloat16_model.predict_on_batch(inputs).astype(float) - expected).max()
    assert max_error <= 0.02 * np.abs(expected).max()


@parametrize_layers
@pytest.mark.parametrize("training", [False, True])
def test_layer_rejects_wrong_input_rank(layer_class, arguments, input_shape, training):
    for invalid_shape in (input_shape[:-1], (*input_shape, 1)):
        with pytest.raises(ValueError, match=rf"\(batch, .*expected ndim={len(input_shape) + 1}"):
            layer_class(**arguments)(make_random_array(2, *invalid_shape), training=training)
