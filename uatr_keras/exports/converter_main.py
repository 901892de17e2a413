"""The converter subprocess, which converts a model and runs the result on test waveforms.

Each format requires a specific Keras backend, and a process can use only one.

    python converter_main.py FORMAT WORK_DIRECTORY OUTPUT_PATH

`subprocess_runner.py` writes the inputs to WORK_DIRECTORY. This file does not import the package.
"""

import pickle
import sys
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np

# Maps waveforms `(batch, samples)` to probabilities `(batch, classes)`.
PredictFunction = Callable[[np.ndarray], np.ndarray]

_MAX_ERROR_LENGTH = 400


def _convert_to_keras(model: keras.Model, output_path: str) -> PredictFunction:
    """Save `model` to `output_path`, and return the prediction function of the reloaded file."""
    model.save(output_path)
    return keras.saving.load_model(output_path).predict_on_batch


def _convert_to_onnx(model: keras.Model, output_path: str) -> PredictFunction:
    """Write `model` to `output_path` as ONNX, and return a function that runs the file."""
    import jax2onnx
    import onnxruntime

    jax2onnx.to_onnx(
        lambda waveform: model(waveform, training=False),
        [("batch", model.input_shape[1])],
        input_names=["waveform"],
        output_names=["probabilities"],
        return_mode="file",
        output_path=output_path,
        export_mode="web",
    )
    session = onnxruntime.InferenceSession(output_path, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {"waveform": batch})[0]


def _convert_to_saved_model(model: keras.Model, output_path: str) -> PredictFunction:
    """Write `model` to `output_path` as a SavedModel, and return a function that runs it."""
    import tensorflow as tf

    archive = keras.export.ExportArchive()
    archive.track(model)
    signature = [tf.TensorSpec(model.input_shape, tf.float32, name="waveform")]
    archive.add_endpoint("serve", lambda waveform: model(waveform, training=False), signature)
    archive.write_out(output_path, verbose=False)
    saved_model = tf.saved_model.load(output_path)
    return lambda batch: saved_model.serve(batch).numpy()


_CONVERTERS = {
    "keras": _convert_to_keras,
    "onnx": _convert_to_onnx,
    "savedmodel": _convert_to_saved_model,
}


def main(converter_name: str, work_directory: str, output_path: str) -> None:
    """Convert a model, and save its predictions as `probabilities.npy` in `work_directory`.

    Args:
        converter_name: A key of `_CONVERTERS`.
        work_directory: Contains the model, its custom objects and the test waveforms.
        output_path: The file or directory to write.
    """
    custom_objects = pickle.loads(Path(work_directory, "custom_objects.pickle").read_bytes())
    with keras.saving.custom_object_scope(custom_objects):
        model = keras.saving.load_model(Path(work_directory, "model.keras"))
        predict_batch = _CONVERTERS[converter_name](model, output_path)
    waveforms = np.load(Path(work_directory, "waveforms.npy"))
    # Two batch sizes verify that the batch axis is dynamic.
    probabilities = np.concatenate([predict_batch(waveforms[:1]), predict_batch(waveforms[1:])])
    np.save(Path(work_directory, "probabilities.npy"), probabilities)


if __name__ == "__main__":
    keras.config.disable_traceback_filtering()
    try:
        main(*sys.argv[1:])
    except Exception as error:  # The parent process reports only the last line of stderr.
        sys.exit(f"{type(error).__name__}: {' '.join(str(error).split())[:_MAX_ERROR_LENGTH]}")
