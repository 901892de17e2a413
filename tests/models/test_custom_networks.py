import functools
import importlib
import json
import shutil
import sys

import keras
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import uatr_keras
from tests import example_networks
from tests.support import (
    CLASS_TONES_HZ,
    TINY_FRONT_END,
    TINY_SETTINGS,
    format_flags,
    make_waveform,
    write_labeled_dataset,
)
from uatr_keras import UatrError
from uatr_keras.cli import main
from uatr_keras.exports.builtin_layers import convert_to_builtin_layers
from uatr_keras.layers import ShipClassifier
from uatr_keras.models import custom_networks
from uatr_keras.settings import FrontEnd, Settings
from uatr_keras.training.checkpoints import Progress

SETTINGS = Settings().replace_fields(**TINY_FRONT_END, model="nets:any")
WAVEFORMS = np.array([make_waveform(0, 1, label) for label in CLASS_TONES_HZ])
BUILTIN_LAYERS_MODEL = "my_nets:build_with_builtin_layers"
CUSTOM_LAYER_MODEL = "my_nets:build_with_custom_layer"


class InterruptCallback(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        if epoch == 3:
            raise KeyboardInterrupt


@pytest.fixture
def user_module_path(tmp_path, monkeypatch):
    """A copy of `example_networks.py` as `my_nets.py` in a new working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    yield shutil.copy(example_networks.__file__, tmp_path / "my_nets.py")
    sys.modules.pop("my_nets", None)


def disable_user_module(path):
    """Unload the module at `path`, and make any further import of it fail."""
    sys.modules.pop(path.stem, None)
    path.write_text("raise SystemExit('unexpected import')")


def compute_fingerprint(function):
    """Return the config hash and the output signature of the body that `function` builds."""
    body = custom_networks.build_body(function, SETTINGS)
    signature = custom_networks.compute_output_signature(body)
    return custom_networks.hash_network_config(body), *signature


def build_sequential_network():
    network_layers = [
        keras.layers.GlobalAveragePooling1D(),
        keras.layers.Dense(5),
        keras.layers.Dense(3),
    ]
    return keras.Sequential([keras.Input((32, 32)), *network_layers])


def build_functional_network():
    spectrogram = keras.Input((32, 32))
    return keras.Model(spectrogram, keras.ops.mean(keras.layers.Conv1D(3, 3)(spectrogram), axis=1))


@pytest.mark.slow
def test_builtin_layer_network_resumes_exactly_and_loads_without_its_module(
    dataset_directory, user_module_path, tmp_path
):
    options = {**TINY_SETTINGS, "model": BUILTIN_LAYERS_MODEL, "calibrate": True}
    arguments = ["--data", str(dataset_directory), "--out", "reference", *format_flags(options)]
    assert main(["train", *arguments]) == 0
    with pytest.raises(KeyboardInterrupt):
        uatr_keras.train(
            dataset_directory,
            out="resumed",
            callbacks=[InterruptCallback()],
            tensorboard=True,
            **options,
        )
    assert 0 < Progress.load(tmp_path / "resumed/checkpoint.npz").step < 4 * 4

    disable_user_module(user_module_path)
    run = uatr_keras.train(out="resumed", resume=True)
    reference_model = uatr_keras.load_model("reference")
    resumed_model = uatr_keras.load_model("resumed")
    np.testing.assert_equal(resumed_model.get_weights(), reference_model.get_weights())
    events = EventAccumulator("resumed/tensorboard").Reload().Scalars("loss/train")
    assert [event.step for event in events] == list(range(1, 9))
    assert resumed_model.record.temperature == reference_model.record.temperature
    assert run.metrics["accuracy"] == uatr_keras.evaluate("resumed")["accuracy"] == 1
    (predictions,) = uatr_keras.predict("resumed", WAVEFORMS[2], sample_rate=4000, unknown=False)
    assert predictions.labels == ["tug"]
    assert resumed_model.get_layer("embedding").output_shape == (None, 30 * 4)

    new_dataset = write_labeled_dataset(tmp_path / "other", prefix="new", labels=["ferry", "sea"])
    tuned_run = uatr_keras.train(
        new_dataset, out="tuned", init="resumed", epochs=4, calibrate=False
    )
    assert tuned_run.settings.architecture.model == BUILTIN_LAYERS_MODEL
    assert tuned_run.metrics["leaks"] is False
    with pytest.raises(UatrError, match=f"add --model {BUILTIN_LAYERS_MODEL}"):
        uatr_keras.train(config="reference/run.json")
    assert "my_nets" not in sys.modules


@pytest.mark.slow
def test_custom_layer_trains_and_is_imported_only_with_custom_layers_flag(
    dataset_directory, user_module_path, capsys
):
    run = uatr_keras.train(dataset_directory, out="run", model=CUSTOM_LAYER_MODEL, **TINY_SETTINGS)
    history = run.metrics["history"]
    assert example_networks.ADDED_LOSS < history[-1]["loss"] < history[0]["loss"]
    jitter = uatr_keras.load_model("run").get_layer("network").get_layer("body").layers[1]
    assert jitter.call_count.numpy() == 8 * 4

    del sys.modules["my_nets"]
    assert main(["evaluate", "run"]) == 1
    assert "--custom-layers my_nets" in capsys.readouterr().err
    assert "my_nets" not in sys.modules
    assert main(["evaluate", "--custom-layers", "my_nets", "run"]) == 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x, r"features \(batch, n\), got shape \(None, 32, 32, 1\)"),
        (lambda x: keras.Sequential(), "got a Sequential"),
        (
            lambda x: example_networks.build_dense_body(keras.Input(x.shape[1:])),
            "must not create a keras.Input",
        ),
        (
            lambda x: example_networks.ModelWithoutConfig("tanh")(x),
            "changes when it is saved and loaded",
        ),
        (
            lambda x: keras.layers.Dropout(0.5)(
                example_networks.build_dense_body(x), training=True
            ),
            "not deterministic",
        ),
        (lambda: 0, "must take one argument"),
        (
            lambda x: keras.layers.Lambda(lambda image: image[:, 0, :, 0])(x),
            "has a Lambda layer",
        ),
        (
            functools.partial(
                example_networks.build_dense_body,
                activation=example_networks.apply_unregistered_activation,
            ),
            "register_keras_serializable",
        ),
        ("absent:build", "no Python module called absent"),
        ("tests.example_networks:absent", "no function named absent"),
        ("resnet", "must be one of uatr-transformer, .* or a custom network"),
    ],
)
def test_train_rejects_invalid_network_before_reading_data(tmp_path, function, message):
    with pytest.raises(UatrError, match=message):
        uatr_keras.train(
            tmp_path / "no data", out=tmp_path / "run", model=function, **TINY_FRONT_END
        )


@pytest.mark.slow
def test_augmented_network_with_shared_layers_predicts_deterministically(
    dataset_directory, tmp_path
):
    run = uatr_keras.train(
        dataset_directory,
        out=tmp_path,
        model=example_networks.build_with_augmentation_and_shared_layers,
        **{**TINY_SETTINGS, "epochs": 1},
    )
    model = uatr_keras.load_model(tmp_path)
    expected = model(WAVEFORMS, training=False)
    for _ in range(2):
        (predictions,) = uatr_keras.predict(model, WAVEFORMS.ravel(), sample_rate=4000)
        np.testing.assert_allclose(predictions.probabilities, expected, atol=1e-5)
    actual = convert_to_builtin_layers(model).predict_on_batch(WAVEFORMS)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    log_loss = uatr_keras.evaluate(tmp_path)["calibration"]["log_loss"]
    assert log_loss == pytest.approx(run.metrics["calibration"]["log_loss"], abs=1e-4)


def test_build_body_resolves_class_defined_in_main_module(monkeypatch):
    layer_class = type("ScriptLayer", (example_networks.Jitter,), {"__module__": "__main__"})
    monkeypatch.setattr(sys.modules["__main__"], "ScriptLayer", layer_class, raising=False)
    body = custom_networks.build_body(
        lambda x: example_networks.build_dense_body(layer_class(0.3)(x)), SETTINGS
    )
    assert type(body.layers[1]) is layer_class
    assert body.layers[1].deviation == 0.3


def test_fingerprint_is_reproducible():
    function = example_networks.build_with_builtin_layers
    assert compute_fingerprint(function) == compute_fingerprint(function)


def test_fingerprint_changes_with_layer_settings():
    relu_variant = functools.partial(example_networks.build_dense_body, activation="relu")
    assert compute_fingerprint(example_networks.build_dense_body) != compute_fingerprint(
        relu_variant
    )


def test_fingerprint_changes_only_with_source_edits_that_affect_outputs(user_module_path):
    original_fingerprint = compute_fingerprint(custom_networks.import_function(CUSTOM_LAYER_MODEL))
    source_code = user_module_path.read_text()

    def compute_edited_fingerprint(old_text, new_text):
        user_module_path.write_text(source_code.replace(old_text, new_text, 1))
        return compute_fingerprint(importlib.reload(sys.modules["my_nets"]).build_with_custom_layer)

    assert compute_edited_fingerprint("import keras", "\nimport keras") == original_fingerprint
    assert compute_edited_fingerprint("LOSS = 7", "LOSS = 700") != original_fingerprint


@pytest.mark.slow
def test_compare_accepts_functions_and_retrains_only_changed_networks(dataset_directory, tmp_path):
    function = example_networks.build_dense_body
    model_name = f"tests.example_networks:{function.__name__}"
    run_counts = []
    for units in (4, 4, 5):
        results = uatr_keras.compare(
            dataset_directory,
            models=[function, functools.partial(function, units=units)],
            out=tmp_path,
            repeats=1,
            **{**TINY_SETTINGS, "epochs": 2},
        )
        assert list(results["vessel"]) == [model_name, f"{model_name} (2)", "linear"]
        run_counts.append(len(list(tmp_path.glob("runs/*/*"))))
    assert run_counts == [3, 3, 4]


@pytest.mark.parametrize(
    ("build_network", "embedding_width"),
    [(build_sequential_network, 5), (build_functional_network, 3)],
)
def test_user_constructed_classifier_supports_predict_evaluate_and_fine_tuning(
    dataset_directory, tmp_path, build_network, embedding_width
):
    keras.utils.set_random_seed(0)
    model = ShipClassifier(
        build_network(), front_end=FrontEnd(**TINY_FRONT_END), class_names=list(CLASS_TONES_HZ)
    )
    model_path = tmp_path / "custom.keras"
    model.save(model_path)
    expected = model.predict_on_batch(WAVEFORMS)
    (predictions,) = uatr_keras.predict(model_path, WAVEFORMS.ravel(), sample_rate=4000)
    np.testing.assert_allclose(predictions.probabilities, expected, atol=1e-5)
    assert model.get_layer("embedding").predict_on_batch(WAVEFORMS).shape == (3, embedding_width)

    metrics = uatr_keras.evaluate(model_path, dataset_directory)
    assert (metrics["segments"], metrics["leaks"]) == (72, None)
    assert "training data of this model is unknown" in metrics["notes"][0]

    standard_model = custom_networks.convert_to_standard_layout(model)
    np.testing.assert_allclose(standard_model.predict_on_batch(WAVEFORMS), expected, atol=1e-5)
    options = {"epochs": 30, "learning_rate": 0.02, "calibrate": False, "forget": True}
    run = uatr_keras.train(dataset_directory, out=tmp_path / "run", init=model_path, **options)
    assert (run.metrics["accuracy"], run.metrics["leaks"]) == (1, None)
    assert "MAY LEAK" in (run.folder / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output_format", "required_module"),
    [("onnx", "jax2onnx"), ("savedmodel", "tensorflow"), ("keras", "keras")],
)
def test_export_supports_custom_layers(
    dataset_directory, user_module_path, output_format, required_module
):
    pytest.importorskip(required_module)
    uatr_keras.train(dataset_directory, out="run", model=CUSTOM_LAYER_MODEL, **TINY_SETTINGS)
    export_path = uatr_keras.export("run", format=output_format)
    sidecar = json.loads(export_path.with_name(f"{export_path.name}.json").read_text())
    assert sidecar["largest_difference"] < 1e-4
    assert sidecar["record"] == uatr_keras.load_model("run").record.to_json()
