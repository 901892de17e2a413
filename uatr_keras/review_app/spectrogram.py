"""Spectrogram images for the review page."""

import io
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from uatr_keras.audio.reader import AudioFile
from uatr_keras.review_app.audio_access import open_audio_file, read_samples
from uatr_keras.runtime.hardware import get_core_count
from uatr_keras.surveys.recorder import Recorder

_COLUMN_COUNT = 360
_BAND_COUNT = 320
_MAX_WORKERS = 4
_FFT_SIZE_MULTIPLE = 512
# The Nyquist frequency as a fraction of the sample rate, with a tolerance for rounding.
_MAX_FREQUENCY_FRACTION = 0.501
# The narrowest bands are averaged over this many columns on each side.
_SMOOTHING_RADIUS = 5
# The background is a polynomial in the band index, fitted to this percentile of each band.
_BACKGROUND_PERCENTILE = 20
_BACKGROUND_DEGREE = 3
# The color scale, relative to the background.
_MIN_LEVEL_DB = -4
_LEVEL_RANGE_DB = 28
# RGB stops from low to high. Importing matplotlib for a colormap would delay the first image.
_COLOR_STOPS = (
    (0, 0, 5),
    (45, 15, 95),
    (115, 30, 130),
    (185, 55, 120),
    (240, 95, 95),
    (255, 175, 120),
    (250, 250, 190),
)
_NO_DATA_GRAY = 110


def render_spectrogram_png(
    recorder: Recorder,
    channel: int,
    time_range: tuple[float, float],
    frequency_range_hz: tuple[float, float],
) -> bytes:
    """Render a spectrogram with a logarithmic frequency axis, across file boundaries.

    Each column reads only one frame of audio, so the cost is bounded for any `time_range`.

    Args:
        recorder: The source of the audio.
        channel: One-based index of the channel to read.
        time_range: Start and end on the recorder's time axis.
        frequency_range_hz: Frequencies at the bottom and top edges.

    Returns:
        A PNG image. Recording gaps and bands above the Nyquist frequency are gray.

    Raises:
        AudioError: If a file in `time_range` is missing or cannot be decoded.
    """
    start, end = time_range
    band_edges_hz = np.geomspace(*frequency_range_hz, _BAND_COUNT + 1)
    column_s = (end - start) / _COLUMN_COUNT
    frame_s = _select_frame_duration(column_s, frequency_range_hz[1])
    column_times = start + column_s * (np.arange(_COLUMN_COUNT) + 0.5)
    power = np.full((_COLUMN_COUNT, _BAND_COUNT), np.nan)
    for interval in recorder.iter_file_intervals(start, end):
        columns = np.flatnonzero((column_times >= interval.start) & (column_times < interval.end))
        if len(columns) and interval.duration_s >= frame_s:
            frame_offsets_s = interval.offset_s + np.clip(
                column_times[columns] - interval.start - frame_s / 2,
                0,
                interval.duration_s - frame_s,
            )
            audio_file = open_audio_file(recorder.files[interval.file_index], channel)
            power[columns] = _compute_band_power(
                audio_file, frame_offsets_s, frame_s, band_edges_hz
            )
    has_data = np.isfinite(power)
    smoothed_power = _smooth_narrow_bands(power, np.diff(band_edges_hz) * frame_s)
    levels_db = _subtract_background(10 * np.log10(np.maximum(smoothed_power, 1e-20)), has_data)
    return _encode_levels_as_png(levels_db, has_data)


def _select_frame_duration(column_s: float, high_hz: float) -> float:
    """Return a frame duration of 6 columns, limited to 0.4 s, or up to 2 s for a low `high_hz`."""
    max_frame_s = np.clip(1000 / high_hz, 0.4, 2)
    return float(np.clip(6 * column_s, 0.03, max_frame_s))


