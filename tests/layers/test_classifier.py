import json
import zipfile

import keras
import numpy as np
import pytest

import uatr_keras
from tests.support import CLASS_TONES_HZ, TINY_FRONT_END, make_waveform, run_python
from uatr_keras.layers import ShipClassifier
from uatr_keras.settings import FrontEnd

WAVEFORMS = np.array(
    [make_waveform(seed, 1, label) for seed in range(2) for label in CLASS_TONES_HZ]
)
LOAD_AND_PREDICT_SCRIPT = """
import sys
import uatr_keras.layers
import keras, numpy as np
model = keras.saving.load_model(sys.argv[1], safe_mode=True)
np.save(sys.argv[2], model.predict(np.load(sys.argv[2]), verbose=0))
print(keras.backend.backend(), model.class_names, model.sample_rate)
"""


def build_classifier(input_shape=(32, 32), activation=None, class_names="ab"):
    """Wrap a network of one `Dense` layer with two outputs."""
    network = keras.Sequential(
        [keras.Input(input_shape), keras.layers.Flatten(), keras.layers.Dense(2, activation)]
    )
    return ShipClassifier(network, front_end=FrontEnd(**TINY_FRONT_END), class_names=class_names)


def test_prediction_is_independent_of_other_waveforms_in_batch(model):
    quiet_waveform = WAVEFORMS[:1] * 1e-3
    batch = np.r_[quiet_waveform, 100 * WAVEFORMS[1:5], np.full((1, 4000), np.nan)]
    actual = model.predict_on_batch(batch)[:1]
    np.testing.assert_allclose(actual, model.predict_on_batch(quiet_waveform), atol=1e-6)


@pytest.mark.slow
def test_predict_on_partial_batches_matches_call_before_and_after_training(run):
    model = uatr_keras.load_model(run.folder)
    initial_probabilities = model.predict(WAVEFORMS[:5], batch_size=2, verbose=0)
    np.testing.assert_allclose(initial_probabilities, model(WAVEFORMS[:5]), atol=1e-5)
    model.compile("adam", "sparse_categorical_crossentropy")
    model.train_on_batch(WAVEFORMS[:3], np.array([2, 0, 1]))
    updated_probabilities = model.predict(WAVEFORMS[:5], batch_size=2, verbose=0)
    np.testing.assert_allclose(updated_probabilities, model(WAVEFORMS[:5]), atol=1e-5)
    assert not np.allclose(updated_probabilities, initial_probabilities)


@pytest.mark.parametrize("options", [{"jit_compile": True}, {"steps_per_execution": 2}])
def test_predict_preserves_compile_options_and_probabilities(options):
    model = build_classifier()
    expected = model.predict_on_batch(WAVEFORMS[:2])
    model.compile(**options)
    actual = model.predict(WAVEFORMS[:2], batch_size=1, verbose=0)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert {name: getattr(model, name) for name in options} == options


def test_classifier_returns_uniform_probabilities_for_silence(model):
    np.testing.assert_allclose(model.predict_on_batch(np.zeros((1, 4000))), 1 / 3)


def test_get_layer_returns_network_and_embedding_submodels(model):
    logits = model.get_layer("network").predict_on_batch(model.get_layer("log_mel")(WAVEFORMS))
    np.testing.assert_allclose(
        keras.ops.softmax(logits), model.predict(WAVEFORMS, verbose=0), atol=1e-5
    )
    assert model.get_layer("embedding").predict_on_batch(WAVEFORMS).shape == (6, 24)
    assert logits.argmax(axis=1).tolist() == [0, 1, 2] * 2


def test_probabilities_are_mean_of_network_and_linear_model(model):
    spectrograms = model.get_layer("log_mel")(WAVEFORMS)
    network_logits = model.get_layer("network_alone")(spectrograms)
    linear_logits = model.get_layer("network").get_layer("linear")(spectrograms)
    expected = (keras.ops.softmax(network_logits / 1.5) + keras.ops.softmax(linear_logits / 2)) / 2
    np.testing.assert_allclose(model.predict_on_batch(WAVEFORMS), expected, atol=1e-5)


@pytest.mark.slow
def test_nested_classifier_fine_tunes_with_keras_optimizer(run, tmp_path):
    wrapper = keras.Sequential([keras.Input((4000,)), uatr_keras.load_model(run.folder)])
    wrapper.compile(keras.optimizers.Adam(1e-2), "sparse_categorical_crossentropy")
    permuted_labels = np.array([1, 2, 0] * 2)
    wrapper.fit(WAVEFORMS, permuted_labels, epochs=40, verbose=0)
    wrapper.save(tmp_path / "wrapper.keras")
    loaded_model = keras.saving.load_model(tmp_path / "wrapper.keras")
    actual = loaded_model.predict_on_batch(WAVEFORMS).argmax(axis=1)
    np.testing.assert_array_equal(actual, permuted_labels)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_saved_model_loads_in_new_process(run, model, backend, tmp_path):
    pytest.importorskip(backend)
    array_path = tmp_path / "array.npy"
    np.save(array_path, WAVEFORMS)
    output = run_python(
        "-c", LOAD_AND_PREDICT_SCRIPT, run.folder / "model.keras", array_path, KERAS_BACKEND=backend
    )
    assert f"{backend} ['cargo', 'ferry', 'tug'] 4000" in output
    np.testing.assert_allclose(np.load(array_path), model(WAVEFORMS), atol=1e-4)


def test_load_model_rejects_newer_format_version(run, tmp_path):
    path = tmp_path / "newer.keras"
    with (
        zipfile.ZipFile(run.folder / "model.keras") as source,
        zipfile.ZipFile(path, "w") as destination,
    ):
        config = json.loads(source.read("config.json"))
        config["config"]["format_version"] += 1
        for member_name in source.namelist():
            is_config = member_name == "config.json"
            content = json.dumps(config) if is_config else source.read(member_name)
            destination.writestr(member_name, content)
    with pytest.raises(uatr_keras.UatrError, match="newer uatr-keras"):
        uatr_keras.load_model(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input_shape": (32, 32, 1)}, "no channel axis"),
        ({"activation": "softmax"}, "ends in a softmax"),
        ({"class_names": "aa"}, "class_names must be unique"),
        ({"class_names": "abc"}, "one for each class"),
    ],
)
def test_constructor_rejects_invalid_network_or_class_names(arguments, message):
    with pytest.raises(uatr_keras.UatrError, match=message):
        build_classifier(**arguments)
