"""The workflow of `export`: convert a model, verify the result and write its metadata."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uatr_keras.exports.builtin_layers import convert_to_builtin_layers
from uatr_keras.exports.pamguard import write_pamguard_archive
from uatr_keras.exports.subprocess_runner import make_probe_signals, run_converter
from uatr_keras.layers import ShipClassifier
from uatr_keras.models.compiled_model import compile_stages
from uatr_keras.models.loading import load_model
from uatr_keras.storage.atomic import is_stream, write_atomically
from uatr_keras.storage.json_io import write_json
from uatr_keras.storage.overwrite_guard import guard_output, require_replaceable
from uatr_keras.utils.validation import require

_PROBABILITY_TOLERANCE = 1e-4


@dataclass(frozen=True)
class _FormatSpec:
    """How one export format is produced.

    Attributes:
        converter: The converter's name in `converter_main.py`.
        backend: The Keras backend that the converter requires.
        default_suffix: Appended to the stem of the model file to form the default output path.
    """

    converter: str
    backend: str
    default_suffix: str


_FORMAT_SPECS = {
    "onnx": _FormatSpec("onnx", "jax", ".onnx"),
    "savedmodel": _FormatSpec("savedmodel", "tensorflow", "-savedmodel"),
    "pamguard": _FormatSpec("savedmodel", "tensorflow", "-pamguard.zip"),
    "keras": _FormatSpec("keras", "jax", "-builtin.keras"),
}


def export_model(
    model_path: Path, output_format: str, output_path: Path | None, *, overwrite: bool
) -> Path:
    """Convert a saved model, and write the result if it reproduces the model's probabilities.

    Args:
        model_path: The `.keras` file.
        output_format: "onnx", "savedmodel", "pamguard" or "keras".
        output_path: The output file or directory. None selects a path beside `model_path`.
        overwrite: Whether to replace files that are not unmodified outputs of this package.

    Returns:
        The path of the export. Its metadata is at the same path plus ".json".

    Raises:
        UatrError: If `output_path` is invalid or may not be replaced, the conversion fails, or the
            probabilities differ.
    """
    format_spec = _FORMAT_SPECS[output_format]
    if output_path is None:
        output_path = model_path.with_name(model_path.stem + format_spec.default_suffix)
    sidecar_path = output_path.with_name(f"{output_path.name}.json")
    _validate_output_path(output_path, model_path, output_format)
    require_replaceable(output_path, overwrite)
    require_replaceable(sidecar_path, overwrite)

    model = load_model(model_path)
    with (
        guard_output(output_path, overwrite),
        write_atomically(output_path, replace_directory=True) as temporary_path,
    ):
        if output_format == "pamguard":
            saved_model_directory = temporary_path.with_name("saved_model")
            max_difference = _convert_and_verify(model, format_spec, saved_model_directory)
            write_pamguard_archive(model.record, saved_model_directory, temporary_path)
        else:
            max_difference = _convert_and_verify(model, format_spec, temporary_path)
        if not is_stream(output_path):
            with guard_output(sidecar_path, overwrite):
                _write_sidecar(sidecar_path, model, max_difference)
    return output_path


def _validate_output_path(output_path: Path, model_path: Path, output_format: str) -> None:
    """Raise `UatrError` if `output_path` is `model_path` or is invalid for `output_format`."""
    require(
        output_path.resolve() != model_path.resolve(),
        f"--out must not be the model file itself, got {output_path}.",
    )
    require(
        output_format != "keras" or output_path.suffix == ".keras",
        f"--out must end in .keras for --format keras, got {output_path}.",
    )
    require(
        output_format != "savedmodel" or not is_stream(output_path),
        f"--out must be a directory for --format savedmodel, got the stream {output_path}.",
    )


def _convert_and_verify(model: ShipClassifier, format_spec: _FormatSpec, path: Path) -> float:
    """Convert `model` to `path`, and return its largest probability error on the probe signals.

    Raises:
        UatrError: If the conversion fails or the error exceeds the tolerance.
    """
    waveforms = make_probe_signals(model.front_end.segment_samples)
    predict_stages = compile_stages(model, ["probabilities"], max_segments=len(waveforms))
    expected_probabilities = predict_stages(waveforms)["probabilities"]
    builtin_model = convert_to_builtin_layers(model)
    actual_probabilities = run_converter(
        builtin_model, format_spec.converter, format_spec.backend, waveforms, path
    )
    max_difference = float(np.abs(actual_probabilities - expected_probabilities).max())
    require(
        max_difference <= _PROBABILITY_TOLERANCE,
        f"The export was discarded, because its probabilities differ from the model's by up to "
        f"{max_difference:.2g}. The tolerance is {_PROBABILITY_TOLERANCE:g}. "
        "Try another --format.",
    )
    return max_difference


def _write_sidecar(path: Path, model: ShipClassifier, max_difference: float) -> None:
    """Write the input format and metadata of `model`, and the export's error, as JSON to `path`."""
    sidecar = {
        "class_names": model.class_names,
        "sample_rate": model.sample_rate,
        "samples": model.front_end.segment_samples,
        "largest_difference": max_difference,
        "record": model.record.to_json(),
    }
    write_json(path, sidecar)
