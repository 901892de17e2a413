"""Detection and imputation of the Mel bands above a recording's low-pass cutoff.

A resampled file does not state its original sample rate, so the cutoff is found in the spectrum.
A recorder's anti-alias filter causes a level drop that does not occur in underwater sound: the
level falls within a few bands and stays low in all higher bands.
"""

import functools

import numpy as np
from keras import ops

from uatr_keras.layers.base import Tensor

# 12 dB in natural-log units. A quiet segment with dither above its cutoff still drops by 18 dB.
_MIN_CUTOFF_DROP = 12 * np.log(10) / 10


def compute_cutoff_width(num_bands: int) -> int:
    """Return how many of `num_bands` Mel bands an anti-alias filter's transition may span.

    The result corresponds to about an eighth of the cutoff frequency.
    """
    return max(round(num_bands / 20), 2)


def detect_present_bands(spectra: Tensor, searched_bands: int) -> Tensor:
    """Mark the bands of each spectrum that lie below its low-pass cutoff.

    Args:
        spectra: Time-averaged log-Mel spectra `(batch, bands)`.
        searched_bands: Number of lowest bands in which to search for the cutoff.

    Returns:
        A float32 mask `(batch, bands)`: 1 for a band with signal, 0 for a missing band.
    """
    cutoff_width = compute_cutoff_width(searched_bands)
    stopband_width = max(cutoff_width // 3, 2)
    passband_width = max(cutoff_width, 5)
    # In the lowest quarter of the bands, a vessel's spectrum can be as steep as a filter.
    start_band = max(searched_bands // 4, cutoff_width + passband_width)
    candidate_count = searched_bands - start_band
    averaging_matrix, missing_band_matrix = _make_candidate_matrices(
        start_band, searched_bands, spectra.shape[1], stopband_width, cutoff_width
    )
    # The minimum over several bands prevents a single tone from setting the passband level.
    shifted_spectra = (
        spectra[:, start_band - offset : start_band - offset + candidate_count]
        for offset in range(cutoff_width, cutoff_width + passband_width)
    )
    passband_level = functools.reduce(ops.minimum, shifted_spectra)
    # The maximum over all higher bands prevents a notch from counting as a cutoff.
    stopband_level = _compute_suffix_maximum(ops.matmul(spectra, averaging_matrix))
    is_cutoff = ops.cast(ops.greater(passband_level - stopband_level, _MIN_CUTOFF_DROP), "float32")
    return ops.cast(ops.less(ops.matmul(is_cutoff, missing_band_matrix), 0.5), "float32")


def impute_missing_bands(centered_spectrogram: Tensor, present_mask: Tensor) -> Tensor:
    """Fill the missing bands of each segment with the mean of its highest present bands.

    Spectra are smooth, so a segment's deviation from the training mean in its highest present
    bands is the best estimate of its deviation in the bands above.

    Args:
        centered_spectrogram: Log-Mel spectrograms `(batch, frames, bands)` minus the training mean.
        present_mask: `(batch, bands)`, 1 for a present band and 0 for a missing one.

    Returns:
        `(batch, frames, bands)`, equal to `centered_spectrogram` in the present bands.
    """
    cutoff_width = compute_cutoff_width(present_mask.shape[1])
    shifted_mask = ops.pad(present_mask[:, cutoff_width:], ((0, 0), (0, cutoff_width)))
    edge_mask = ops.expand_dims(present_mask - shifted_mask, 1)
    mean_spectra = ops.mean(centered_spectrogram, axis=1, keepdims=True)
    edge_sum = ops.sum(mean_spectra * edge_mask, axis=2, keepdims=True)
    present_mask = ops.expand_dims(present_mask, 1)
    fill_value = edge_sum / ops.maximum(ops.sum(edge_mask, axis=2, keepdims=True), 1.0)
    return centered_spectrogram * present_mask + fill_value * (1 - present_mask)


def _compute_suffix_maximum(values: Tensor) -> Tensor:
    """Return the reverse cumulative maximum of `values` along axis 1.

    The scan doubles its stride and uses only slices, which every export format supports.
    """
    for exponent in range((values.shape[1] - 1).bit_length()):
        stride = 1 << exponent
        pairwise_maximum = ops.maximum(values[:, :-stride], values[:, stride:])
        values = ops.concatenate([pairwise_maximum, values[:, -stride:]], axis=1)
    return values


def _make_candidate_matrices(
    start_band: int, stop_band: int, num_bands: int, stopband_width: int, cutoff_width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Create the matrices for the candidate cutoffs from `start_band` up to `stop_band`.

    Returns:
        A matrix `(bands, candidates)` that averages the `stopband_width` bands from each
        candidate upward, and a matrix `(candidates, bands)` that is 1 for each band that a cutoff
        at the candidate removes.
    """
    band, candidate = np.ogrid[:num_bands, start_band:stop_band]
    is_averaged = (band >= candidate) & (band < np.minimum(candidate + stopband_width, stop_band))
    is_removed = (band >= candidate - cutoff_width // 2).T
    return (is_averaged / is_averaged.sum(axis=0)).astype("float32"), is_removed.astype("float32")
