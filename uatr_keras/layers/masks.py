"""The paper's time and frequency masking, sampled on the device."""

from typing import Any

import keras
from keras import ops

from uatr_keras.layers.base import Layer, Shape, Tensor, register_layer


@register_layer
class SpectrogramMasks(Layer):
    """Augmentation that zeroes one interval of frames and one of bands in each spectrogram.

    The input and output are `(batch, frames, bands, channels)`. The layer is the identity unless it
    is called with `training=True`. As in torchaudio, the width of an interval is uniform below its
    limit, and its start is uniform.

    Args:
        frame_mask: Exclusive upper limit of the number of masked frames.
        band_mask: Exclusive upper limit of the number of masked bands.
        shuffled_frames: Number of leading frames to permute before masking. The paper uses 0.
        seed: The random seed. None selects a random seed.
        **kwargs: Arguments of `keras.Layer`, such as `name` and `dtype`.
    """

    input_axes = "(batch, frames, bands, channels)"

    def __init__(
        self,
        frame_mask: int,
        band_mask: int,
        *,
        shuffled_frames: int = 0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.frame_mask = frame_mask
        self.band_mask = band_mask
        self.seed = seed
        self.shuffled_frames = shuffled_frames
        self.generator = keras.random.SeedGenerator(seed)

    def call(self, image: Tensor, training: bool = False) -> Tensor:
        if not training:
            return image
        if self.shuffled_frames:
            image = self._shuffle_frames(image)
        _, frame_count, band_count, _ = image.shape
        batch_size = ops.shape(image)[0]
        uniform_samples = keras.random.uniform(
            (batch_size, 4), dtype="float32", seed=self.generator
        )
        retained_frames = _make_interval_mask(
            uniform_samples[:, 0:1], uniform_samples[:, 1:2], frame_count, self.frame_mask
        )
        retained_bands = _make_interval_mask(
            uniform_samples[:, 2:3], uniform_samples[:, 3:4], band_count, self.band_mask
        )
        mask = ops.logical_and(retained_frames[:, :, None, None], retained_bands[:, None, :, None])
        return image * ops.cast(mask, image.dtype)

    def _shuffle_frames(self, image: Tensor) -> Tensor:
        """Permute the first `shuffled_frames` frames of each spectrogram in `image`."""
        frame_count = self.shuffled_frames
        batch_size = ops.shape(image)[0]
        sort_keys = keras.random.uniform((batch_size, frame_count, 1, 1), seed=self.generator)
        permutation = ops.argsort(sort_keys, axis=1)
        permuted_frames = ops.take_along_axis(image[:, :frame_count], permutation, axis=1)
        return ops.concatenate([permuted_frames, image[:, frame_count:]], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


def _make_interval_mask(
    width_fraction: Tensor, start_fraction: Tensor, axis_length: int, max_width: int
) -> Tensor:
    """Return a mask `(batch, axis_length)` that is False within one interval of each row.

    `width_fraction` and `start_fraction` are uniform samples `(batch, 1)` from [0, 1).
    """
    width = width_fraction * min(max_width, axis_length)
    start = ops.floor(start_fraction * (axis_length - width))
    indices = ops.arange(axis_length, dtype="float32")
    return ops.logical_or(indices < start, indices >= start + ops.floor(width))
