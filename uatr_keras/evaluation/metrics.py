"""The classification metrics in `metrics.json`. The tests compare them with scikit-learn's."""

from typing import Any

import numpy as np

from uatr_keras.evaluation.bootstrap import bootstrap_summary_metrics, compute_confidence_interval
from uatr_keras.evaluation.confusion_matrix import (
    compute_confusion_matrix,
    summarize_confusion_matrices,
)
from uatr_keras.evaluation.predictions import SegmentPredictions

_CALIBRATION_BIN_COUNT = 10
_MAX_WORST_VESSELS = 10
# The smallest nonzero denominator of a per-class metric. Clamping to it turns 0 / 0 into 0.
_MIN_DENOMINATOR = 0.5


def compute_metrics(predictions: SegmentPredictions) -> dict[str, Any]:
    """Compute every metric that follows from `predictions`.

    Returns:
        The summary metrics with confidence intervals, per segment and per recording, and the
        per-class metrics, confusion matrix, calibration and least accurate vessels. The keys are
        those of `metrics.json` in docs/formats.md.
    """
    confusion_matrix = compute_confusion_matrix(
        predictions.labels, predictions.predicted_labels, len(predictions.class_names)
    )
    recording_predictions = predictions.average_by_recording()
    return {
        **_compute_summary_with_intervals(predictions),
        "segments": len(predictions.labels),
        "vessels": len(set(predictions.groups)),
        "per_recording": {
            **_compute_summary_with_intervals(recording_predictions),
            "recordings": len(recording_predictions.labels),
        },
        "class_names": list(predictions.class_names),
        "per_class": _compute_class_metrics(predictions, confusion_matrix),
        "confusion_matrix": confusion_matrix.tolist(),
        "calibration": _compute_calibration_metrics(predictions),
        "worst_vessels": _find_worst_vessels(predictions),
    }


def compute_summary_metrics(labels: np.ndarray, predicted_labels: np.ndarray) -> dict[str, float]:
    """Compute accuracy, balanced accuracy, macro F1 and Cohen's kappa.

    Means over classes include only the classes in `labels`. An undefined kappa is 0.

    Args:
        labels: True classes of shape `(items,)`, as indices or names.
        predicted_labels: Predicted classes of the same shape and type.

    Returns:
        The value of each metric in `SUMMARY_METRICS`.
    """
    classes, indices = np.unique(np.concatenate([labels, predicted_labels]), return_inverse=True)
    true_indices, predicted_indices = np.split(indices, [len(labels)])
    confusion_matrix = compute_confusion_matrix(true_indices, predicted_indices, len(classes))
    summary = summarize_confusion_matrices(confusion_matrix)
    return {metric_name: float(value) for metric_name, value in summary.items()}


def _compute_summary_with_intervals(predictions: SegmentPredictions) -> dict[str, Any]:
    """Return the summary metrics and their `intervals`, which are empty for a single vessel."""
    group_ids = np.unique(predictions.groups)
    intervals = {}
    if len(group_ids) > 1:
        for metric_name, values in bootstrap_summary_metrics([predictions], group_ids).items():
            intervals[metric_name] = compute_confidence_interval(values)
    summary = compute_summary_metrics(predictions.labels, predictions.predicted_labels)
    return {**summary, "intervals": intervals}


def _compute_class_metrics(
    predictions: SegmentPredictions, confusion_matrix: np.ndarray
) -> dict[str, dict[str, Any]]:
    """Return the metrics of each class. Recall and F1 are None for an untested class."""
    correct_counts = confusion_matrix.diagonal()
    true_counts = confusion_matrix.sum(axis=1)
    predicted_counts = confusion_matrix.sum(axis=0)
    precisions = correct_counts / np.maximum(predicted_counts, _MIN_DENOMINATOR)
    recalls = correct_counts / np.maximum(true_counts, _MIN_DENOMINATOR)
    f1_scores = correct_counts / np.maximum((predicted_counts + true_counts) / 2, _MIN_DENOMINATOR)
    return {
        class_name: {
            "precision": float(precisions[label]),
            "recall": float(recalls[label]) if true_counts[label] else None,
            "f1": float(f1_scores[label]) if true_counts[label] else None,
            "segments": int(true_counts[label]),
            "vessels": len(set(predictions.groups[predictions.labels == label])),
        }
        for label, class_name in enumerate(predictions.class_names)
    }


def _compute_calibration_metrics(predictions: SegmentPredictions) -> dict[str, Any]:
    """Return the expected calibration error, the log loss and the non-empty confidence bins."""
    confidences = predictions.probabilities.max(axis=1)
    is_correct = predictions.predicted_labels == predictions.labels
    bin_indices = np.minimum(
        (confidences * _CALIBRATION_BIN_COUNT).astype(int), _CALIBRATION_BIN_COUNT - 1
    )
    bins = []
    total_error = 0.0
    for bin_index in np.unique(bin_indices):
        bin_mask = bin_indices == bin_index
        confidence = float(confidences[bin_mask].mean())
        accuracy = float(is_correct[bin_mask].mean())
        segment_count = int(bin_mask.sum())
        bins.append({"confidence": confidence, "accuracy": accuracy, "segments": segment_count})
        total_error += segment_count * abs(confidence - accuracy)
    return {
        "expected_error": total_error / len(is_correct),
        "log_loss": _compute_log_loss(predictions),
        "bins": bins,
    }


def _compute_log_loss(predictions: SegmentPredictions) -> float:
    """Return the mean cross-entropy, after renormalizing the probabilities in float64."""
    row_sums = predictions.probabilities.sum(1, keepdims=True, dtype=float)
    probabilities = predictions.probabilities.astype(float) / row_sums
    true_class_probabilities = probabilities[np.arange(len(probabilities)), predictions.labels]
    return float(-np.log(np.maximum(true_class_probabilities, np.finfo(float).eps)).mean())


def _find_worst_vessels(predictions: SegmentPredictions) -> list[dict[str, Any]]:
    """Return the vessels with the lowest accuracy, identified by recording if unnamed."""
    vessels = np.where(predictions.vessels == "", predictions.recordings, predictions.vessels)
    labels = predictions.labels
    predicted_labels = predictions.predicted_labels
    is_incorrect = predicted_labels != labels
    rows = []
    for vessel, label in sorted(set(zip(vessels[is_incorrect], labels[is_incorrect], strict=True))):
        vessel_mask = (vessels == vessel) & (labels == label)
        most_confused_label = np.bincount(predicted_labels[vessel_mask & is_incorrect]).argmax()
        rows.append(
            {
                "vessel": vessel,
                "label": predictions.class_names[label],
                "segments": int(vessel_mask.sum()),
                "accuracy": float(1 - is_incorrect[vessel_mask].mean()),
                "taken_for": predictions.class_names[int(most_confused_label)],
            }
        )
    rows.sort(key=lambda row: (row["accuracy"], -row["segments"]))
    return rows[:_MAX_WORST_VESSELS]
