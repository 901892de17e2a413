"""Copying Keras variables to and from NumPy arrays."""

from collections.abc import Sequence

import keras
import numpy as np

from uatr_keras.layers.base import Tensor

# The values of a model's `variables`, in order. Unlike `get_weights`, they include seed states.
Weights = tuple[np.ndarray, ...]


def get_variable_values(variables: Sequence[keras.Variable]) -> Weights:
    """Return a NumPy copy of each of `variables`."""
    return tuple(np.array(variable.numpy()) for variable in variables)


def assign_variables(variables: Sequence[keras.Variable], values: Sequence[Tensor]) -> None:
    """Assign each of `values` to the element of `variables` with the same index."""
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
