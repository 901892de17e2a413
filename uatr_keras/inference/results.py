"""The immutable values that the inference stages return.

scoring -> WindowPredictions + TonalFeatures -> detection -> Detections -> Transits
"""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from uatr_keras.annotations.generic_table import UNKNOWN_LABEL
from uatr_keras.audio.timestamps import FileTimestamp
from uatr_keras.detection.tonal_features import TonalFeatures

# The reasons for which a window is rejected, that is, receives no vessel class.
REASON_SILENT = "silent"
REASON_TOO_SHORT = "too short"
REASON_NO_VESSEL = "no vessel"

_SUMMARY_LABEL_COUNT = 3


@dataclass(frozen=True, eq=False, kw_only=True)
class WindowPredictions:
    """The model's outputs for the windows of one recording.

    Attributes:
        path: The audio file, or an empty string for a waveform in memory.
        class_names: The model's classes, in the order of its outputs.
        background_class: The class that means "no vessel", if the model has one.
        window_s: Duration of a window.
        channel: The 1-based channel that was read.
        sample_rate: The audio's original rate in Hz, or 0 if nothing was decoded.
        duration_s: Duration of the decoded audio.
        error: The error that ended decoding, if any. The windows before it are included.
        decode_warning: A description of damage that did not end decoding, if any.
        start_s: `(windows,)`, the start of each window.
        probabilities: `(windows, classes)`. A silent window is scored as all zeros.
        is_silent: `(windows,)`, True for a window that is constant or not finite.
        embeddings: `(windows, features)`, if requested and there is at least one window.
        spectrogram: `(columns, bands)`, a downsampled log-Mel spectrogram of the whole recording,
            if requested and there is at least one window.
    """

    path: str
    class_names: tuple[str, ...]
    background_class: str | None
    window_s: float
    channel: int
    sample_rate: float
    duration_s: float
    error: str | None = None
    decode_warning: str | None = None
    start_s: np.ndarray = field(repr=False)
    probabilities: np.ndarray = field(repr=False)
    is_silent: np.ndarray = field(repr=False)
    embeddings: np.ndarray | None = field(default=None, repr=False)
    spectrogram: np.ndarray | None = field(default=None, repr=False)

    @property
    def window_count(self) -> int:
        """The number of windows."""
        return len(self.start_s)

    @property
    def end_s(self) -> np.ndarray:
        """`(windows,)`, the end of each window, clipped to `duration_s`."""
        return np.minimum(self.start_s + self.window_s, self.duration_s)

    @property
    def center_s(self) -> np.ndarray:
        """`(windows,)`, the center of each window."""
        return (self.start_s + self.end_s) / 2


@dataclass(frozen=True, eq=False)
class ScoredRecording:
    """The result of one pass over a recording, and the input of the detection stage.

    Attributes:
        windows: The model's outputs.
        tonal_features: The detector's input, or no blocks if it was not requested. No later value
            references it, so its memory is released after detection.
    """

    windows: WindowPredictions
    tonal_features: TonalFeatures


