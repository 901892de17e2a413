"""Plots of a log-Mel spectrogram, alone or with the evidence for a class."""

from typing import TYPE_CHECKING, Any

import numpy as np

from uatr_keras.audio.mel import compute_band_centers_hz
from uatr_keras.reports.plots import create_figure, encode_png

if TYPE_CHECKING:
    from uatr_keras.models.attribution import Attribution

_DB_PER_LOG_POWER = 10 / np.log(10)
# Silence and empty bands are at the power floor of `LogMel`.
_FLOOR_DB = -100
_COLOR_RANGE_PERCENTILES = (2, 99.8)
_MIN_TICK_SPACING_FRACTION = 1 / 16


def draw_spectrogram(
    axes: Any,
    log_mel: np.ndarray,
    time_range_s: tuple[float, float],
    band_centers_hz: np.ndarray,
    colormap: str,
) -> Any:
    """Draw a spectrogram in decibels, with evenly spaced bands that are labeled in hertz.

    Args:
        axes: The Matplotlib axes to draw on.
        log_mel: Natural-log power `(frames, bands)`.
        time_range_s: The times of the left and right edges, in seconds.
        band_centers_hz: The center frequency of each band, `(bands,)`.
        colormap: The name of a Matplotlib colormap.

    Returns:
        The `AxesImage`, for a color bar.
    """
    power_db = log_mel.T.astype(float) * _DB_PER_LOG_POWER
    signal_db = power_db[power_db > _FLOOR_DB + 1]
    if signal_db.size:
        min_db, max_db = np.percentile(signal_db, _COLOR_RANGE_PERCENTILES)
    else:
        min_db, max_db = _FLOOR_DB, 0
    image = axes.imshow(
        power_db,
        origin="lower",
        aspect="auto",
        extent=(*time_range_s, -0.5, len(band_centers_hz) - 0.5),
        cmap=colormap,
        vmin=min_db,
        vmax=max_db,
    )
    tick_labels = _compute_frequency_ticks(band_centers_hz)
    axes.set_yticks(list(tick_labels), list(tick_labels.values()))
    axes.set_ylabel("Frequency (Hz)")
    return image


def plot_explanation(attribution: "Attribution", start_s: float, title: str) -> bytes:
    """Plot a spectrogram beside a copy that is overlaid with the evidence of each token.

    Args:
        attribution: The spectrogram, the evidence and the token boundaries.
        start_s: The start of the window in its file, in seconds.
        title: The figure title.

    Returns:
        The PNG file's content.
    """
    front_end = attribution.front_end
    band_centers_hz = compute_band_centers_hz(front_end)
    hop_s = front_end.hop_samples / front_end.sample_rate
    # Each frame is drawn one hop wide, centered on its FFT window.
    left_edge_s = start_s + (front_end.fft_samples / front_end.sample_rate - hop_s) / 2
    time_range_s = (left_edge_s, left_edge_s + front_end.num_frames * hop_s)
    log_mel = attribution.spectrogram

    with create_figure(11, 4.6, title) as figure:
        spectrogram_axes, evidence_axes = figure.subplots(1, 2, sharex=True)
        image = draw_spectrogram(spectrogram_axes, log_mel, time_range_s, band_centers_hz, "magma")
        figure.colorbar(image, label="Power (dB, arbitrary reference)")

        draw_spectrogram(evidence_axes, log_mel, time_range_s, band_centers_hz, "gray")
        max_evidence = np.abs(attribution.evidence).max() or 1
        mesh = evidence_axes.pcolormesh(
            left_edge_s + attribution.frame_edges * hop_s,
            attribution.band_edges - 0.5,
            attribution.evidence.T,
            cmap="RdBu_r",
            vmin=-max_evidence,
            vmax=max_evidence,
            alpha=0.7,
        )
        figure.colorbar(mesh, label="Evidence: red for, blue against (logits)")
        for axes in (spectrogram_axes, evidence_axes):
            axes.set(xlabel="Time (s)", xlim=time_range_s, ylim=(-0.5, len(band_centers_hz) - 0.5))
        return encode_png(figure)


def _compute_frequency_ticks(band_centers_hz: np.ndarray) -> dict[float, str]:
    """Return tick labels by fractional band index, for non-overlapping 1-2-5 frequencies."""
    band_count = len(band_centers_hz)
    frequencies_hz = np.outer(10 ** np.arange(1, 6), [1, 2, 5]).ravel()
    is_in_range = (frequencies_hz >= band_centers_hz[0]) & (frequencies_hz <= band_centers_hz[-1])
    min_spacing = band_count * _MIN_TICK_SPACING_FRACTION
    tick_labels: dict[float, str] = {}
    for frequency_hz in frequencies_hz[is_in_range][::-1]:
        position = np.interp(frequency_hz, band_centers_hz, np.arange(band_count))
        if not tick_labels or min(tick_labels) - position > min_spacing:
            tick_labels[position] = str(frequency_hz)
    return tick_labels
