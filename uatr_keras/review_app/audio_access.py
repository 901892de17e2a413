"""Random access to a surveyed recorder's audio files."""

from pathlib import Path

import numpy as np

from uatr_keras.audio.reader import AudioFile
from uatr_keras.errors import AudioError
from uatr_keras.surveys.recorder import RecorderFile


def open_audio_file(file: RecorderFile, channel: int) -> AudioFile:
    """Open the one-based `channel` of `file`.

    Raises:
        AudioError: If the file no longer exists or cannot be decoded.
    """
    path = Path(file.path)
    if not path.exists():
        raise AudioError(
            f"{path} does not exist. If the audio was moved, run uatr survey with its new path "
            "and the same --out."
        )
    return AudioFile(path, channel)


def read_samples(audio_file: AudioFile, offset_s: float, duration_s: float) -> np.ndarray:
    """Read an interval of a file, and remove its DC offset.

    Args:
        audio_file: The open file.
        offset_s: Start of the interval within the file.
        duration_s: Length of the interval.

    Returns:
        Samples of shape `(samples,)` at the file's sample rate.
    """
    blocks = list(audio_file.iter_blocks(offset_s, offset_s + duration_s))
    samples = np.nan_to_num(np.concatenate(blocks), posinf=0)
    return samples - samples.mean()
