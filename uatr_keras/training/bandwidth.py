"""Finding missing high-frequency bands, and preventing bandwidth from predicting the class."""

import keras
import numpy as np

from uatr_keras.layers.band_imputation import compute_cutoff_width, detect_present_bands
from uatr_keras.layers.kernels.sharding import jit_if_jax

# The largest allowed difference between classes in the fraction of segments that contain a band.
_MAX_PRESENCE_DIFFERENCE = 0.25
_CENTERING_ITERATIONS = 10


def find_present_bands(spectra: np.ndarray) -> np.ndarray:
    """Detect the bands that contain signal, with the same test as the model's `Scaling` layer.

    Args:
        spectra: Time-averaged log-Mel spectra, `(segments, bands)`.

    Returns:
        A boolean mask of the same shape.
    """
    detect_bands = jit_if_jax(lambda batch: detect_present_bands(batch, batch.shape[1]))
    return keras.ops.convert_to_numpy(detect_bands(spectra)) > 0


def count_usable_bands(present_bands: np.ndarray, labels: np.ndarray) -> int:
    """Count the lowest bands whose presence does not depend on the class.

    If one class lacks a band much more often than another, its absence predicts the class, and
    random band limiting cannot prevent that. Such a band is excluded for every class.

    Args:
        present_bands: Whether each segment contains each band, `(segments, bands)`.
        labels: Class indices, `(segments,)`.

    Returns:
        The number of bands below the first class-dependent or always empty band, minus a margin.
    """
    presence_by_class = np.array(
        [present_bands[labels == label].mean(axis=0) for label in np.unique(labels)]
    )
    is_biased = np.ptp(presence_by_class, axis=0) > _MAX_PRESENCE_DIFFERENCE
    is_always_empty = presence_by_class.max(axis=0) == 0
    unusable_bands = np.flatnonzero(is_biased | is_always_empty)
    band_count = present_bands.shape[1]
    if not len(unusable_bands):
        return band_count
    return int(unusable_bands[0]) - compute_cutoff_width(band_count) // 2


def center_present_bands(
    spectra: np.ndarray, present_bands: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Subtract each band's mean and each segment's level, ignoring missing bands.

    The level of a band-limited segment depends on the band means, and the means depend on the
    levels, so the two are estimated alternately.

    Args:
        spectra: Time-averaged log-Mel spectra, `(segments, bands)`.
        present_bands: A boolean mask of the same shape.

    Returns:
        The band means, `(bands,)`, and the centered spectra, with zeros in missing bands.
    """
    segment_counts = np.maximum(present_bands.sum(axis=0), 1)
    levels = np.zeros((len(spectra), 1))
    for _ in range(_CENTERING_ITERATIONS):
        band_means = ((spectra - levels) * present_bands).sum(axis=0) / segment_counts
        levels = np.mean(spectra - band_means, axis=1, keepdims=True, where=present_bands)
    return band_means, (spectra - levels - band_means) * present_bands
