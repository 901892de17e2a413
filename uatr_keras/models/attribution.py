"""Exact attribution of a prediction to the tokens of a network with a `TokensPooling` head."""

import math
from dataclasses import dataclass

import keras
import numpy as np
from scipy.special import softmax

from uatr_keras.layers import PrototypePooling, ShipClassifier, SoftSplit, TokensPooling
from uatr_keras.models.compiled_model import compile_stages
from uatr_keras.settings import FrontEnd
from uatr_keras.utils.formatting import MAX_LISTED_CLASSES, format_truncated_list
from uatr_keras.utils.validation import require


@dataclass(frozen=True)
class Attribution:
    """The evidence of each token of one segment for one class.

    Attributes:
        label: The class name.
        probability: The model's probability of the class.
        evidence: `(time, frequency)`. The contribution of each token to the logit of the class,
            minus its mean contribution to the logits of all classes.
        spectrogram: The log-Mel spectrogram of the segment, `(frames, bands)`.
        frame_edges: The token boundaries on the time axis, as frame indices `(time + 1,)`.
        band_edges: The token boundaries on the frequency axis, as band indices `(frequency + 1,)`.
        front_end: The settings that produced `spectrogram`.
    """

    label: str
    probability: float
    evidence: np.ndarray
    spectrogram: np.ndarray
    frame_edges: np.ndarray
    band_edges: np.ndarray
    front_end: FrontEnd


def validate_attribution_target(model: ShipClassifier, label: str | None) -> None:
    """Raise `UatrError` unless `model` has a `TokensPooling` head and `label` is None or valid."""
    architecture = model.record.architecture
    has_tokens_pooling = architecture is not None and any(
        layer.name == "head" and isinstance(layer, TokensPooling)
        for layer in model.get_layer("network_alone").layers
    )
    require(
        has_tokens_pooling,
        "explain requires a model with tokens pooling (uatr-transformer or ast-tp), got "
        f"{architecture.model if architecture else 'a custom network'}.",
    )
    require(
        label is None or label in model.class_names,
        f"--label must be one of {format_truncated_list(model.class_names, MAX_LISTED_CLASSES)}, "
        f"got {label!r}.",
    )


def compute_attribution(
    model: ShipClassifier, waveform: np.ndarray, label: str | None = None
) -> Attribution:
    """Attribute the network's logit of one class to the tokens of one segment.

    Args:
        model: A classifier that `validate_attribution_target` accepts.
        waveform: One segment `(samples,)` at `model.sample_rate`.
        label: The class to attribute. None selects the most probable class.

    Returns:
        The attribution. Its evidence excludes the linear model, and its probability includes it.
    """
    predict_stages = compile_stages(
        model, ["spectrogram", "features", "probabilities"], max_segments=1
    )
    outputs = predict_stages([waveform])
    probabilities = outputs["probabilities"][0]
    class_index = model.class_names.index(label) if label else int(probabilities.argmax())

    network = model.get_layer("network_alone")
    contributions = _compute_class_contributions(network, outputs["features"])
    evidence = contributions[..., class_index] - contributions.mean(axis=-1)
    time_steps, frequency_steps = evidence.shape
    return Attribution(
        label=model.class_names[class_index],
        probability=float(probabilities[class_index]),
        evidence=evidence,
        spectrogram=outputs["spectrogram"][0],
        frame_edges=_compute_token_edges(network, time_steps),
        band_edges=_compute_token_edges(network, frequency_steps),
        front_end=model.front_end,
    )


def _compute_class_contributions(network: keras.Model, features: np.ndarray) -> np.ndarray:
    """Return the contributions `(time, frequency, classes)` of the batch of one `features` map.

    Each prototype is weighted by its softmax weight within its class.
    """
    head = network.get_layer("head")
    contributions = head.compute_contributions(features)[0]
    pooling = network.layers[-1]
    if not isinstance(pooling, PrototypePooling):
        return contributions
    logits = contributions.sum(axis=(0, 1)) + head.convolution.bias.numpy()
    weighted_logits = logits.reshape(pooling.num_classes, -1) + pooling.log_weights.numpy()
    prototype_weights = softmax(weighted_logits, axis=-1)
    contributions = contributions.reshape(*contributions.shape[:2], *prototype_weights.shape)
    return (contributions * prototype_weights).sum(axis=-1)


def _compute_token_edges(network: keras.Model, token_count: int) -> np.ndarray:
    """Return the spectrogram indices of the boundaries of `token_count` tokens along one axis."""
    soft_splits = [layer for layer in network.layers if isinstance(layer, SoftSplit)]
    total_stride = math.prod(layer.stride for layer in soft_splits)
    input_split = soft_splits[0]
    # An unpadded patch extends beyond its stride by the same distance on both sides.
    offset = 0 if input_split.padding else (input_split.kernel_size - total_stride) // 2
    return offset + total_stride * np.arange(token_count + 1)