@dataclass(frozen=True, eq=False)
class BlockScores:
    """The vessel detector's outputs for consecutive blocks of `BLOCK_DURATION_S`.

    Attributes:
        vessel_scores: `(blocks,)`, from 0 to 1.
        levels_db: `(blocks,)`, the level of the persistent tones.
        has_background: Whether there was enough audio to estimate the site's background spectrum.
    """

    vessel_scores: np.ndarray
    levels_db: np.ndarray
    has_background: bool

    def split_by_counts(self, block_counts: Sequence[int]) -> list["BlockScores"]:
        """Split into consecutive chunks whose lengths are `block_counts`."""
        boundaries = np.cumsum(block_counts)[:-1]
        score_chunks = np.split(self.vessel_scores, boundaries)
        level_chunks = np.split(self.levels_db, boundaries)
        return [
            BlockScores(vessel_scores, levels_db, self.has_background)
            for vessel_scores, levels_db in zip(score_chunks, level_chunks, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.vessel_scores)


@dataclass(frozen=True, eq=False)
class Detections:
    """The result of the detection stage for one recording.

    Attributes:
        blocks: The detector's outputs for each block.
        vessel_scores: `(windows,)`, the score of the block at each window's center.
        reasons: `(windows,)`, a `REASON_*` constant for a rejected window, otherwise "".
    """

    blocks: BlockScores
    vessel_scores: np.ndarray
    reasons: np.ndarray


@dataclass(frozen=True)
class FilePosition:
    """A position in a list of recordings.

    Attributes:
        file: Index of the recording in the list.
        seconds: Offset from the start of that recording.
    """

    file: int
    seconds: float


@dataclass(frozen=True)
class Transit:
    """One detected vessel transit.

    Attributes:
        label: The most probable class.
        score: The probability of `label`.
        start: Start of the first block in which the vessel was detected.
        peak: Position of the highest tonal level, which approximates the closest approach.
        end: End of the last block in which the vessel was detected.
        probabilities: The amplitude-weighted mean probability of each class.
    """

    label: str
    score: float
    start: FilePosition
    peak: FilePosition
    end: FilePosition
    probabilities: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class RecordingPredictions:
    """The result of `uatr_keras.predict` for one recording.

    Attributes:
        windows: The model's outputs.
        detections: The vessel detector's outputs.
        timestamp: The recorder and the clock time, if they are known.
        transits: The transits that start in this recording.
    """

    windows: WindowPredictions
    detections: Detections = field(repr=False)
    timestamp: FileTimestamp = field(repr=False)
    transits: list[Transit] = field(default_factory=list, repr=False)

    @property
    def path(self) -> str:
        """The audio file, or an empty string for a waveform in memory."""
        return self.windows.path

    @property
    def error(self) -> str | None:
        """The error that ended decoding, if any. The windows before it are included."""
        return self.windows.error

    @property
    def note(self) -> str | None:
        """A description of damage that did not end decoding, if any."""
        return self.windows.decode_warning

    @property
    def class_names(self) -> list[str]:
        """The model's classes, in the order of the columns of `probabilities`."""
        return list(self.windows.class_names)

    @property
    def start_s(self) -> np.ndarray:
        """`(windows,)`, the start of each window."""
        return self.windows.start_s

    @property
    def end_s(self) -> np.ndarray:
        """`(windows,)`, the end of each window."""
        return self.windows.end_s

    @property
    def probabilities(self) -> np.ndarray:
        """`(windows, classes)`, the model's output for each window."""
        return self.windows.probabilities

    @property
    def vessel_score(self) -> np.ndarray:
        """`(windows,)`, the detector's score for each window, from 0 to 1."""
        return self.detections.vessel_scores

    @property
    def reasons(self) -> np.ndarray:
        """`(windows,)`: "silent", "too short" or "no vessel" if rejected, otherwise ""."""
        return self.detections.reasons

    @property
    def labels(self) -> list[str]:
        """Each window's most probable class, or if rejected the background class or "unknown"."""
        labels_by_reason = {
            REASON_SILENT: UNKNOWN_LABEL,
            REASON_TOO_SHORT: UNKNOWN_LABEL,
            REASON_NO_VESSEL: self.windows.background_class or UNKNOWN_LABEL,
        }
        return [
            labels_by_reason[reason] if reason else self.windows.class_names[row.argmax()]
            for row, reason in zip(self.probabilities, self.reasons, strict=True)
        ]

    @property
    def is_unknown(self) -> np.ndarray:
        """`(windows,)`, True for each rejected window whose label is "unknown"."""
        is_rejected = self.reasons != ""
        if self.windows.background_class is None:
            return is_rejected
        return is_rejected & (self.reasons != REASON_NO_VESSEL)

    def format_summary(self) -> str:
        """Format the most frequent labels and their percentages, as in "tug 100% of 3 windows"."""
        label_counts = collections.Counter(
            f"{label} ({reason})" if reason else label
            for label, reason in zip(self.labels, self.reasons, strict=True)
        )
        window_count = self.windows.window_count
        percentages = ", ".join(
            f"{label} {label_count / window_count:.0%}"
            for label, label_count in label_counts.most_common(_SUMMARY_LABEL_COUNT)
        )
        noun = "windows" if window_count > 1 else "window"
        return f"{percentages} of {window_count} {noun}"
