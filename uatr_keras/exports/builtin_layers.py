"""Replacement of this package's layers with built-in Keras layers, by tracing their `call`."""

from typing import Any

import keras

from uatr_keras.layers import ShipClassifier


def convert_to_builtin_layers(model: ShipClassifier) -> keras.Model:
    """Return an equivalent of `model` that contains no class of this package.

    The result shares the built-in and user-defined layers of `model`.
    """
    return _trace_model(keras.Model(model.input, model.output, name=model.name), {})


def _trace_model(model: keras.Model, traced_by_layer_id: dict[int, keras.Model]) -> keras.Model:
    """Clone the graph of `model`, recursively replacing each layer of this package.

    `traced_by_layer_id` caches the replacements, so that a shared layer stays shared.
    """

    def call_layer(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        is_graph = isinstance(layer, keras.Sequential | keras.Function)
        if not is_graph and not type(layer).__module__.startswith("uatr_keras."):
            return layer(*args, **kwargs)
        if id(layer) not in traced_by_layer_id:
            traced_by_layer_id[id(layer)] = (
                _trace_model(layer, traced_by_layer_id) if is_graph else _trace_layer(layer, args)
            )
        traced_model = traced_by_layer_id[id(layer)]
        inputs = args[0] if len(args) == 1 else list(args)
        return traced_model(inputs, **kwargs) if is_graph else traced_model(inputs)

    if isinstance(model, keras.Sequential):
        model = keras.Model(model.inputs[0], model.outputs[0], name=model.name)
    return keras.models.clone_model(
        model, clone_function=lambda layer: layer, call_function=call_layer
    )


def _trace_layer(layer: keras.Layer, input_tensors: tuple) -> keras.Model:
    """Trace `layer.call` on inputs shaped like `input_tensors` into a separate model.

    A separate model is required because all blocks use the same sublayer names.
    """
    inputs = [keras.Input(tensor.shape[1:], dtype=tensor.dtype) for tensor in input_tensors]
    outputs = layer.call(*inputs)
    return keras.Model(inputs[0] if len(inputs) == 1 else inputs, outputs, name=layer.name)
