"""`export`: convert a saved model to a deployment format, and verify the converted outputs."""

from pathlib import Path
from typing import Literal

from uatr_keras.api.arguments import public_api
from uatr_keras.artifacts.run_directory import resolve_model_path
from uatr_keras.runtime.extras import require_extra
from uatr_keras.runtime.initialization import initialize_runtime

# The modules that each format requires, with the extra that installs each.
_EXTRAS_BY_FORMAT = {
    "onnx": {"jax2onnx": "onnx", "onnxruntime": "onnx"},
    "savedmodel": {"tensorflow": "tensorflow"},
    "pamguard": {"tensorflow": "tensorflow"},
    "keras": {},
}


@public_api()
def export(
    model: str | Path,
    *,
    format: Literal["onnx", "savedmodel", "pamguard", "keras"],
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Path:
    """Convert a model from waveforms to class probabilities into a format for other tools.

    The export is written only if its probabilities for test signals match the model's within 1e-4.
    The class names, sample rate, window length and `model.record` are written to `out` + ".json".

    Args:
        model: A run directory or a `.keras` file.
        format: The output format. "keras" is a file of built-in layers, which loads without this
            package.
        out: The output file, or directory for "savedmodel". None selects a path beside the model.
        overwrite: Whether to replace files that are not unmodified outputs of this package.

    Returns:
        The path of the export.

    Raises:
        UatrError: If an optional dependency is missing, `out` is invalid or may not be replaced,
            the conversion fails, or the probabilities differ.

    Example:
        path = uatr_keras.export("runs/first", format="onnx")
    """
    for module_name, extra in _EXTRAS_BY_FORMAT[format].items():
        require_extra(module_name, extra, f"--format {format}")
    initialize_runtime()
    # This imports Keras, which must follow the selection of the backend.
    from uatr_keras.exports.pipeline import export_model

    output_path = Path(out) if out else None
    return export_model(resolve_model_path(model), format, output_path, overwrite=overwrite)
