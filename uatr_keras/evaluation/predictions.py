"""A model's predictions for labeled segments, and the file `predictions.csv`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uatr_keras.datasets.segments import SegmentTable
from uatr_keras.storage.csv_io import format_class_columns, read_csv, write_csv

# One probability column for each class follows these.
_FIXED_COLUMNS = ("path", "start_s", "label", "recording", "vessel", "group", "predicted")
_PROBABILITY_DECIMALS = 8


@dataclass(frozen=True)
class SegmentPredictions:
    """Predictions and ground truth, as arrays with one row for each segment.

    Attributes:
        class_names: The classes, in the order of the model's outputs.
        paths: File paths, relative to the dataset root.
        starts_s: Start times within the files, in seconds.
        labels: True classes, as indices into `class_names`.
        recordings: Recording names.
        vessels: Vessel names, empty where unknown.
        groups: Group ids, equal for segments that may be of one vessel.
        probabilities: Class probabilities of shape `(segments, classes)`.
    """

    class_names: Sequence[str]
    paths: np.ndarray
    starts_s: np.ndarray
    labels: np.ndarray
    recordings: np.ndarray
    vessels: np.ndarray
    groups: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def from_segments(
        cls,
        segments: SegmentTable,
        segment_indices: np.ndarray,
        class_names: Sequence[str],
        groups: np.ndarray,
        probabilities: np.ndarray,
    ) -> "SegmentPredictions":
        """Combine `probabilities` with the ground truth of selected segments.

        Args:
            segments: The segment table.
            segment_indices: The indices of the predicted segments.
            class_names: The classes, in the order of the model's outputs.
            groups: The vessel group id of every entry of `segments`, predicted or not.
            probabilities: Class probabilities of shape `(segments, classes)`.

        Returns:
            A table with one row for each of `segment_indices`.
        """
        true_classes = segments.get_column("label")[segment_indices]
        return cls(
            class_names=class_names,
            paths=segments.get_column("path")[segment_indices],
            starts_s=segments.start_s[segment_indices],
            labels=np.array([class_names.index(class_name) for class_name in true_classes]),
            recordings=segments.get_column("recording")[segment_indices],
            vessels=segments.get_column("vessel")[segment_indices],
            groups=groups[segment_indices],
            probabilities=probabilities,
        )

    @classmethod
    def concatenate(cls, tables: Sequence["SegmentPredictions"]) -> "SegmentPredictions":
        """Concatenate the rows of `tables`, which must have the same `class_names`."""
        return cls(
            class_names=tables[0].class_names,
            paths=np.concatenate([table.paths for table in tables]),
            starts_s=np.concatenate([table.starts_s for table in tables]),
            labels=np.concatenate([table.labels for table in tables]),
            recordings=np.concatenate([table.recordings for table in tables]),
            vessels=np.concatenate([table.vessels for table in tables]),
            groups=np.concatenate([table.groups for table in tables]),
            probabilities=np.concatenate([table.probabilities for table in tables]),
        )

    @property
    def predicted_labels(self) -> np.ndarray:
        """The index of each segment's most probable class."""
        return self.probabilities.argmax(axis=1)

    def average_by_recording(self) -> "SegmentPredictions":
        """Return one row for each recording and true class, with the mean probabilities."""
        keys = [
            f"{label}/{recording}"
            for label, recording in zip(self.labels, self.recordings, strict=True)
        ]
        _, first_indices, recording_indices = np.unique(
            keys, return_index=True, return_inverse=True
        )
        probability_sums = np.zeros((len(first_indices), len(self.class_names)))
        np.add.at(probability_sums, recording_indices, self.probabilities)
        return SegmentPredictions(
            class_names=self.class_names,
            paths=self.paths[first_indices],
            starts_s=self.starts_s[first_indices],
            labels=self.labels[first_indices],
            recordings=self.recordings[first_indices],
            vessels=self.vessels[first_indices],
            groups=self.groups[first_indices],
            probabilities=probability_sums / np.bincount(recording_indices)[:, None],
        )

    def write_csv(self, path: Path) -> None:
        """Write one row for each segment to `path`; docs/formats.md describes the columns."""
        class_names = np.array(self.class_names, object)
        header = (*_FIXED_COLUMNS, *format_class_columns(class_names, _FIXED_COLUMNS))
        columns = (
            self.paths,
            self.starts_s,
            class_names[self.labels],
            self.recordings,
            self.vessels,
            self.groups,
            class_names[self.predicted_labels],
            *self.probabilities.astype(float).round(_PROBABILITY_DECIMALS).T,
        )
        write_csv(path, [header, *zip(*columns, strict=True)])

    @classmethod
    def read_csv(cls, path: Path) -> "SegmentPredictions":
        """Read the predictions that `write_csv` wrote to `path`."""
        header, *rows = read_csv(path)
        columns = np.array(rows, object).T
        column_by_name = dict(zip(_FIXED_COLUMNS, columns, strict=False))
        class_names = [_parse_class_heading(heading) for heading in header[len(_FIXED_COLUMNS) :]]
        return cls(
            class_names=class_names,
            paths=column_by_name["path"],
            starts_s=column_by_name["start_s"].astype(float),
            labels=np.array([class_names.index(label) for label in column_by_name["label"]]),
            recordings=column_by_name["recording"],
            vessels=column_by_name["vessel"],
            groups=column_by_name["group"].astype(int),
            probabilities=columns[len(_FIXED_COLUMNS) :].T.astype(float),
        )


def _parse_class_heading(heading: str) -> str:
    """Return the class name in `heading`, removing the suffix that `format_class_columns` adds."""
    class_name = heading.removesuffix(" (class)")
    return class_name if class_name.casefold() in _FIXED_COLUMNS else heading
