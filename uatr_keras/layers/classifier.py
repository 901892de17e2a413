"""`ShipClassifier`, the model that a run saves as `model.keras`."""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import Any

import keras
import msgspec
import numpy as np

from uatr_keras.artifacts.model_metadata import FORMAT_VERSION, ModelMetadata, find_background_class
from uatr_keras.layers.base import register_layer
from uatr_keras.layers.front_end import LogMel
from uatr_keras.layers.heads import ClassProbabilities
from uatr_keras.layers.kernels.sharding import compile_forward
from uatr_keras.layers.migrations import migrate_classifier_config
from uatr_keras.settings import FrontEnd
from uatr_keras.utils.validation import require

_WEIGHTS_HASH_LENGTH = 16


@register_layer
class ShipClassifier(keras.Model):
    """A Functional model from float32 waveforms to class probabilities.

    The forward pass is:

        waveform       (batch, samples)
        log_mel        (batch, frames, bands)
        network        (batch, classes), logits
        probabilities  (batch, classes)

    `get_layer` also returns submodels that share the weights of this model.

    Args:
        network: A Keras model from log-Mel spectrograms `(batch, frames, bands)` to logits
            `(batch, classes)`.
        class_names: The name of each class, in the order of the logits.
        name: The model name.
        trainable: False freezes all weights.
        **fields: Other fields of `ModelMetadata`, such as `front_end` and `temperature`.

    Attributes:
        record: The `ModelMetadata`.
        is_in_managed_training: Whether this package is training the model on the data that
            `record` lists. If so, `get_config` stores the hash of the current weights.

    Raises:
        UatrError: If `class_names` has duplicates, or `network` has the wrong input or output
            shape or ends in a softmax.

    Example:
        model = ShipClassifier(network, front_end=FrontEnd(), class_names=["cargo", "tug"])
        probabilities = model.predict(waveforms)
    """

    is_in_managed_training = False
    _sharded_forward: Any = None

    def __init__(
        self,
        network: keras.Model,
        *,
        class_names: Sequence[str],
        name: str = "ship_classifier",
        trainable: bool = True,
        **fields: Any,
    ) -> None:
        class_names = tuple(map(str, class_names))
        fields.setdefault("background", find_background_class(class_names))
        metadata = ModelMetadata(class_names=class_names, **fields)
        require(
            len(set(class_names)) == len(class_names),
            f"class_names must be unique, got {list(class_names)}.",
        )
        front_end = metadata.front_end
        _validate_network(network, front_end)

        waveform = keras.Input((front_end.segment_samples,), dtype="float32", name="waveform")
        spectrogram = LogMel(front_end, name="log_mel")(waveform)
        logits = network(spectrogram)
        require(
            tuple(logits.shape[1:]) == (len(class_names),),
            f"network must return logits (batch, {len(class_names)}), one for each class in "
            f"class_names, got {logits.shape}.",
        )
        softmax = ClassProbabilities(metadata.temperature, name="probabilities")
        super().__init__(inputs=waveform, outputs=softmax(logits, waveform), name=name)

        if not trainable:
            self.trainable = False
        if "weights_hash" not in fields:
            metadata = msgspec.structs.replace(metadata, weights_hash=self._hash_weights())
        self.record = metadata

    @property
    def front_end(self) -> FrontEnd:
        """The settings that convert a waveform to a spectrogram."""
        return self.record.front_end

    @property
    def class_names(self) -> list[str]:
        """The name of each class, in the order of the outputs."""
        return list(self.record.class_names)

    @property
    def sample_rate(self) -> int:
        """The sample rate of the input waveforms, in Hz."""
        return self.front_end.sample_rate

    def get_layer(self, name: str | None = None, index: int | None = None) -> keras.Layer:
        """Return a layer, or a submodel that shares the weights of this model.

        Args:
            name: A layer name, or one of these submodels. "network" maps log-Mel spectrograms to
                logits. "network_alone" does so without the linear model, if there is one.
                "embedding" maps each waveform to one vector.
            index: The index of a layer, as an alternative to `name`.

        Returns:
            The layer or submodel.

        Raises:
            ValueError: If there is no such layer.
        """
        if name == "embedding":
            embedding = self.build_stage_outputs()["embedding"]
            return keras.Model(self.input, embedding, name="embedding")
        if name == "network":
            return self.layers[-2]  # By index, because a user's network can have any name.
        if name == "network_alone":
            network = self.get_layer("network")
            if not self.record.with_linear:
                return network
            has_prototypes = any(layer.name == "prototypes" for layer in network.layers)
            output_layer = network.get_layer("prototypes" if has_prototypes else "head")
            return keras.Model(network.input, output_layer.output, name="network_alone")
        return super().get_layer(name, index)

    def build_stage_outputs(self) -> dict[str, keras.KerasTensor]:
        """Trace one forward pass from `self.input`, for building models of its stages.

        Returns:
            The symbolic tensors "spectrogram" `(batch, frames, bands)`, "features" (the input of
            the head), "embedding" `(batch, width)`, "network_logits" `(batch, classes)` without
            the linear model, and "probabilities" `(batch, classes)`.
        """
        network = self.get_layer("network")
        spectrogram = self.get_layer("log_mel")(self.input)
        head_input = _find_head_input(network)
        if head_input is None:
            features = logits = network_logits = network(spectrogram)
        else:
            outputs = [head_input, network.outputs[0], self.get_layer("network_alone").outputs[0]]
            features, logits, network_logits = keras.Model(network.inputs[0], outputs)(spectrogram)
        # A feature map is averaged over time only, because frequency distinguishes vessels.
        pooled_features = keras.ops.mean(features, axis=1) if len(features.shape) > 2 else features
        return {
            "spectrogram": spectrogram,
            "features": features,
            "embedding": keras.ops.reshape(
                pooled_features, (-1, math.prod(pooled_features.shape[1:]))
            ),
            "network_logits": network_logits,
            "probabilities": self.get_layer("probabilities")(logits, self.input),
        }

    def update_provenance_from_weights(self, was_compiled: bool = False) -> None:
        """Clear `record.training_data_known` if the weights differ from `record.weights_hash`.

        Changed weights were trained on data that `record` does not list. The hash is updated.

        Args:
            was_compiled: Whether the model was saved after `compile`, which `fit` requires. Format
                version 1 has no hash, so this is its only evidence of further training.
        """
        weights_hash = self._hash_weights()
        if self.record.weights_hash:
            is_unchanged = self.record.weights_hash == weights_hash
        else:
            is_unchanged = not was_compiled
        self.record = msgspec.structs.replace(
            self.record,
            weights_hash=weights_hash,
            training_data_known=self.record.training_data_known and is_unchanged,
        )

    def _hash_weights(self) -> str:
        hasher = hashlib.sha256()
        for weight in self.get_weights():
            hasher.update(np.asarray(weight).tobytes())
        return hasher.hexdigest()[:_WEIGHTS_HASH_LENGTH]

    def _is_sharded_prediction_enabled(self) -> bool:
        """Return whether the backend is JAX and the user has not configured how Keras executes."""
        return (
            keras.backend.backend() == "jax"
            and self.steps_per_execution == 1
            and not self.run_eagerly
            and not keras.distribution.distribution()
        )

    def make_predict_function(self, force: bool = False) -> None:
        """Prepare prediction. Keras calls this, and `force` discards the compiled function."""
        if self.predict_function is not None and not force:
            return
        self._sharded_forward = None
        if not self._is_sharded_prediction_enabled():
            super().make_predict_function(force)
            return
        self._sharded_forward = compile_forward(self, math.prod(self.front_end.shape))
        # The function is jitted already. An outer `jit` cannot take its compiler options, and
        # would commit the weights to the devices of the first batch.
        jit_compile = self.jit_compile
        self.jit_compile: Any = False
        try:
            super().make_predict_function(force)
        finally:
            self.jit_compile = jit_compile

    def predict_step(self, *args: Any) -> Any:
        """Predict one batch. Keras passes `args`, which are `(state, data)` under JAX."""
        if self._sharded_forward is None:
            return super().predict_step(*args)
        state, data = args
        _, non_trainable_values = state
        return self._sharded_forward(state, keras.tree.flatten(data)[0]), non_trainable_values

    def predict_on_batch(self, x: Any) -> np.ndarray:
        """Return the probabilities `(batch, classes)` for the waveforms `x` `(batch, samples)`.

        The Keras implementation reassigns every weight afterward, which takes a third of its time.
        """
        self.make_predict_function()
        if self._sharded_forward is None or not isinstance(x, np.ndarray):
            return super().predict_on_batch(x)
        state = (
            [variable.value for variable in self.trainable_variables],
            [variable.value for variable in self.non_trainable_variables],
        )
        return np.array(self._sharded_forward(state, x))

    def get_config(self) -> dict[str, Any]:
        weights_hash = self.record.weights_hash
        if self.is_in_managed_training:
            weights_hash = self._hash_weights()
        metadata = msgspec.structs.replace(
            self.record,
            weights_hash=weights_hash,
            training_data_known=self.record.training_data_known and bool(weights_hash),
        )
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "trainable": self.trainable,
            "network": keras.saving.serialize_keras_object(self.get_layer("network")),
            # A single string, because Keras serializes long lists slowly.
            "record": json.dumps(metadata.to_json()),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "ShipClassifier":
        """Rebuild a classifier from `config` of any supported version, with `custom_objects`."""
        network_config, metadata = migrate_classifier_config(config)
        return cls(
            keras.saving.deserialize_keras_object(network_config, custom_objects),
            name=config["name"],
            trainable=config["trainable"],
            **msgspec.structs.asdict(metadata),
        )


