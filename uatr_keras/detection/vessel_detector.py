"""Vessel detection from tonal features. Machinery emits persistent narrow tones at a steady level.

The vessel score is the correlation between the spectral fine structure before and after the center
of a block. Noise of any color or level scores 0, as does a frequency-modulated animal call.
"""

import numpy as np
from scipy import ndimage

from uatr_keras.detection.tonal_features import (
    BIN_WIDTH_HZ,
    BLOCK_DURATION_S,
    LOW_BAND,
    NUM_BINS,
    TonalFeatures,
)

# Four times the standard deviation of the score of pure noise in the low band.
VESSEL_THRESHOLD = 0.3
# The audio duration that a background estimate requires. A third of this duration suffices if the
# recordings span at least twice this duration.
_MIN_BACKGROUND_DURATION_S = 1800
_BACKGROUND_PERCENTILE = 20

_BANDS = (LOW_BAND, slice(LOW_BAND.stop, NUM_BINS))
_BIN_FREQUENCIES_HZ = BIN_WIDTH_HZ * np.arange(NUM_BINS)
# A much wider spectral peak, such as a fish chorus, is not a tone.
_MEDIAN_FILTER_BINS = 30 // BIN_WIDTH_HZ
# The score decreases linearly to 0 as the burstiness increases from this value by 1 dB.
_MAX_STEADY_BURSTINESS_DB = 2.0
# Fine structure with less variance than this, in dB squared, occurs in any sound.
_RIPPLE_VARIANCE = 0.15
_NEIGHBOR_RADIUS_BLOCKS = 3
_POOLING_BLOCKS = 6

# Recorder hum has few lines besides mains harmonics. More lines indicate a stationary vessel.
_MAX_HUM_LINES = 6
_MAINS_FREQUENCIES_HZ = (50, 60)
_LINE_THRESHOLD_DB = 2.0
_STRONG_LINE_THRESHOLD_DB = 6.0


def estimate_background(features: TonalFeatures, elapsed_s: float = 0) -> np.ndarray | None:
    """Estimate the site's background spectrum as a low percentile over time.

    Args:
        features: Blocks from one recorder. They need not be contiguous.
        elapsed_s: Time from the first block to the last, including recording gaps.

    Returns:
        The spectrum `(NUM_BINS,)` in dB, or None if there are too few blocks that are not silent.
    """
    spectra_db = features.half_spectra_db[~features.is_silent].mean(axis=1, dtype=np.float32)
    min_duration_s: float = _MIN_BACKGROUND_DURATION_S
    if elapsed_s >= 2 * _MIN_BACKGROUND_DURATION_S:
        min_duration_s /= 3
    if len(spectra_db) * BLOCK_DURATION_S < min_duration_s:
        return None
    return np.percentile(spectra_db, _BACKGROUND_PERCENTILE, axis=0)


