"""Fitting the network's input scaling to the training data."""

import keras
import numpy as np

from uatr_keras.training.bandwidth import center_present_bands
from uatr_keras.training.feature_store import FeatureStore

_BAND_SCALING_STD = 1.0
_GLOBAL_SCALING_STD = 0.5  # The value in the UATR-Transformer paper.
_VARIANCE_EPSILON = 1e-12


def subtract_mean_level(spectra: np.ndarray) -> np.ndarray:
    """Subtract from each of `spectra`, `(segments, bands)`, its mean over bands, in float64."""
    return spectra.astype(np.float64) - spectra.mean(axis=1, keepdims=True)


def center_spectra(spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Subtract each segment's level and each band's mean from `spectra`, `(segments, bands)`.

    Returns:
        The band means, `(bands,)`, and the centered spectra.
    """
    relative_spectra = subtract_mean_level(spectra)
    band_means = relative_spectra.mean(axis=0)
    return band_means, relative_spectra - band_means


def fit_scaling(
    scaling: keras.Layer,
    features: FeatureStore,
    segment_indices: np.ndarray,
    usable_band_mask: np.ndarray | None,
) -> None:
    """Assign the `mean` and `gain` of `scaling` from the statistics of the training segments.

    Band scaling centers each band, for an overall standard deviation of 1. Global scaling
    subtracts one mean from all bands, for a standard deviation of 0.5.

    Args:
        scaling: The network's `Scaling` layer.
        features: The spectra and variances of all segments.
        segment_indices: The indices of the training segments.
        usable_band_mask: A mask `(segments, bands)`, or None if `missing_bands` is off.
    """
    spectra = features.spectra[segment_indices].astype(np.float64)
    valid_mask = True if usable_band_mask is None else usable_band_mask
    if not scaling.remove_level:
        band_means = np.full(spectra.shape[1], spectra.mean(where=valid_mask))
        centered_spectra = spectra - band_means
    elif usable_band_mask is None:
        band_means, centered_spectra = center_spectra(spectra)
    else:
        band_means, centered_spectra = center_present_bands(spectra, usable_band_mask)
    temporal_variance = features.variances[segment_indices].mean()
    spectral_variance = np.mean(centered_spectra**2, where=valid_mask)
    target_std = _BAND_SCALING_STD if scaling.remove_level else _GLOBAL_SCALING_STD
    gain = target_std / np.sqrt(temporal_variance + spectral_variance + _VARIANCE_EPSILON)
    band_mask = (
        np.ones_like(band_means) if usable_band_mask is None else usable_band_mask.any(axis=0)
    )
    scaling.mean.assign(band_means)
    scaling.gain.assign(gain * band_mask)
