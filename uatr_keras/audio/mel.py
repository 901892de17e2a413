"""The Mel filter bank of a front end, on the HTK scale. The tests compare it with librosa's."""

import numpy as np

from uatr_keras.settings import FrontEnd

# The HTK formula: mel = 2595 * log10(1 + hz / 700).
_MEL_SCALE = 2595
_MEL_BREAK_HZ = 700


def _compute_band_edges_hz(front_end: FrontEnd) -> np.ndarray:
    """Return `num_bands + 2` frequencies that are evenly spaced on the Mel scale."""
    limits_hz = np.array([front_end.min_hz, front_end.top_hz])
    min_mel, max_mel = _MEL_SCALE * np.log10(1 + limits_hz / _MEL_BREAK_HZ)
    edges_mel = np.linspace(min_mel, max_mel, front_end.num_bands + 2)
    return _MEL_BREAK_HZ * (10 ** (edges_mel / _MEL_SCALE) - 1)


def compute_band_centers_hz(front_end: FrontEnd) -> np.ndarray:
    """Return the peak frequency of each Mel filter of `front_end`, with shape `(bands,)`."""
    return _compute_band_edges_hz(front_end)[1:-1]


def compute_mel_filter_bank(front_end: FrontEnd) -> np.ndarray:
    """Return the triangular filters of `front_end` as float32, with shape `(fft_bins, bands)`."""
    edges_hz = _compute_band_edges_hz(front_end)
    widths_hz = np.diff(edges_hz)
    bins_hz = np.fft.rfftfreq(front_end.fft_samples, 1 / front_end.sample_rate)[:, None]
    rising_slopes = (bins_hz - edges_hz[:-2]) / widths_hz[:-1]
    falling_slopes = (edges_hz[2:] - bins_hz) / widths_hz[1:]
    return np.maximum(np.minimum(rising_slopes, falling_slopes), 0).astype(np.float32)
