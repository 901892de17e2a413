"""Construction and validation of custom networks.

The user supplies the body: a function from the scaled spectrogram to features.
"""

import inspect
import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import keras
import msgspec
import numpy as np

from uatr_keras.errors import UatrError
from uatr_keras.layers import ShipClassifier
from uatr_keras.layers.base import Tensor
from uatr_keras.layers.kernels.recurrent import disable_cudnn_rnn
from uatr_keras.models.custom_objects import iter_config_entries, resolve_custom_objects
from uatr_keras.models.registry import build_network, enter_build_scope
from uatr_keras.runtime.user_modules import import_user_module
from uatr_keras.settings import Architecture, Settings
from uatr_keras.storage.hashing import hash_json
from uatr_keras.utils.formatting import get_last_line
from uatr_keras.utils.validation import require

# The `model` setting of a network from a `ShipClassifier` that the user constructed.
EXTERNAL_ARCHITECTURE = "hand-built"

_MAX_CAUSE_LENGTH = 300
# Signatures are stored in `run.json`, so these values must not change.
_PROBE_BATCH_SIZE = 2
_PROJECTION_COUNT = 4


def import_function(name: str) -> Callable[[Tensor], Tensor]:
    """Import the function that `name` specifies as `MODULE:FUNCTION`.

    Raises:
        UatrError: If the module cannot be imported or has no such function.
    """
    module_name, _, function_name = name.rpartition(":")
    function: Any = getattr(import_user_module(module_name), function_name, None)
    require(
        callable(function),
        f"The module {module_name} has no function named {function_name}. Check --model {name}.",
    )
    return function


def build_body(function: Any, settings: Settings) -> keras.Model:
    """Build the body of a custom network, and verify that it can be saved and loaded.

    Args:
        function: A callable from the scaled spectrogram `(batch, frames, bands, 1)` to features
            `(batch, width)`, or a class whose instances are such callables.
        settings: Provides the spectrogram shape, the seed and the model name for error messages.

    Returns:
        The body, as deserialized from its config.

    Raises:
        UatrError: If `function` has the wrong signature or result, or if the body changes when it
            is serialized or is not deterministic in inference.
    """
    model_name = settings.architecture.model
    with enter_build_scope(settings.splitting.seed):
        image = keras.Input((*settings.front_end.shape, 1), name="scaled_spectrogram")
        if inspect.isclass(function):
            function = function()
        try:
            inspect.signature(function).bind(image)
        except TypeError:
            raise UatrError(f"{model_name} must take one argument, the spectrogram.") from None
        features = function(image)

    requirement = f"{model_name} must apply its layers to its argument and return the output tensor"
    require(
        isinstance(features, keras.KerasTensor), f"{requirement}, got a {type(features).__name__}."
    )
    require(
        len(features.shape) == 2 and features.shape[1] is not None,
        f"{model_name} must return features (batch, n), got shape {features.shape}. "
        "End it with a layer such as GlobalAveragePooling2D or Flatten.",
    )
    with enter_build_scope(settings.splitting.seed):
        try:
            body = keras.Model(image, features, name="body")
        except ValueError as error:
            raise UatrError(
                f"{requirement}. It must not create a keras.Input. Keras error: {error}"
            ) from None
        return _clone_and_verify_body(body, model_name)


def clone_body(
    body: keras.Model, dtype: str = "float32", model_name: str = "The network"
) -> keras.Model:
    """Rebuild `body` from its config, as loading does, and copy its weights.

    Args:
        body: A Functional model.
        dtype: The name of the dtype policy for all layers of the clone.
        model_name: The name of the model, for error messages.

    Returns:
        A model that shares no variables with `body`.

    Raises:
        UatrError: If `body` cannot be serialized or deserialized.
    """
    try:
        config = _serialize_body(body)
        for entry in iter_config_entries(config):
            if entry.get("class_name") == "DTypePolicy":
                entry["config"]["name"] = dtype
        custom_objects = resolve_custom_objects(config, model_name)
        clone = keras.saving.deserialize_keras_object(config, custom_objects)
        clone.set_weights(body.get_weights())
    except (NotImplementedError, TypeError, ValueError) as error:
        cause = get_last_line(str(error))[:_MAX_CAUSE_LENGTH]
        raise UatrError(
            f"{model_name} cannot be loaded from its config. Each custom layer must accept "
            f"**kwargs and return its arguments from get_config. Keras error: {cause}"
        ) from error
    return clone


def compute_output_signature(body: keras.Model) -> list[float]:
    """Summarize the function that `body` computes, to detect changes that its config omits.

    Returns:
        Four random projections of the features for a fixed input and the sum of the layers'
        losses, first in inference mode and then in training mode.
    """
    signature = []
    for training in (False, True):
        features, _, losses = _call_on_probe_input(body, None, training=training)
        signature += _project_features(features)
        signature.append(sum(float(keras.ops.sum(loss)) for loss in losses))
    return signature


def are_signatures_close(
    first_signature: Sequence[float], second_signature: Sequence[float]
) -> bool:
    """Return whether `first_signature` and `second_signature` differ only by rounding errors."""
    return bool(
        np.allclose(first_signature, second_signature, rtol=2e-3, atol=1e-5, equal_nan=True)
    )


