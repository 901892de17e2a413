"""Writing the files of an evaluation: predictions, report and metrics."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uatr_keras.evaluation.predictions import SegmentPredictions
from uatr_keras.reports.evaluation_report import write_evaluation_report
from uatr_keras.storage.json_io import write_json


def write_evaluation_outputs(
    directory: Path,
    metrics: dict[str, Any],
    predictions: SegmentPredictions | None,
    history: Sequence[Mapping[str, float]] = (),
) -> None:
    """Write `predictions.csv`, the report and `metrics.json` into `directory`.

    `metrics.json` is written last, because its presence marks a run as finished.

    Args:
        directory: A run directory, or the output directory of `evaluate`.
        metrics: The contents of `metrics.json`, with `notes` as strings; see docs/formats.md.
        predictions: The test predictions, or None if the run has no test split.
        history: Loss and accuracy of each epoch, for the training curves.
    """
    if predictions is not None:
        predictions.write_csv(directory / "predictions.csv")
    write_evaluation_report(directory, metrics, history)
    write_json(directory / "metrics.json", metrics)
