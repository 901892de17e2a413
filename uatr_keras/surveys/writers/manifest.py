"""Writer of `manifest.csv`, the labels of a survey in the format that `uatr train` reads."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from uatr_keras.storage.csv_io import write_csv
from uatr_keras.storage.overwrite_guard import back_up_if_modified
from uatr_keras.surveys.results import SurveyResults
from uatr_keras.surveys.review_log import ReviewLog
from uatr_keras.surveys.review_merge import ReviewedResults, apply_reviews
from uatr_keras.surveys.survey_directory import SurveyDirectory
from uatr_keras.surveys.transits import TrainingLabel
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items

_COLUMNS = (
    *("path", "label", "vessel", "mmsi", "recording"),
    *("start_s", "end_s", "channel", "labelled_by"),
)
_MIN_ROW_DURATION_S = 1


def write_manifest(
    directory: SurveyDirectory, results: SurveyResults
) -> tuple[ReviewedResults, Diagnostics]:
    """Apply the current review log and write the manifest, or delete it if it has no rows.

    The log is read under the manifest's lock, so a concurrent writer cannot overwrite the manifest
    with older decisions.

    Args:
        directory: The survey's directory.
        results: The survey's results before review.

    Returns:
        The reviewed results, and a warning if labeled audio files no longer exist.
    """
    with directory.get_write_lock("manifest"):
        reviewed_results = apply_reviews(results, ReviewLog.from_directory(directory).decisions)
        rows, missing_paths = _build_rows(directory.path, results, reviewed_results.labels)
        with back_up_if_modified(directory.manifest_path) as path:
            if rows:
                write_csv(path, [_COLUMNS, *rows])
            else:
                path.unlink(missing_ok=True)
    return reviewed_results, diagnose_items(
        Category.EXCLUDED_INPUT,
        "Labeled files are excluded from manifest.csv, because they no longer exist",
        sorted(missing_paths),
    )


def _build_rows(
    output_directory: Path, results: SurveyResults, labels: Sequence[TrainingLabel]
) -> tuple[list[list[object]], set[str]]:
    """Return one row for each label and file, and the paths of labeled files that are missing."""

    @functools.cache
    def compute_relative_path(audio_directory: str) -> str:
        return os.path.relpath(audio_directory, output_directory.resolve())

    rows: list[list[object]] = []
    missing_paths = set()
    for label in labels:
        recorder = results.recorders[label.recorder_index]
        for interval in recorder.iter_file_intervals(label.start, label.end):
            if interval.duration_s < _MIN_ROW_DURATION_S:
                continue
            audio_path = recorder.files[interval.file_index].path
            if not os.path.exists(audio_path):  # noqa: PTH110 (3 times faster than `Path.exists`)
                missing_paths.add(audio_path)
                continue
            audio_directory, file_name = os.path.split(audio_path)
            rows.append(
                [
                    f"{compute_relative_path(audio_directory)}/{file_name}",
                    label.class_name,
                    label.reviewed_name or label.mmsi,
                    label.mmsi,
                    label.recording,
                    f"{interval.offset_s:.4f}",
                    f"{interval.offset_s + interval.duration_s:.4f}",
                    results.metadata.channel,
                    label.source,
                ]
            )
    return rows, missing_paths
