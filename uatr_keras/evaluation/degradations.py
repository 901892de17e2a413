"""Resamplers and codecs that simulate audio from other recorders and conversion tools."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
import soundfile
import soxr

# Maps a waveform and its sample rate to the converted waveform and its sample rate.
Converter = Callable[[np.ndarray, int], tuple[np.ndarray, int]]


def _resample_soxr(
    waveform: np.ndarray, sample_rate: int, target_rate: int
) -> tuple[np.ndarray, int]:
    return soxr.resample(waveform, sample_rate, target_rate), target_rate


def _resample_polyphase(
    waveform: np.ndarray, sample_rate: int, target_rate: int
) -> tuple[np.ndarray, int]:
    from scipy.signal import resample_poly

    return resample_poly(waveform, target_rate, sample_rate), target_rate


def _resample_fourier(
    waveform: np.ndarray, sample_rate: int, target_rate: int
) -> tuple[np.ndarray, int]:
    from scipy.signal import resample

    return resample(waveform, round(len(waveform) * target_rate / sample_rate)), target_rate


def _transcode_mp3(
    waveform: np.ndarray, sample_rate: int, target_rate: int
) -> tuple[np.ndarray, int]:
    """Encode and decode at LAME's default quality, whose bit rate falls with `target_rate`."""
    buffer = io.BytesIO()
    resampled_waveform = soxr.resample(waveform, sample_rate, target_rate)
    soundfile.write(buffer, resampled_waveform, target_rate, format="MP3")
    return soundfile.read(io.BytesIO(buffer.getvalue()), dtype="float32")


_RESAMPLERS = {
    "soxr": _resample_soxr,
    "polyphase": _resample_polyphase,
    "Fourier": _resample_fourier,
}
# The names are the keys of `recorders` in `metrics.json`.
CONVERTERS: dict[str, Converter] = {
    **{
        f"{resampler_name} to {rate_hz / 1000:g} kHz": partial(resampler, target_rate=rate_hz)
        for resampler_name, resampler in _RESAMPLERS.items()
        for rate_hz in (44_100, 48_000, 96_000)
    },
    "MP3 at 44.1 kHz": partial(_transcode_mp3, target_rate=44_100),
    "MP3 at 16 kHz": partial(_transcode_mp3, target_rate=16_000),
    "12 kHz recorder": partial(_resample_soxr, target_rate=12_000),
    "8 kHz recorder": partial(_resample_soxr, target_rate=8000),
}


def apply_converter(converter: Converter, waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """Apply `converter`, then resample back to `sample_rate` as the audio reader would.

    Args:
        converter: A value of `CONVERTERS`.
        waveform: Samples of shape `(samples,)`.
        sample_rate: The sample rate of `waveform`, in Hz.

    Returns:
        Float32 samples with the shape and sample rate of `waveform`.
    """
    converted_waveform, converted_rate = converter(waveform, sample_rate)
    restored_waveform = soxr.resample(
        converted_waveform.astype(np.float32), converted_rate, sample_rate
    )
    return np.resize(restored_waveform, len(waveform))