def _compute_band_power(
    audio_file: AudioFile, frame_offsets_s: np.ndarray, frame_s: float, band_edges_hz: np.ndarray
) -> np.ndarray:
    """Return the power per Hz, shape `(frames, bands)`, with NaN above the Nyquist frequency."""
    window = np.hanning(round(frame_s * audio_file.sample_rate)).astype(np.float32)
    fft_size = _FFT_SIZE_MULTIPLE * math.ceil(len(window) / _FFT_SIZE_MULTIPLE)
    bin_edges_hz = (np.arange(fft_size // 2 + 2) - 0.5) * audio_file.sample_rate / fft_size
    bin_count = np.searchsorted(bin_edges_hz, band_edges_hz[-1])

    def compute_frame_power(offset_s: float) -> np.ndarray:
        samples = read_samples(audio_file, offset_s, frame_s)[: len(window)]
        bin_power = np.abs(np.fft.rfft(samples * window[: len(samples)], fft_size)[:bin_count]) ** 2
        # Summed from the highest bin down, so that weak high bands keep their precision.
        power_above_bin = np.r_[np.cumsum(bin_power[::-1], dtype=float)[::-1], 0]
        power_above_band = np.interp(
            band_edges_hz, bin_edges_hz[: len(power_above_bin)], power_above_bin
        )
        return -np.diff(power_above_band) / np.diff(band_edges_hz)

    with ThreadPoolExecutor(min(get_core_count(), _MAX_WORKERS)) as executor:
        band_power = list(executor.map(compute_frame_power, frame_offsets_s))
    is_below_nyquist = band_edges_hz[1:] <= _MAX_FREQUENCY_FRACTION * audio_file.sample_rate
    return np.where(is_below_nyquist, band_power, np.nan)


def _smooth_narrow_bands(power: np.ndarray, bins_per_band: np.ndarray) -> np.ndarray:
    """Average bands with few FFT bins over adjacent columns, so that weak tones are visible.

    Args:
        power: Shape `(columns, bands)`. NaN values are ignored and preserved.
        bins_per_band: Width of each band in units of the frequency resolution, shape `(bands,)`.
    """
    half_widths = np.maximum((_SMOOTHING_RADIUS + 1) / np.maximum(bins_per_band, 1), 1)
    column_distances = np.abs(np.arange(-_SMOOTHING_RADIUS, _SMOOTHING_RADIUS + 1))
    weights = np.maximum(half_widths[:, None] - column_distances, 0)
    has_data = np.isfinite(power)
    padding = ((0, 0), (_SMOOTHING_RADIUS, _SMOOTHING_RADIUS), (0, 0))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad([np.nan_to_num(power), has_data], padding), len(column_distances), axis=1
    )
    power_sums, weight_sums = np.einsum("ncbk,bk->ncb", windows, weights)
    return np.where(has_data, power_sums / np.maximum(weight_sums, 1), np.nan)


def _subtract_background(levels_db: np.ndarray, has_data: np.ndarray) -> np.ndarray:
    """Remove the spectral slope from `levels_db`, so that the color scale resolves tones."""
    bands = np.flatnonzero(has_data.any(axis=0))
    if len(bands) <= _BACKGROUND_DEGREE:
        return levels_db
    background_db = np.nanpercentile(levels_db[:, bands], _BACKGROUND_PERCENTILE, axis=0)
    coefficients = np.polyfit(bands, background_db, _BACKGROUND_DEGREE)
    return levels_db - np.polyval(coefficients, np.arange(_BAND_COUNT))


def _encode_levels_as_png(levels_db: np.ndarray, has_data: np.ndarray) -> bytes:
    """Map `levels_db` of shape `(columns, bands)` to colors, with the lowest band at the bottom."""
    scaled_levels = np.nan_to_num((levels_db - _MIN_LEVEL_DB) / _LEVEL_RANGE_DB)
    stop_positions = np.linspace(0, 1, len(_COLOR_STOPS))
    pixels = np.dstack(
        [
            np.interp(scaled_levels, stop_positions, channel_stops)
            for channel_stops in np.transpose(_COLOR_STOPS)
        ]
    ).astype(np.uint8)
    pixels[~has_data] = _NO_DATA_GRAY
    buffer = io.BytesIO()
    Image.fromarray(pixels.swapaxes(0, 1)[::-1]).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()
