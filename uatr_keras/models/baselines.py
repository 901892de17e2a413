"""The bodies of the baseline models.

Each function maps the scaled spectrogram `(batch, frames, bands, 1)` to features `(batch, width)`.
"""

from collections.abc import Callable

import keras

from uatr_keras.layers.base import Tensor
from uatr_keras.utils.validation import require

_MIN_APPLICATION_INPUT_SIZE = 32
# The paper does not state the layer sizes of its CRNN.
_CRNN_FILTER_COUNTS = (32, 64, 128, 256)
_CRNN_LSTM_UNITS = 256


def build_efficientnet(image: Tensor) -> Tensor:
    """Apply an untrained EfficientNet-B0 to `image`."""
    # EfficientNet expects pixel values from 0 to 255, and divides its input by 255.
    pixels = keras.layers.Rescaling(255.0)(image)
    return _build_keras_application(pixels, keras.applications.EfficientNetB0)


def build_mobilenet(image: Tensor) -> Tensor:
    """Apply an untrained MobileNetV2 to `image`."""
    return _build_keras_application(image, keras.applications.MobileNetV2)


def build_crnn(image: Tensor) -> Tensor:
    """Apply four convolution blocks to `image`, then an LSTM over time, and average its outputs."""
    x = image
    for filter_count in _CRNN_FILTER_COUNTS:
        x = keras.layers.Conv2D(filter_count, 3, padding="same", use_bias=False)(x)
        x = keras.layers.ReLU()(keras.layers.BatchNormalization()(x))
        x = keras.layers.MaxPooling2D()(x)
    x = keras.layers.Reshape((x.shape[1], -1))(x)
    x = keras.layers.LSTM(_CRNN_LSTM_UNITS, return_sequences=True)(x)
    return keras.layers.GlobalAveragePooling1D()(x)


def compute_mean_spectrum(image: Tensor) -> Tensor:
    """Average `image` over time, which gives the linear baseline's features `(batch, bands)`."""
    return keras.ops.mean(image, axis=(1, 3))


def _build_keras_application(image: Tensor, constructor: Callable[..., keras.Model]) -> Tensor:
    """Apply the `keras.applications` model of `constructor` to `image`, without its classifier."""
    _, frame_count, band_count, _ = image.shape
    require(
        min(frame_count, band_count) >= _MIN_APPLICATION_INPUT_SIZE,
        f"{constructor.__name__} requires at least {_MIN_APPLICATION_INPUT_SIZE} frames and "
        f"{_MIN_APPLICATION_INPUT_SIZE} bands, got {frame_count} frames and {band_count} bands. "
        "Increase --segment-s or --num-bands.",
    )
    cnn = constructor(include_top=False, weights=None, input_shape=image.shape[1:], pooling="avg")
    return cnn(image)