def _validate_network(network: keras.Model, front_end: FrontEnd) -> None:
    """Raise `UatrError` unless `network` maps the spectrograms of `front_end` to logits."""
    if not hasattr(network, "inputs"):  # A subclassed model has no graph to inspect.
        return
    input_shape = network.inputs[0].shape
    is_compatible = len(input_shape) == 3 and all(
        actual_length in (None, expected_length)
        for actual_length, expected_length in zip(input_shape[1:], front_end.shape, strict=True)
    )
    require(
        is_compatible,
        f"network must accept spectrograms (batch, {front_end.num_frames}, {front_end.num_bands}), "
        f"the frames and bands of front_end with no channel axis, got {input_shape}.",
    )
    output_layer = network.layers[-1]
    require(
        not isinstance(output_layer, keras.layers.Softmax)
        and getattr(output_layer, "activation", None) is not keras.activations.softmax,
        f"network must return logits, but it ends in a softmax (layer {output_layer.name!r}). "
        "Remove the softmax, because ShipClassifier adds one.",
    )


def _find_head_input(network: keras.Model) -> keras.KerasTensor | None:
    """Return the output of the layer "features", or else the input of a final `Dense` layer.

    Return None if `network` has neither.
    """
    if not hasattr(network, "inputs"):  # A subclassed model has no graph to inspect.
        return None
    for layer in network.layers:
        if layer.name == "features":
            return layer.output
    output_layer = network.layers[-1]
    return output_layer.input if type(output_layer) is keras.layers.Dense else None