def compute_vessel_scores(
    features: TonalFeatures, background_db: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Compute the vessel score and the tonal level of each block.

    Args:
        features: One or more contiguous blocks.
        background_db: The result of `estimate_background`. If it is not None, recorder hum is
            removed, and lower-level tones are detected by pooling blocks.

    Returns:
        The scores `(blocks,)` from 0 to 1, and the levels `(blocks,)` of the persistent tones in
        dB with an arbitrary reference.
    """
    hum_mask = np.zeros(NUM_BINS, bool) if background_db is None else _find_hum_bins(background_db)
    spectra_db = _fill_masked_bins(features.half_spectra_db.astype(np.float32), hum_mask)
    fine_structure = _extract_fine_structure(spectra_db) * ~hum_mask
    steadiness = np.clip(_MAX_STEADY_BURSTINESS_DB + 1 - features.burstiness_db, 0, 1)
    correlation, covariance = _correlate_spectra(fine_structure[:, 0], fine_structure[:, 1])
    scores = _compute_running_median(steadiness * correlation)

    if background_db is not None and len(features) > _POOLING_BLOCKS:
        dehummed_background_db = _fill_masked_bins(background_db, hum_mask)
        background_structure = _extract_fine_structure(dehummed_background_db) * ~hum_mask
        pooled_spectra = _pool_fine_structure(fine_structure, background_structure)
        correlation, covariance = _correlate_spectra(*pooled_spectra)
        steadiness = ndimage.uniform_filter1d(steadiness, 4 * _POOLING_BLOCKS + 1)
        scores = np.maximum(scores, _compute_running_median(steadiness * correlation))

    # Rain raises the broadband level by as much as it masks the tones, so the sum is unaffected.
    is_in_band = _BIN_FREQUENCIES_HZ[LOW_BAND.start] <= _BIN_FREQUENCIES_HZ
    octave_weights = is_in_band / np.maximum(_BIN_FREQUENCIES_HZ, 1)
    broadband_levels_db = spectra_db.mean(axis=1) @ (octave_weights / octave_weights.sum())
    tone_prominence_db = 5 * np.log10(covariance + _RIPPLE_VARIANCE / 5)
    return scores * ~features.is_silent, broadband_levels_db + tone_prominence_db


def _extract_fine_structure(spectra_db: np.ndarray) -> np.ndarray:
    """Subtract the running median along the last axis of `spectra_db`."""
    margin = _MEDIAN_FILTER_BINS // 2
    padded_db = np.pad(spectra_db, [(0, 0)] * (spectra_db.ndim - 1) + [(margin, margin)], "edge")
    # SciPy's median filter is far faster on a 1-D array.
    envelope_db = ndimage.median_filter(padded_db.ravel(), _MEDIAN_FILTER_BINS)
    return (padded_db - envelope_db.reshape(padded_db.shape))[..., margin:-margin]


def _correlate_spectra(left_spectra: np.ndarray, right_spectra: np.ndarray) -> np.ndarray:
    """Return `(2, rows)`: the row-wise correlation and covariance, each maximized over `_BANDS`."""
    maxima = np.zeros((2, len(left_spectra)))
    for bin_slice in _BANDS:
        centered_left = left_spectra[:, bin_slice] - left_spectra[:, bin_slice].mean(
            axis=1, keepdims=True
        )
        centered_right = right_spectra[:, bin_slice] - right_spectra[:, bin_slice].mean(
            axis=1, keepdims=True
        )
        covariance = (centered_left * centered_right).mean(axis=1)
        std_product = centered_left.std(axis=1) * centered_right.std(axis=1)
        correlation = covariance / (std_product + _RIPPLE_VARIANCE)
        maxima = np.maximum(maxima, [correlation, covariance])
    return maxima


def _compute_running_median(scores: np.ndarray) -> np.ndarray:
    """Return the lower median of each score's neighborhood, because a vessel spans many blocks."""
    padded_scores = np.pad(scores, _NEIGHBOR_RADIUS_BLOCKS, constant_values=np.inf)
    window_length = 2 * _NEIGHBOR_RADIUS_BLOCKS + 1
    neighborhoods = np.sort(np.lib.stride_tricks.sliding_window_view(padded_scores, window_length))
    median_indices = (np.isfinite(neighborhoods).sum(axis=1) - 1) // 2
    return neighborhoods[np.arange(len(scores)), median_indices]


def _pool_fine_structure(
    fine_structure: np.ndarray, background_structure: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the median `fine_structure` of the 30 s before and after each block's center.

    Pooling detects tones at a much lower SNR. It would also amplify the site's
    `background_structure`, so that component is projected out first.
    """
    half_spectra = fine_structure.reshape(-1, NUM_BINS).copy()
    for bin_slice in _BANDS:
        direction = background_structure[bin_slice] / (
            np.linalg.norm(background_structure[bin_slice]) + 1e-6
        )
        half_spectra[:, bin_slice] -= np.outer(half_spectra[:, bin_slice] @ direction, direction)
    filter_length = 2 * _POOLING_BLOCKS + 1
    padded_db = np.pad(half_spectra.T, ((0, 0), (_POOLING_BLOCKS, _POOLING_BLOCKS)), "symmetric")
    medians = ndimage.median_filter(padded_db.ravel(), filter_length).reshape(padded_db.shape).T
    # Centers are clipped near both ends, so that the two sides never have a sample in common.
    center_indices = np.clip(
        1 + 2 * np.arange(len(fine_structure)),
        _POOLING_BLOCKS + 1,
        len(half_spectra) - _POOLING_BLOCKS - 1,
    )
    return medians[center_indices - 1], medians[center_indices + 2 * _POOLING_BLOCKS]


def _find_hum_bins(background_db: np.ndarray) -> np.ndarray:
    """Return a mask of the hum in `background_db`: mains harmonics and a few other strong lines."""
    fine_structure = _extract_fine_structure(background_db)
    line_ids, line_count = ndimage.label(fine_structure > _LINE_THRESHOLD_DB)
    peak_positions = ndimage.maximum_position(fine_structure, line_ids, range(1, line_count + 1))
    peak_bins = np.array(peak_positions, int).ravel()
    is_mains = np.zeros(line_count, bool)
    for mains_hz in _MAINS_FREQUENCIES_HZ:
        offsets_hz = (_BIN_FREQUENCIES_HZ[peak_bins] + mains_hz / 2) % mains_hz - mains_hz / 2
        is_harmonic = np.abs(offsets_hz) <= BIN_WIDTH_HZ
        # Some of a vessel's lines coincide with a harmonic by chance, but not a third of them.
        is_mains |= is_harmonic & (is_harmonic.sum() > line_count / 3)
    is_strong = (fine_structure[peak_bins] > _STRONG_LINE_THRESHOLD_DB) & ~is_mains
    is_hum = is_mains | (is_strong & (is_strong.sum() <= _MAX_HUM_LINES))
    hum_mask = np.isin(line_ids, 1 + np.flatnonzero(is_hum))
    return ndimage.binary_dilation(hum_mask, iterations=2)


def _fill_masked_bins(spectra_db: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Replace each bin selected by `mask` with the value of the nearest unmasked bin."""
    _, nearest_indices = ndimage.distance_transform_edt(mask, return_indices=True)
    return spectra_db[..., nearest_indices[0]]
