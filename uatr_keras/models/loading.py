"""Safe loading of `.keras` files, without importing any module that a file names."""

import json
import zipfile
from pathlib import Path
from typing import Any

import keras
import msgspec

from uatr_keras.artifacts.run_directory import resolve_model_path
from uatr_keras.errors import UatrError
from uatr_keras.layers import ShipClassifier
from uatr_keras.models.custom_objects import resolve_custom_objects
from uatr_keras.utils.formatting import get_last_line
from uatr_keras.utils.validation import require

_INVALID_FILE_ERRORS = (
    ValueError,
    TypeError,
    KeyError,
    OSError,
    zipfile.BadZipFile,
    msgspec.ValidationError,
)


def load_keras_file(path: Path) -> keras.Model:
    """Load the `.keras` file at `path` in safe mode, without compiling the model.

    Raises:
        UatrError: If the file is invalid, or uses a custom object that cannot be resolved.
    """
    require(
        zipfile.is_zipfile(path),
        f"{path} is not a Keras model, or is damaged. Pass a run directory or a .keras file.",
    )
    try:
        custom_objects = resolve_custom_objects(_read_config(path), path)
        return keras.saving.load_model(path, custom_objects, compile=False, safe_mode=True)
    except _INVALID_FILE_ERRORS as error:
        cause = get_last_line(str(error))
        raise UatrError(f"{path} cannot be loaded as a Keras model ({cause}).") from error


def load_model(model: str | Path) -> ShipClassifier:
    """Load a trained model in the safe mode of Keras.

    If the model has custom layer classes, import their module first.

    Args:
        model: A run directory or a `.keras` file.

    Returns:
        The classifier. Its `record.training_data_known` is False if its weights were changed
        outside this package.

    Raises:
        UatrError: If the file is missing or damaged, is from a newer release, does not contain a
            `ShipClassifier`, or uses a custom object that is not imported.

    Example:
        model = uatr_keras.load_model("runs/first")
        probabilities = model.predict(waveforms)  # float32 (batch, samples) at model.sample_rate
    """
    path = resolve_model_path(model)
    classifier = load_keras_file(path)
    require(
        isinstance(classifier, ShipClassifier),
        f"{path} must contain a ShipClassifier, as `uatr train` saves, got a "
        f"{type(classifier).__name__} model.",
    )
    was_compiled = bool(_read_config(path).get("compile_config"))
    classifier.update_provenance_from_weights(was_compiled=was_compiled)
    return classifier


def _read_config(path: Path) -> dict[str, Any]:
    """Read `config.json` from the `.keras` archive at `path`."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("config.json"))
