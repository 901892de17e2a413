"""The base class, type aliases and helpers that all layers share.

Every `call` also accepts symbolic tensors, for which it uses only `keras.ops` and built-in layers.
The export relies on this to trace each layer into a model that does not depend on this package.
"""

from typing import Any, ClassVar

import keras

Tensor = Any
Shape = tuple[Any, ...]

register_layer = keras.saving.register_keras_serializable(package="uatr_keras")

# PyTorch's default, which the paper's predecessors use. The default of Keras is 1e-3.
_LAYER_NORM_EPSILON = 1e-5


class Layer(keras.Layer):
    """A layer that validates the rank of its input.

    Attributes:
        input_axes: The axis names of the input, such as "(batch, samples)". The number of names is
            the required rank. The error for another rank includes the names.
    """

    input_axes: ClassVar[str]

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        input_rank = self.input_axes.count(",") + 1
        self.input_spec = keras.InputSpec(ndim=input_rank, name=self.input_axes)


def flatten_layers(model: keras.Layer) -> list[keras.Layer]:
    """Return `model` followed by all of its nested layers. Keras has no public equivalent."""
    return model._flatten_layers()


def make_layer_norm(name: str, dtype: Any = None) -> keras.Layer:
    """Create a `LayerNormalization` with PyTorch's epsilon.

    Args:
        name: The layer name.
        dtype: A Keras dtype policy or its name. None selects the global policy.

    Returns:
        The unbuilt layer.
    """
    return keras.layers.LayerNormalization(epsilon=_LAYER_NORM_EPSILON, dtype=dtype, name=name)
