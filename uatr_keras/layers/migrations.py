"""Migration of a stored `ShipClassifier` config to the current format version."""

import copy
import json
from typing import Any

import numpy as np
from keras import ops

from uatr_keras.artifacts.model_metadata import FORMAT_VERSION, ModelMetadata
from uatr_keras.audio.mel import compute_band_centers_hz
from uatr_keras.layers.band_imputation import detect_present_bands
from uatr_keras.utils.validation import require_supported_version

# Version 1 stored these metadata fields in the config itself, and the others in `training_record`.
_VERSION_1_CONFIG_KEYS = ("format_version", "front_end", "class_names", "temperature")
# The cutoff search ends at this fraction of the sample rate, below the roll-off of resamplers.
_MAX_SEARCHED_FRACTION = 7 / 16
_MIN_SEARCHED_COARSE_BANDS = 8


def migrate_classifier_config(config: dict[str, Any]) -> tuple[dict[str, Any], ModelMetadata]:
    """Read a `ShipClassifier` config of any supported format version.

    Args:
        config: The stored result of `ShipClassifier.get_config`. It is not modified.

    Returns:
        The serialized network and the model metadata, both in the current format.

    Raises:
        UatrError: If a newer release wrote `config`.
    """
    require_supported_version(config["format_version"], FORMAT_VERSION, "This model")
    if config["format_version"] > 1:
        return config["network"], ModelMetadata.from_json(json.loads(config["record"]))

    stored_fields = json.loads(config["training_record"])
    stored_fields |= {key: config[key] for key in _VERSION_1_CONFIG_KEYS}
    metadata = ModelMetadata.from_json(stored_fields)
    network_config = copy.deepcopy(config["network"])
    if metadata.architecture and metadata.architecture.scaling == "band":
        coarse_spectra = np.array(stored_fields["novelty"]["examples"])
        _enable_band_imputation(network_config, metadata, coarse_spectra)
    return network_config, metadata


def _enable_band_imputation(
    network_config: dict[str, Any], metadata: ModelMetadata, coarse_spectra: np.ndarray
) -> None:
    """Set `searched_bands` of the `Scaling` layer in a version 1 `network_config`, in place.

    Version 1 treated empty bands as signal. Imputation does not change the predictions for
    full-band audio. A model whose training audio had empty bands is left unchanged.

    Args:
        network_config: The serialized network.
        metadata: The metadata of the same model.
        coarse_spectra: Stored low-resolution training spectra `(examples, coarse bands)`.
    """
    front_end = metadata.front_end
    max_searched_hz = _MAX_SEARCHED_FRACTION * front_end.sample_rate
    searched_bands = int(np.sum(compute_band_centers_hz(front_end) < max_searched_hz))
    searched_coarse_bands = coarse_spectra.shape[1] * searched_bands // front_end.num_bands
    if searched_coarse_bands < _MIN_SEARCHED_COARSE_BANDS:
        return
    if ops.all(detect_present_bands(coarse_spectra.astype("float32"), searched_coarse_bands)):
        layer_entries = network_config["config"]["layers"]
        (scaling_entry,) = (entry for entry in layer_entries if entry["name"] == "scaling")
        scaling_entry["config"]["searched_bands"] = searched_bands
