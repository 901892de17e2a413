"""The paper's four Transformers: each of two tokenizers with each of two heads.

The example shapes are those of the `paper` preset, without the batch axis.
"""

from collections.abc import Callable

import keras

from uatr_keras import layers
from uatr_keras.layers.base import Tensor, make_layer_norm
from uatr_keras.settings import Architecture


def build_soft_split_tokenizer(image: Tensor, architecture: Architecture) -> Tensor:
    """Apply the UATR-Transformer's tokenizer: three soft splits with attention between them.

        image        512 x 128 x 1
        split_1      128 x 32 x 49
        aggregate_1  128 x 32 x 64
        split_2       64 x 16 x 576
        aggregate_2   64 x 16 x 64
        split_3       32 x 8 x 576

    Args:
        image: The scaled spectrogram `(batch, frames, bands, 1)`.
        architecture: Provides `token_dim` and `patch_norm`.

    Returns:
        Patches `(batch, frames / 16, bands / 16, 9 * token_dim)`.
    """
    token_dim = architecture.token_dim
    patch_norm = architecture.patch_norm
    x = layers.SoftSplit(kernel_size=7, stride=4, padding=2, name="split_1")(image)
    x = layers.TokenAggregation(token_dim, input_norm=patch_norm, name="aggregate_1")(x)
    x = layers.SoftSplit(kernel_size=3, stride=2, padding=1, name="split_2")(x)
    x = layers.TokenAggregation(token_dim, name="aggregate_2")(x)
    return layers.SoftSplit(kernel_size=3, stride=2, padding=1, name="split_3")(x)


def build_ast_tokenizer(image: Tensor, architecture: Architecture) -> Tensor:
    """Apply the tokenizer of AST: 16 x 16 patches that overlap by 6.

    Args:
        image: The scaled spectrogram `(batch, frames, bands, 1)`, such as 512 x 128 x 1.
        architecture: Unused. Both tokenizers have the same signature.

    Returns:
        Patches `(batch, time, frequency, 256)`, such as 50 x 12 x 256.
    """
    return layers.SoftSplit(kernel_size=16, stride=10, padding=0, name="patches")(image)


def build_transformer(
    image: Tensor,
    architecture: Architecture,
    num_outputs: int,
    *,
    build_tokenizer: Callable[[Tensor, Architecture], Tensor],
    use_tokens_pooling: bool,
) -> Tensor:
    """Apply a tokenizer, the Transformer encoder and a head to `image`.

        image       512 x 128 x 1
        tokenizer    32 x 8 x 576
        projection   32 x 8 x 192
        positions   256 x 192
        encoder_N   256 x 192
        features     32 x 8 x 192
        head        num_outputs

    Args:
        image: The scaled spectrogram `(batch, frames, bands, 1)`.
        architecture: The sizes of the tokenizer and the encoder.
        num_outputs: Number of logits.
        build_tokenizer: Maps `image` to patches `(batch, time, frequency, width)`.
        use_tokens_pooling: True selects the `TokensPooling` head. False prepends a [CLS] token,
            whose encoding `(batch, hidden_dim)` is the input of a `Dense` head.

    Returns:
        Float32 logits `(batch, num_outputs)`.
    """
    projection = keras.layers.Dense(architecture.hidden_dim, name="projection")
    token_map = projection(build_tokenizer(image, architecture))

    x = keras.layers.Reshape((-1, architecture.hidden_dim), name="tokens")(token_map)
    if not use_tokens_pooling:
        x = layers.ClassToken(name="class_token")(x)
    x = layers.SinusoidPositions(name="positions")(x)
    for layer_number in range(1, architecture.num_layers + 1):
        x = layers.EncoderBlock(
            architecture.num_heads, mlp_ratio=architecture.mlp_ratio, name=f"encoder_{layer_number}"
        )(x)

    if use_tokens_pooling:
        x = make_layer_norm("final_norm")(x)
        x = keras.layers.Reshape(token_map.shape[1:], name="features")(x)
        return layers.TokensPooling(num_outputs, dtype="float32", name="head")(x)
    x = make_layer_norm("features")(x[:, 0])
    return keras.layers.Dense(num_outputs, dtype="float32", name="head")(x)
