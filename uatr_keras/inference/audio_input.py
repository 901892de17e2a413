"""The `audio` argument of `predict` and `embed`, resolved to files or to a waveform."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uatr_keras.audio.discovery import find_audio_files
from uatr_keras.audio.reader import extract_channel
from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import Diagnostics
from uatr_keras.utils.validation import require

AudioArgument = str | Path | np.ndarray | Sequence[str | Path]


@dataclass(frozen=True)
class FileInput:
    """Audio files, grouped by recorder and in chronological order.

    Attributes:
        paths: The files.
        timestamps: The timestamp of each file.
        diagnostics: Warnings about skipped files and missing timestamps.
    """

    paths: tuple[Path, ...]
    timestamps: tuple[FileTimestamp, ...]
    diagnostics: Diagnostics


@dataclass(frozen=True, eq=False)
class WaveformInput:
    """One waveform in memory.

    Attributes:
        samples: The float32 waveform, shape `(samples,)`.
        sample_rate: The sample rate of `samples`, in Hz.
    """

    samples: np.ndarray
    sample_rate: float


AudioInput = FileInput | WaveformInput


def resolve_audio_input(
    audio: AudioArgument, sample_rate: float | None, channel: int, time_format: str | None = None
) -> AudioInput:
    """List the files that `audio` names, or extract one channel if it is a waveform.

    Args:
        audio: Files, directories, or an array of samples.
        sample_rate: The array's rate in Hz. Must be None for files.
        channel: The 1-based channel to extract from an array.
        time_format: A `strptime` pattern for the clock time in file names.

    Returns:
        A `WaveformInput` for an array, and otherwise a `FileInput`.

    Raises:
        UatrError: `sample_rate` is missing for an array or set for files, the array is invalid, or
            there are no files.
    """
    if isinstance(audio, np.ndarray):
        if sample_rate is None:
            raise UatrError("sample_rate is required when audio is a NumPy array, got None.")
        return WaveformInput(extract_channel(audio, sample_rate, channel), sample_rate)
    require(
        sample_rate is None,
        f"--sample-rate applies only to a raw stream or a NumPy array, got {sample_rate} with "
        "audio files. Omit it.",
    )
    paths = [audio] if isinstance(audio, str | Path) else audio
    timestamps_by_path, diagnostics = find_audio_files(paths, time_format)
    return FileInput(
        tuple(timestamps_by_path), tuple(timestamps_by_path.values()), tuple(diagnostics)
    )