def hash_network_config(body: keras.Model) -> str:
    """Hash the layers of `body` and their settings, independently of layer names and weights."""
    config = _serialize_body(body)
    # Default layer names come from a process-wide counter, and shared object IDs are memory
    # addresses. Replace each name with its order of appearance, and remove the IDs.
    index_by_name: dict[str, int] = {}
    for entry in iter_config_entries(config):
        entry.pop("shared_object_id", None)
        if "class_name" in entry and isinstance(entry.get("config"), dict):
            index_by_name.setdefault(str(entry["config"].get("name")), len(index_by_name))
    return hash_json([index_by_name.get(token, token) for token in json.dumps(config).split('"')])


def convert_to_standard_layout(model: ShipClassifier) -> ShipClassifier:
    """Rebuild a user-constructed `model` with the scaling and head layers that training requires.

    A final linear `Dense` layer with a bias becomes the head. Otherwise the head is the identity.

    Args:
        model: A classifier whose `record.architecture` is None.

    Returns:
        A new classifier with the same predictions and the architecture `EXTERNAL_ARCHITECTURE`.

    Raises:
        UatrError: If the network changes when it is serialized, or is not deterministic.
    """
    network = model.get_layer("network")
    class_count = len(model.class_names)
    output_layer: Any = network.layers[-1] if hasattr(network, "inputs") else None
    if (
        type(output_layer) is keras.layers.Dense
        and output_layer.activation is keras.activations.linear
        and output_layer.use_bias
    ):
        backbone = keras.Model(network.inputs[0], output_layer.input)
        head_weights = output_layer.get_weights()
    else:
        backbone = network
        head_weights = [np.eye(class_count), np.zeros(class_count)]

    image = keras.Input((*model.front_end.shape, 1))
    body = keras.Model(image, backbone(keras.ops.squeeze(image, -1)), name="body")
    body = _clone_and_verify_body(body, "The --init model")
    # Global scaling is the identity until it is fitted, and it is never fitted for this network.
    architecture = Architecture(model=EXTERNAL_ARCHITECTURE, scaling="global", prototypes=1)
    settings = Settings(front_end=model.front_end, architecture=architecture)
    standard_network = build_network(settings, class_count, body=body)
    standard_network.get_layer("head").set_weights(head_weights)
    metadata = msgspec.structs.replace(model.record, architecture=architecture)
    return ShipClassifier(standard_network, **msgspec.structs.asdict(metadata))


def _clone_and_verify_body(body: keras.Model, model_name: str) -> keras.Model:
    """Clone `body`, and raise `UatrError` unless the clone is equivalent and deterministic."""
    clone = clone_body(body, model_name=model_name)
    mismatch_message = (
        f"{model_name} changes when it is saved and loaded, because its config is incomplete. "
        "Give each custom Layer and Model class a get_config that returns all of its arguments, "
        "and pass settings to constructors instead of setting attributes afterward."
    )
    require(
        len(clone.trainable_variables) == len(body.trainable_variables)
        and len(clone.non_trainable_variables) == len(body.non_trainable_variables),
        mismatch_message,
    )
    # Unlike the weights, the variables include the states of the seed generators.
    for source_variable, clone_variable in zip(body.variables, clone.variables, strict=True):
        clone_variable.assign(source_variable.value)
    require(
        are_signatures_close(compute_output_signature(body), compute_output_signature(clone)),
        mismatch_message,
    )

    first_features, updated_state, _ = _call_on_probe_input(clone, None, training=False)
    second_features, _, _ = _call_on_probe_input(clone, updated_state, training=False)
    require(
        are_signatures_close(_project_features(first_features), _project_features(second_features)),
        f"{model_name} is not deterministic with training=False, so its metrics would not be "
        "reproducible. Sample random numbers only if `training` is true, and do not pass "
        "training=True to a layer.",
    )
    return clone


def _call_on_probe_input(
    body: keras.Model, non_trainable_values: list | None, *, training: bool
) -> tuple[Any, list, list]:
    """Call `body` statelessly on a fixed random input.

    Args:
        body: The model. Its variables are not modified.
        non_trainable_values: The state to use, or None for the current state of `body`.
        training: The `training` argument of the call.

    Returns:
        The features, the updated non-trainable values and the losses.
    """
    disable_cudnn_rnn(body)
    image_shape = (_PROBE_BATCH_SIZE, *body.input_shape[1:])
    image = np.random.default_rng(0).standard_normal(image_shape, np.float32)
    trainable_values = [variable.value for variable in body.trainable_variables]
    if non_trainable_values is None:
        non_trainable_values = [variable.value for variable in body.non_trainable_variables]
    with jax.default_matmul_precision("float32"):
        return body.stateless_call(
            trainable_values,
            non_trainable_values,
            keras.ops.convert_to_tensor(image),
            training=training,
            return_losses=True,
        )


def _project_features(features: Tensor) -> list[float]:
    """Project the flattened `features` onto fixed random directions."""
    values = keras.ops.convert_to_numpy(features).astype(float).ravel()
    directions = np.random.default_rng(0).standard_normal((_PROJECTION_COUNT, len(values)))
    return (directions @ values / len(values) ** 0.5).tolist()


def _serialize_body(body: keras.Model) -> dict[str, Any]:
    """Return the config of `body` after a JSON round trip, as a saved file contains it."""
    return json.loads(json.dumps(keras.saving.serialize_keras_object(body)))
