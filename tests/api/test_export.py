import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import uatr_keras
from tests.support import REAL_DATA_DIRECTORY, make_waveform, run_python
from uatr_keras.exports import pipeline
from uatr_keras.layers import ShipClassifier
from uatr_keras.models.registry import build_network
from uatr_keras.settings.presets import PRESETS

PREDICT_WITHOUT_PACKAGE_SCRIPT = """
import sys
sys.modules["uatr_keras"] = None
import keras, numpy as np
model = keras.saving.load_model(sys.argv[1])
waveforms = np.load(sys.argv[2])
batches = [model.predict_on_batch(waveforms[:1]), model.predict_on_batch(waveforms[1:])]
np.save(sys.argv[2], np.concatenate(batches))
"""


@pytest.fixture(scope="module", params=list(PRESETS))
def reference(request, tmp_path_factory):
    """Each preset's saved model, six waveforms (real if available) and their probabilities."""
    settings = PRESETS[request.param].replace_fields(num_layers=2)
    network = build_network(settings, 3)
    rng = np.random.default_rng(0)
    network.set_weights(
        [weight + 0.03 * rng.standard_normal(weight.shape) for weight in network.get_weights()]
    )
    model = ShipClassifier(network, front_end=settings.front_end, class_names="abc", temperature=4)
    model_path = tmp_path_factory.mktemp("export") / "model.keras"
    model.save(model_path)

    audio_paths = sorted((REAL_DATA_DIRECTORY / "deepship_clips").glob("*/*.flac"))[::60]
    if audio_paths:
        waveforms = np.array([soundfile.read(path, dtype="float32")[0] for path in audio_paths])
    else:
        waveforms = np.array([make_waveform(seed, 5, "tug", 16_000) for seed in range(6)])
    return SimpleNamespace(
        model_path=model_path, waveforms=waveforms, probabilities=model.predict_on_batch(waveforms)
    )


def assert_matches_reference(predict_batch, reference):
    """Compare `predict_batch` with the `reference` model, using two different batch sizes."""
    waveforms = reference.waveforms
    actual = np.concatenate([predict_batch(waveforms[:1]), predict_batch(waveforms[1:])])
    np.testing.assert_allclose(actual, reference.probabilities, atol=1e-4, rtol=0)


def test_export_with_wrong_probabilities_is_discarded(run, tmp_path, monkeypatch):
    def run_faulty_converter(model, converter_name, backend, waveforms, output_path):
        output_path.touch()
        return np.zeros((6, 3))

    monkeypatch.setattr(pipeline, "run_converter", run_faulty_converter)
    with pytest.raises(uatr_keras.UatrError, match="export was discarded"):
        uatr_keras.export(run.folder, format="keras", out=tmp_path / "export.keras")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_keras_export_matches_model_without_package(reference, tmp_path):
    export_path = uatr_keras.export(reference.model_path, format="keras")
    array_path = tmp_path / "array.npy"
    np.save(array_path, reference.waveforms)
    run_python("-c", PREDICT_WITHOUT_PACKAGE_SCRIPT, export_path, array_path)
    np.testing.assert_allclose(np.load(array_path), reference.probabilities, atol=1e-4, rtol=0)
    sidecar = json.loads(export_path.with_suffix(".keras.json").read_text())
    assert sidecar["class_names"] == list("abc")


@pytest.mark.slow
def test_onnx_export_matches_model(reference):
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(uatr_keras.export(reference.model_path, format="onnx"))
    assert_matches_reference(lambda batch: session.run(None, {"waveform": batch})[0], reference)


@pytest.mark.slow
def test_savedmodel_export_matches_model(reference):
    tf = pytest.importorskip("tensorflow")
    saved_model = tf.saved_model.load(uatr_keras.export(reference.model_path, format="savedmodel"))
    assert_matches_reference(saved_model.serve, reference)


@pytest.mark.slow
def test_pamguard_export_has_descriptor_and_matches_model(reference, tmp_path):
    tf = pytest.importorskip("tensorflow")
    with zipfile.ZipFile(uatr_keras.export(reference.model_path, format="pamguard")) as archive:
        archive.extractall(tmp_path)
    (graph_path,) = tmp_path.rglob("*.pb")
    (descriptor_path,) = tmp_path.rglob("*.pdtf")
    assert b"XlaCallModule" not in graph_path.read_bytes()
    descriptor = json.loads(descriptor_path.read_text())
    assert descriptor["model_info"] == {"input_shape": [-1, 80_000], "output_shape": [-1, 3]}
    assert descriptor["transforms"] == [{"name": "load_audio", "params": {"sr": 16_000}}]
    saved_model = tf.saved_model.load(tmp_path)
    serve = saved_model.signatures["serving_default"]
    assert_matches_reference(lambda batch: serve(waveform=batch)["output_0"], reference)
