"""Loading a model as a compiled function, from the executable cache where possible."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.errors import UatrError
from uatr_keras.runtime.executable import BatchedFunction, Executable
from uatr_keras.runtime.executable_cache import load_executable, store_executable
from uatr_keras.runtime.initialization import is_jax_backend
from uatr_keras.storage.hashing import hash_file

if TYPE_CHECKING:
    from uatr_keras.layers import ShipClassifier

# One cached executable has all of these outputs, so that every command can use it.
_CACHED_STAGES = ("probabilities", "network_logits", "embedding", "spectrogram")


def load_compiled_model(
    model: "Path | ShipClassifier", stages: Sequence[str]
) -> tuple[ModelMetadata, BatchedFunction]:
    """Load and compile `model`. Keras is imported only if there is no cached executable.

    Args:
        model: A `.keras` file or a loaded model.
        stages: Names of the outputs to compute, from `_CACHED_STAGES`.

    Returns:
        The model's metadata, and a function from waveforms to a dictionary keyed by `stages`.

    Raises:
        UatrError: `model` is not a `ShipClassifier` or a file that contains one.
    """
    model_hash = hash_file(model) if isinstance(model, Path) and is_jax_backend() else None
    executable = load_executable(model_hash) if model_hash else None
    if executable is None:
        from uatr_keras.models.compiled_model import compile_stages

        classifier = _load_classifier(model)
        executable = cache_model_executable(model_hash, classifier) if model_hash else None
        if executable is None:
            return classifier.record, compile_stages(classifier, stages)
    return ModelMetadata.from_json(executable.metadata), executable.select_outputs(list(stages))


def cache_model_executable(model_hash: str, model: "ShipClassifier") -> Executable | None:
    """Export `model` and store it in the executable cache.

    Args:
        model_hash: The `hash_file` of the model's `.keras` file, which is the cache key.
        model: The model that this file contains.

    Returns:
        The executable. None if the backend is not JAX, or if the model has custom layers, whose
        code can change without a change to the file.
    """
    import keras

    from uatr_keras.models.compiled_model import compile_stages
    from uatr_keras.models.custom_objects import resolve_custom_objects

    if not is_jax_backend():
        return None
    if resolve_custom_objects(keras.saving.serialize_keras_object(model), ""):
        return None
    program = compile_stages(model, _CACHED_STAGES).export_program(model.record.to_json())
    return store_executable(model_hash, program)


def _load_classifier(model: "Path | ShipClassifier") -> "ShipClassifier":
    from uatr_keras.layers import ShipClassifier
    from uatr_keras.models.loading import load_model

    classifier = load_model(model) if isinstance(model, Path) else model
    if not isinstance(classifier, ShipClassifier):
        raise UatrError(
            "model must be a run directory, a .keras file or a ShipClassifier, "
            f"got {type(classifier).__name__}."
        )
    return classifier
