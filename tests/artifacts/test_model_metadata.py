import json

import numpy as np
import pytest

from uatr_keras import UatrError
from uatr_keras.artifacts.model_metadata import FORMAT_VERSION, ModelMetadata

MINIMAL_FIELDS = {"format_version": FORMAT_VERSION, "class_names": ["a", "b"]}


def test_trained_model_metadata_round_trips_through_json(model):
    stored_fields = json.loads(json.dumps(model.record.to_json()))
    assert ModelMetadata.from_json(stored_fields).to_json() == stored_fields
    assert ModelMetadata.from_json(stored_fields).architecture.hidden_dim == 12


def test_from_json_fills_missing_fields_with_defaults():
    assert ModelMetadata.from_json(MINIMAL_FIELDS) == ModelMetadata(class_names=("a", "b"))


def test_from_json_rejects_newer_format_version():
    with pytest.raises(UatrError, match="newer uatr-keras"):
        ModelMetadata.from_json({**MINIMAL_FIELDS, "format_version": FORMAT_VERSION + 1, "new": 0})


def test_to_json_converts_numpy_scalars():
    metadata = ModelMetadata(class_names=("a", "b"), temperature=np.float64(1.5))
    assert json.dumps(metadata.to_json()["temperature"]) == "1.5"


def test_metadata_is_hashable_and_omits_training_intervals_from_repr():
    metadata = ModelMetadata(class_names=("a", "b"), trained_stretches={"0123abcd": None})
    assert metadata in {ModelMetadata.from_json(metadata.to_json())}
    assert "0123abcd" not in repr(metadata)
