"""Kernel selection for recurrent layers on a GPU."""

import keras

from uatr_keras.layers.base import flatten_layers


def disable_cudnn_rnn(model: keras.Model) -> None:
    """Make the recurrent layers of `model` use the generic loop instead of cuDNN under JAX.

    The cuDNN kernel does not support bfloat16 and cannot be sharded over devices. Keras does not
    save `use_cudnn`, so a loaded model needs this call again.
    """
    if keras.backend.backend() != "jax":
        return
    for layer in flatten_layers(model):
        if getattr(layer, "use_cudnn", None) == "auto":
            layer.use_cudnn = False
