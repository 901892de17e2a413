"""Loudness-normalized audio for playback in the review page."""

import io

import numpy as np
import soundfile
import soxr

from uatr_keras.review_app.audio_access import open_audio_file, read_samples
from uatr_keras.surveys.recorder import Recorder

_SAMPLE_RATE = 24_000
_CHUNK_DURATION_S = 30
_MIN_INTERVAL_DURATION_S = 0.05
# Loudspeakers do not reproduce lower frequencies, which would otherwise determine the gain.
_HIGH_PASS_HZ = 60
_TARGET_RMS = 0.1


def encode_playback_wav(recorder: Recorder, channel: int, start: float) -> bytes:
    """Encode 30 s of a recorder's audio, across file boundaries, as a mono WAV file.

    Args:
        recorder: The source of the audio. Its recording gaps become silence.
        channel: One-based index of the channel to read.
        start: Start of the excerpt on the recorder's time axis.

    Returns:
        The content of a loudness-normalized WAV file at 24 kHz.

    Raises:
        AudioError: If a file in that interval is missing or cannot be decoded.
    """
    waveform = np.zeros(_CHUNK_DURATION_S * _SAMPLE_RATE, np.float32)
    for interval in recorder.iter_file_intervals(start, start + _CHUNK_DURATION_S):
        if interval.duration_s <= _MIN_INTERVAL_DURATION_S:
            continue
        audio_file = open_audio_file(recorder.files[interval.file_index], channel)
        samples = read_samples(audio_file, interval.offset_s, interval.duration_s)
        samples = soxr.resample(samples, audio_file.sample_rate, _SAMPLE_RATE)
        start_sample = round((interval.start - start) * _SAMPLE_RATE)
        destination = waveform[start_sample : start_sample + len(samples)]
        destination[:] = samples[: len(destination)]
    buffer = io.BytesIO()
    soundfile.write(buffer, _normalize_loudness(waveform), _SAMPLE_RATE, format="WAV")
    return buffer.getvalue()


def _normalize_loudness(waveform: np.ndarray) -> np.ndarray:
    """High-pass filter, scale and soft-clip `waveform`. Samples that are zero stay zero."""
    frequencies_hz = np.fft.rfftfreq(len(waveform), 1 / _SAMPLE_RATE)
    gains = np.minimum(frequencies_hz / _HIGH_PASS_HZ, 1).astype(np.float32) ** 2
    filtered_waveform = np.fft.irfft(np.fft.rfft(waveform) * gains)
    is_recorded = waveform != 0
    filtered_waveform[~is_recorded] = 0
    rms = np.sqrt(np.mean(filtered_waveform[is_recorded] ** 2)) if is_recorded.any() else 1
    return np.tanh(_TARGET_RMS * filtered_waveform / rms)
