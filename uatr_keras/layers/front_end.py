"""The layers that convert a waveform to the scaled spectrogram that a network receives."""

import dataclasses
from typing import Any

import numpy as np
from keras import ops

from uatr_keras.audio.mel import compute_mel_filter_bank
from uatr_keras.layers.band_imputation import detect_present_bands, impute_missing_bands
from uatr_keras.layers.base import Layer, Shape, Tensor, register_layer
from uatr_keras.layers.power_spectrum import compute_power_spectrum
from uatr_keras.settings import FrontEnd

_POWER_FLOOR = 1e-10
_FILTER_BLOCK_COUNT = 8


@register_layer
class LogMel(Layer):
    """Log-Mel power spectrogram, always computed in float32.

    Maps waveforms `(batch, samples)` to natural-log power `(batch, frames, bands)`. The mean of
    each waveform is subtracted first. No output depends on another waveform in the batch.

    Args:
        front_end: The sample rate, frame and Mel band settings, as a `FrontEnd` or a dictionary of
            its fields. None selects `FrontEnd()`.
        **kwargs: Arguments of `keras.Layer`, such as `name`. `dtype` is ignored.
    """

    input_axes = "(batch, samples)"

    def __init__(self, front_end: FrontEnd | dict[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        if not isinstance(front_end, FrontEnd):
            front_end = FrontEnd(**(front_end or {}))
        self.front_end = front_end

        padding = front_end.fft_samples - front_end.frame_samples
        hamming_window = np.hamming(front_end.frame_samples + 1)[:-1].astype("float32")
        self.window = np.pad(hamming_window, (padding // 2, padding - padding // 2))
        # A Mel filter covers few FFT bins, so each block of bands multiplies only its nonzero rows.
        filter_bank = compute_mel_filter_bank(front_end)
        self.filter_blocks = tuple(
            _trim_zero_rows(block)
            for block in np.array_split(filter_bank, _FILTER_BLOCK_COUNT, axis=1)
        )

    def call(self, waveform: Tensor) -> Tensor:
        waveform = waveform - ops.mean(waveform, axis=-1, keepdims=True)
        power = compute_power_spectrum(self._extract_frames(waveform) * self.window)
        band_powers = [
            ops.matmul(power[:, :, start_bin : start_bin + len(filters)], filters)
            for start_bin, filters in self.filter_blocks
        ]
        return ops.log(ops.concatenate(band_powers, axis=-1) + _POWER_FLOOR)

    def _extract_frames(self, waveform: Tensor) -> Tensor:
        """Split `waveform` into overlapping frames `(batch, frames, fft_samples)`.

        The waveform is reshaped to rows of one hop, and each frame concatenates consecutive rows.
        This is much faster than a gather.
        """
        fft_samples = self.front_end.fft_samples
        hop_samples = self.front_end.hop_samples
        frame_count = 1 + (waveform.shape[-1] - fft_samples) // hop_samples
        row_count = frame_count + (fft_samples - 1) // hop_samples
        padding = max(row_count * hop_samples - waveform.shape[-1], 0)
        padded_waveform = ops.pad(waveform, ((0, 0), (0, padding)))[:, : row_count * hop_samples]
        rows = ops.reshape(padded_waveform, (-1, row_count, hop_samples))
        frame_slices = [
            rows[:, row_index : row_index + frame_count, : min(hop_samples, fft_samples - offset)]
            for row_index, offset in enumerate(range(0, fft_samples, hop_samples))
        ]
        return ops.concatenate(frame_slices, axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        batch_size, sample_count = input_shape
        frame_count = 1 + (sample_count - self.front_end.fft_samples) // self.front_end.hop_samples
        return batch_size, frame_count, self.front_end.num_bands

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "front_end": dataclasses.asdict(self.front_end)}


@register_layer
class Scaling(Layer):
    """Standardization and zero-padding of a log-Mel spectrogram, always in float32.

    Maps `(batch, frames, bands)` to an image `(batch, padded frames, padded bands, 1)`. The
    non-trainable weights `mean` and `gain` `(bands,)` are fitted to the training split.

    Args:
        remove_level: Whether to subtract the mean of each segment, which makes the output
            independent of the vessel's range and the recorder's gain.
        multiple: Both axes are padded with zeros to a multiple of this value.
        searched_bands: Number of lowest bands in which to search for a low-pass cutoff. Bands above
            the cutoff are imputed from those below it, and bands with a `gain` of 0 are ignored.
            0 disables the search.
        **kwargs: Arguments of `keras.Layer`, such as `name`. `dtype` is ignored.
    """

    input_axes = "(batch, frames, bands)"

    def __init__(
        self,
        *,
        remove_level: bool = False,
        multiple: int = 16,
        searched_bands: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.remove_level = remove_level
        self.multiple = multiple
        self.searched_bands = searched_bands

    def build(self, input_shape: Shape) -> None:
        self.mean = self.add_weight((input_shape[-1],), "zeros", trainable=False, name="mean")
        self.gain = self.add_weight((input_shape[-1],), "ones", trainable=False, name="gain")

    def call(self, spectrogram: Tensor, kept: Tensor = None) -> Tensor:
        """Standardize and pad `spectrogram`.

        Args:
            spectrogram: Log-Mel power `(batch, frames, bands)`.
            kept: An optional mask `(batch, bands)` that is 0 for additional bands to treat as
                missing. Training uses it for augmentation. It requires `searched_bands > 0`.

        Returns:
            The image `(batch, padded frames, padded bands, 1)`.
        """
        if self.searched_bands:
            scaled_spectrogram = self._scale_with_imputation(spectrogram, kept)
        else:
            if self.remove_level:
                spectrogram = spectrogram - ops.mean(spectrogram, axis=(1, 2), keepdims=True)
            scaled_spectrogram = (spectrogram - self.mean.value) * self.gain.value
        frame_padding, band_padding = (-length % self.multiple for length in spectrogram.shape[1:])
        padding = ((0, 0), (0, frame_padding), (0, band_padding))
        return ops.expand_dims(ops.pad(scaled_spectrogram, padding), -1)

    def _scale_with_imputation(self, spectrogram: Tensor, band_mask: Tensor) -> Tensor:
        """Standardize `spectrogram`, imputing the bands that are missing or 0 in `band_mask`."""
        gain = self.gain.value
        centered_spectrogram = spectrogram - self.mean.value
        active_mask = ops.sign(ops.abs(gain))
        mean_spectra = ops.mean(spectrogram, axis=1)
        present_mask = detect_present_bands(mean_spectra, self.searched_bands) * active_mask
        if band_mask is not None:
            present_mask = present_mask * ops.cast(band_mask, "float32")
        imputed_spectrogram = impute_missing_bands(centered_spectrogram, present_mask)
        if self.remove_level:
            band_levels = ops.mean(imputed_spectrogram, axis=1, keepdims=True) * active_mask
            mean_level = ops.sum(band_levels, axis=2, keepdims=True) / ops.sum(active_mask)
            imputed_spectrogram = imputed_spectrogram - mean_level
        return imputed_spectrogram * gain

    def compute_output_shape(self, spectrogram_shape: Shape) -> Shape:
        batch_size, *axis_lengths = spectrogram_shape
        return batch_size, *(length + -length % self.multiple for length in axis_lengths), 1


def _trim_zero_rows(filters: np.ndarray) -> tuple[int, np.ndarray]:
    """Remove the leading and trailing all-zero rows of `filters` `(bins, bands)`.

    Returns:
        The index of the first retained FFT bin, and the retained rows.
    """
    nonzero_bins = np.flatnonzero(filters.any(axis=1)).tolist() or [0]
    start_bin = nonzero_bins[0]
    return start_bin, np.ascontiguousarray(filters[start_bin : nonzero_bins[-1] + 1])
