"""Confusion matrices, and the summary metrics that are computed from them."""

import numpy as np

SUMMARY_METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "kappa")


def compute_confusion_matrix(
    labels: np.ndarray, predicted_labels: np.ndarray, class_count: int
) -> np.ndarray:
    """Count each combination of true and predicted class.

    Args:
        labels: True class indices of shape `(items,)`.
        predicted_labels: Predicted class indices of shape `(items,)`.
        class_count: Number of classes.

    Returns:
        Counts of shape `(true classes, predicted classes)`.
    """
    flat_counts = np.bincount(class_count * labels + predicted_labels, minlength=class_count**2)
    return flat_counts.reshape(class_count, class_count)


def summarize_confusion_matrices(matrices: np.ndarray) -> dict[str, np.ndarray]:
    """Compute `SUMMARY_METRICS` for a stack of matrices at once, which keeps the bootstrap fast.

    Means over classes include only the classes with test items. An undefined kappa is 0.

    Args:
        matrices: Counts of shape `(..., true classes, predicted classes)`.

    Returns:
        An array of shape `(...)` for each metric name. An empty matrix gives NaN.
    """
    correct_counts = np.diagonal(matrices, axis1=-2, axis2=-1)
    true_counts = matrices.sum(-1)
    predicted_counts = matrices.sum(-2)
    total_count = true_counts.sum(-1)
    tested_class_count = (true_counts > 0).sum(-1)
    with np.errstate(invalid="ignore", divide="ignore"):
        accuracy = correct_counts.sum(-1) / total_count
        chance_accuracy = (true_counts * predicted_counts).sum(-1) / total_count**2
        recalls = correct_counts / true_counts
        f1_scores = 2 * correct_counts / (true_counts + predicted_counts)
        kappa = (accuracy - chance_accuracy) / (1 - chance_accuracy)
        return {
            "accuracy": accuracy,
            "balanced_accuracy": np.nansum(recalls, -1) / tested_class_count,
            "macro_f1": np.nansum(f1_scores, -1) / tested_class_count,
            "kappa": np.where(chance_accuracy == 1, 0, kappa),
        }
