"""A survey's results before review, and their storage in `data/findings.npz`.

Every `field(name=...)` and every array key in this module is part of the stored format.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec import Struct, field

from uatr_keras.storage.atomic import write_atomically
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.transits import TrainingLabel, Transit


class SurveyMetadata(Struct, frozen=True, kw_only=True):
    """Values that apply to all recorders of a survey.

    Attributes:
        level_unit: Unit of the sound levels, as printed.
        channel: One-based index of the surveyed audio channel.
        replacement_file_ids: For each duplicate or pruned file's identifier, that of the surveyed
            file with the same audio.
        class_names: The model's classes; empty without a model.
        background_class: The model's background class, if it has one.
        has_ais: Whether AIS was applied to any transit.
        formatted_settings: The text that the report shows for each field of `SurveySettings`.
    """

    level_unit: str = field(name="unit")
    channel: int = field(name="channel")
    replacement_file_ids: dict[str, str] = field(name="copies")
    class_names: tuple[str, ...] = field(name="class_names")
    background_class: str | None = field(name="background")
    has_ais: bool = field(name="has_ais")
    formatted_settings: dict[str, str] = field(name="settings")


@dataclass(frozen=True)
class LevelSeries:
    """Sound levels for each recorded minute. A band above the Nyquist frequency is NaN.

    Attributes:
        times: Start of each minute on its recorder's time axis, shape `(minutes,)`.
        durations_s: Measured duration within each minute, shape `(minutes,)`.
        levels_db: Broadband level, then decidecade levels, shape `(minutes, 1 + decidecades)`.
        spectrogram_db: Level per Hz between the `SPECTROGRAM_EDGES_HZ`, shape `(minutes, bands)`.
    """

    times: np.ndarray
    durations_s: np.ndarray
    levels_db: np.ndarray
    spectrogram_db: np.ndarray

    @classmethod
    def from_chunks(cls, chunks: Sequence[Self]) -> Self:
        """Concatenate `chunks`, which must not be empty, along the minute axis."""
        return cls(
            times=np.concatenate([chunk.times for chunk in chunks]),
            durations_s=np.concatenate([chunk.durations_s for chunk in chunks]),
            levels_db=np.concatenate([chunk.levels_db for chunk in chunks]),
            spectrogram_db=np.concatenate([chunk.spectrogram_db for chunk in chunks]),
        )


@dataclass(frozen=True)
class SurveyArrays:
    """The arrays of all recorders. Minutes are sorted by recorder and time.

    Attributes:
        arrays_by_key: The arrays under their stored keys. After `SurveyResults.load` this is the
            open file, and each property reads one array from it on every access.
    """

    arrays_by_key: Mapping[str, np.ndarray]

    @classmethod
    def from_recorders(
        cls, series_by_recorder: Sequence[LevelSeries], embeddings: np.ndarray
    ) -> Self:
        """Concatenate the levels of all recorders.

        Args:
            series_by_recorder: The levels of each recorder, in the order of the recorders.
            embeddings: One row for each transit of the survey, shape `(transits, features)`.

        Returns:
            The concatenated arrays, with the recorder index of each minute.
        """
        level_series = LevelSeries.from_chunks(series_by_recorder)
        minute_counts = [len(series.times) for series in series_by_recorder]
        return cls(
            {
                "time": level_series.times,
                "seconds": level_series.durations_s,
                "levels": level_series.levels_db,
                "picture": level_series.spectrogram_db,
                "recorder": np.repeat(range(len(minute_counts)), minute_counts),
                "embedding": embeddings,
            }
        )

    @property
    def recorder_indices(self) -> np.ndarray:
        """Index of each minute's recorder, shape `(minutes,)`."""
        return self.arrays_by_key["recorder"]

    @property
    def times(self) -> np.ndarray:
        """`LevelSeries.times` of all recorders."""
        return self.arrays_by_key["time"]

    @property
    def durations_s(self) -> np.ndarray:
        """`LevelSeries.durations_s` of all recorders."""
        return self.arrays_by_key["seconds"]

    @property
    def levels_db(self) -> np.ndarray:
        """`LevelSeries.levels_db` of all recorders."""
        return self.arrays_by_key["levels"]

    @property
    def spectrogram_db(self) -> np.ndarray:
        """`LevelSeries.spectrogram_db` of all recorders."""
        return self.arrays_by_key["picture"]

    @property
    def embeddings(self) -> np.ndarray:
        """Feature vector of each detected transit, shape `(transits, features)`."""
        return self.arrays_by_key["embedding"]


class _StoredHeader(Struct, frozen=True):
    """The JSON document in the array `plain`. Its fields are those of `SurveyResults`."""

    recorders: tuple[Recorder, ...] = field(name="recorders")
    transits: tuple[Transit, ...] = field(name="transits")
    labels: tuple[TrainingLabel, ...] = field(name="labels")
    warning_messages: tuple[str, ...] = field(name="notes")
    metadata: SurveyMetadata = field(name="facts")


@dataclass(frozen=True, kw_only=True)
class SurveyResults:
    """The input of every table and report of a survey, apart from the review log.

    Attributes:
        recorders: The surveyed recorders.
        transits: The detected transits, sorted by recorder and time.
        labels: The training labels generated from AIS.
        warning_messages: The formatted diagnostics of the run that produced the results.
        metadata: Values that apply to all recorders.
        arrays: Per-minute levels and per-transit embeddings.
    """

    recorders: tuple[Recorder, ...]
    transits: tuple[Transit, ...]
    labels: tuple[TrainingLabel, ...]
    warning_messages: tuple[str, ...]
    metadata: SurveyMetadata
    arrays: SurveyArrays

    @property
    def aligned_recorders(self) -> tuple[Recorder, ...]:
        """The recorders whose clock is aligned with AIS. Only their transits have `ais` set."""
        indices = {transit.recorder for transit in self.transits if transit.ais}
        return tuple(self.recorders[index] for index in sorted(indices))

    def save(self, path: Path) -> None:
        """Write the results atomically to the `.npz` file `path`."""
        header = _StoredHeader(
            self.recorders, self.transits, self.labels, self.warning_messages, self.metadata
        )
        # Unlike `msgspec.json`, `json` preserves NaN and the surrogates in undecodable file names.
        header_json = json.dumps(msgspec.to_builtins(header, enc_hook=_convert_numpy_scalar))
        arrays: dict[str, Any] = {
            **self.arrays.arrays_by_key,
            "plain": np.frombuffer(header_json.encode(), np.uint8),
        }
        with write_atomically(path) as temporary_path:
            np.savez(temporary_path, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the results from the `.npz` file `path`. The arrays are read on access."""
        archive = np.load(path)
        header = msgspec.convert(json.loads(archive["plain"].tobytes()), _StoredHeader)
        return cls(
            recorders=header.recorders,
            transits=header.transits,
            labels=header.labels,
            warning_messages=header.warning_messages,
            metadata=header.metadata,
            arrays=SurveyArrays(archive),
        )


def _convert_numpy_scalar(value: np.generic) -> object:
    """Convert a NumPy scalar, which msgspec does not encode, to its built-in equivalent."""
    return value.item()
