"""The registry of architectures, and the construction of a network from an entry."""

import contextlib
import random
from collections.abc import Callable, Iterator
from functools import partial

import keras
import numpy as np

from uatr_keras import layers
from uatr_keras.layers.base import Tensor
from uatr_keras.models import baselines
from uatr_keras.models.transformers import (
    build_ast_tokenizer,
    build_soft_split_tokenizer,
    build_transformer,
)
from uatr_keras.settings import BASELINE_MODEL, Architecture, Settings
from uatr_keras.utils.validation import require

# Maps the scaled spectrogram, the settings and the number of outputs to logits.
ArchitectureBuilder = Callable[[Tensor, Architecture, int], Tensor]

# The total stride of the soft splits. The input of every named network is padded to a multiple.
_PADDING_MULTIPLE = 16


def _add_dense_head(body: Callable[[Tensor], Tensor]) -> ArchitectureBuilder:
    """Create a builder that applies `body` and then a `Dense` head."""

    def build_logits(image: Tensor, architecture: Architecture, num_outputs: int) -> Tensor:
        features = keras.layers.Identity(name="features")(body(image))
        return keras.layers.Dense(num_outputs, dtype="float32", name="head")(features)

    return build_logits


_build_uatr_transformer = partial(build_transformer, build_tokenizer=build_soft_split_tokenizer)
_build_ast = partial(build_transformer, build_tokenizer=build_ast_tokenizer)

TRANSFORMERS: dict[str, ArchitectureBuilder] = {
    "uatr-transformer": partial(_build_uatr_transformer, use_tokens_pooling=True),
    "uatr-transformer-mlp": partial(_build_uatr_transformer, use_tokens_pooling=False),
    "ast": partial(_build_ast, use_tokens_pooling=False),
    "ast-tp": partial(_build_ast, use_tokens_pooling=True),
}
# The fields of `Architecture` that only the Transformers use.
TRANSFORMER_SETTINGS = {
    "hidden_dim",
    "num_layers",
    "num_heads",
    "mlp_ratio",
    "token_dim",
    "patch_norm",
}
ARCHITECTURES: dict[str, ArchitectureBuilder] = {
    **TRANSFORMERS,
    "efficientnet-b0": _add_dense_head(baselines.build_efficientnet),
    "mobilenet-v2": _add_dense_head(baselines.build_mobilenet),
    "crnn": _add_dense_head(baselines.build_crnn),
    BASELINE_MODEL: _add_dense_head(baselines.compute_mean_spectrum),
}


def get_architecture(name: str) -> ArchitectureBuilder:
    """Return the builder of the architecture `name`.

    Raises:
        UatrError: If `name` is not in `ARCHITECTURES`.
    """
    require(
        name in ARCHITECTURES,
        f"--model must be one of {', '.join(ARCHITECTURES)}, or a custom network as "
        f"MODULE:FUNCTION, got {name!r}.",
    )
    return ARCHITECTURES[name]


@contextlib.contextmanager
def enter_build_scope(seed: int, dtype: str = "float32") -> Iterator[None]:
    """Set the global seeds and dtype policy for creating layers, and restore them on exit.

    Keras seeds its initializers from `random`, and `keras.applications` reads the global policy.

    Args:
        seed: The seed of `random` and `np.random`.
        dtype: The name of a Keras dtype policy.
    """
    python_random_state = random.getstate()
    numpy_random_state = np.random.get_state()
    previous_policy = keras.config.dtype_policy()
    random.seed(seed)
    np.random.seed(seed)
    keras.config.set_dtype_policy(dtype)
    try:
        yield
    finally:
        random.setstate(python_random_state)
        np.random.set_state(numpy_random_state)
        keras.config.set_dtype_policy(previous_policy)


def build_network(
    settings: Settings,
    num_classes: int,
    dtype: str = "float32",
    *,
    body: Callable[[Tensor], Tensor] | None = None,
) -> keras.Model:
    """Build an untrained network from log-Mel spectrograms to logits.

    Args:
        settings: Provides the front end, the architecture and the seed of the initial weights.
        num_classes: Number of classes.
        dtype: The name of a Keras dtype policy.
        body: A custom network that replaces the named architecture. It maps the scaled spectrogram
            `(batch, frames, bands, 1)` to features `(batch, width)`.

    Returns:
        A model from `(batch, frames, bands)` to `(batch, num_classes)`. It has layers named
        "scaling", "features" (the input of the head) and "head".

    Raises:
        UatrError: If the architecture is unknown, or the spectrogram is too small for it.
    """
    architecture = settings.architecture
    build_logits = get_architecture(architecture.model) if body is None else _add_dense_head(body)
    with enter_build_scope(settings.splitting.seed, dtype):
        spectrogram = keras.Input(settings.front_end.shape, dtype="float32", name="spectrogram")
        image = layers.Scaling(
            remove_level=architecture.is_baseline or architecture.scaling == "band",
            multiple=_PADDING_MULTIPLE if body is None and not architecture.is_baseline else 1,
            searched_bands=settings.front_end.num_bands if architecture.missing_bands else 0,
            name="scaling",
        )(spectrogram)
        logits = build_logits(image, architecture, num_classes * architecture.prototypes)
        if architecture.prototypes > 1:
            logits = layers.PrototypePooling(num_classes, name="prototypes")(logits)
        return keras.Model(spectrogram, logits, name="network")


def build_linear_ensemble(network: keras.Model, linear_model: keras.Model) -> keras.Model:
    """Build a network that averages the probabilities of `network` and `linear_model`.

    Args:
        network: A result of `build_network`. `ShipClassifier.get_layer("network_alone")` recovers
            it from the ensemble.
        linear_model: The linear baseline, with the same input and output shapes.

    Returns:
        A model from `(batch, frames, bands)` to log probabilities `(batch, classes)`, which shares
        the layers of both arguments.
    """
    baseline = keras.Model(linear_model.input, linear_model.output, name=BASELINE_MODEL)
    stacked_logits = keras.ops.stack([network.output, baseline(network.input)], axis=1)
    log_probabilities = layers.MeanOfModels(name="mean")(stacked_logits)
    return keras.Model(network.input, log_probabilities, name="network")
