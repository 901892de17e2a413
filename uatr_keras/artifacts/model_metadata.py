"""The schema of a trained model's metadata: everything except its layers and weights."""

import re
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
import numpy as np

from uatr_keras.settings import Architecture, FrontEnd
from uatr_keras.utils.validation import require_supported_version

FORMAT_VERSION = 2

CalibrationSource = Literal["none", "validation", "cross-validation"]

_BACKGROUND_NAME_PATTERN = re.compile(
    r"(natural )?(background|ambient)( noise)?|noise|no (vessel|ship|boat)s?", re.IGNORECASE
)
# These fields can hold thousands of hashes.
_FIELDS_OMITTED_FROM_REPR = ("trained_on", "trained_stretches", "trained_marks", "last_files")


def find_background_class(class_names: Iterable[str]) -> str | None:
    """Return the first of `class_names` that denotes the absence of a vessel, or None."""
    for class_name in class_names:
        if _BACKGROUND_NAME_PATTERN.fullmatch(re.sub(r"[_-]", " ", class_name)):
            return class_name
    return None


class ModelMetadata(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The metadata that is stored in `model.keras` and beside each export, as `model.record`.

    Attributes:
        class_names: The name of each class, in the order of the model's outputs.
        front_end: The settings that convert a waveform to a spectrogram.
        top_hz: Upper edge of the bands that the model uses, or None if it uses all bands.
        temperature: The divisor of the logits.
        calibration: The data that `temperature` was fitted on.
        architecture: The network settings, or None for a network that the user constructed.
        with_linear: Whether the output is the mean of the network and the linear model.
        background: The class that denotes the absence of a vessel, or None.
        trained_on: Hashes of the names of the training vessels and recordings.
        trained_stretches: The `[start_s, stop_s]` training intervals of each file, by the hash of
            its audio. None denotes the entire file.
        trained_marks: The landmark hashes of the training samples, packed in Base64.
        last_files: The keys of `trained_stretches` from the most recent training, which
            fine-tuning requires.
        training_data_known: Whether the three `trained_*` fields are complete.
        weights_hash: Hash of the weights that this metadata describes.
        responses: Hashes of the non-flat frequency responses of the surveyed hydrophones in the
            training data.
        simulated: Whether the training audio was simulated.
    """

    class_names: tuple[str, ...] = msgspec.field(name="class_names")
    front_end: FrontEnd = msgspec.field(name="front_end", default_factory=FrontEnd)
    top_hz: float | None = msgspec.field(name="top_hz", default=None)
    temperature: float = msgspec.field(name="temperature", default=1.0)
    calibration: CalibrationSource = msgspec.field(name="calibration", default="none")
    architecture: Architecture | None = msgspec.field(name="architecture", default=None)
    with_linear: bool = msgspec.field(name="with_linear", default=False)
    background: str | None = msgspec.field(name="background", default=None)
    trained_on: frozenset[str] = msgspec.field(name="trained_on", default=frozenset())
    trained_stretches: dict[str, Any] = msgspec.field(
        name="trained_stretches", default_factory=dict
    )
    trained_marks: str = msgspec.field(name="trained_marks", default="")
    last_files: tuple[str, ...] = msgspec.field(name="last_files", default=())
    training_data_known: bool = msgspec.field(name="training_data_known", default=False)
    weights_hash: str = msgspec.field(name="weights_hash", default="")
    responses: tuple[str, ...] = msgspec.field(name="responses", default=())
    simulated: bool = msgspec.field(name="simulated", default=False)

    def __hash__(self) -> int:
        # The generated hash would fail on the dictionary `trained_stretches`.
        return hash((self.class_names, self.front_end, self.weights_hash))

    def __repr__(self) -> str:
        arguments = (
            f"{field_name}={getattr(self, field_name)!r}"
            for field_name in self.__struct_fields__
            if field_name not in _FIELDS_OMITTED_FROM_REPR
        )
        return f"{type(self).__name__}({', '.join(arguments)})"

    def to_json(self) -> dict[str, Any]:
        """Convert the metadata to JSON values under its stored keys, with `format_version`."""
        stored_fields: dict[str, Any] = {"format_version": FORMAT_VERSION}
        for key, value in msgspec.to_builtins(self, enc_hook=_convert_numpy_scalar).items():
            stored_fields[key] = list(value) if isinstance(value, tuple) else value
        return {**stored_fields, "trained_on": sorted(self.trained_on)}

    @classmethod
    def from_json(cls, stored_fields: dict[str, Any]) -> "ModelMetadata":
        """Create the metadata from the JSON values of any supported format version.

        Args:
            stored_fields: The result of `to_json`. A missing field gets its default.

        Returns:
            The metadata, migrated to the current version.

        Raises:
            UatrError: If a newer release wrote `stored_fields`.
            msgspec.ValidationError: If a key is unknown or a value has the wrong type.
        """
        fields = dict(stored_fields)
        version = fields.pop("format_version")
        require_supported_version(version, FORMAT_VERSION, "This model")
        if version == 1:
            fields = _migrate_version_1(fields)
        return msgspec.convert(fields, cls)


def _migrate_version_1(stored_fields: dict[str, Any]) -> dict[str, Any]:
    """Return the version 2 equivalent of the version 1 `stored_fields`."""
    fields = dict(stored_fields)
    fields["training_data_known"] = "heard" in fields
    fields["trained_on"] = fields.pop("heard", ())
    fields["background"] = find_background_class(fields["class_names"])
    fields.pop("novelty", None)  # The vessel detector replaced the novelty score.
    if fields.get("calibration") == "rehearsal":
        fields["calibration"] = "cross-validation"
    return fields


def _convert_numpy_scalar(value: Any) -> Any:
    """Return the NumPy scalar `value` as a Python scalar, which msgspec can encode."""
    if not isinstance(value, np.generic):
        raise TypeError(f"Model metadata must consist of JSON values, got {value!r}.")
    return value.item()
