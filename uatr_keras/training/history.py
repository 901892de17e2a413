"""The per-epoch metrics of a training, stored as `history` in `metrics.json`."""

import numpy as np
from scipy.special import log_softmax

# `epoch`, `loss` and `accuracy`, then metrics with the prefix `validation_` or `test_`.
EpochMetrics = dict[str, float]
History = tuple[EpochMetrics, ...]


def compute_epoch_metrics(logits: np.ndarray, labels: np.ndarray) -> EpochMetrics:
    """Compute the metrics that the training curves show for one split.

    Args:
        logits: The model's outputs, `(segments, classes)`.
        labels: True class indices, `(segments,)`.

    Returns:
        The cross-entropy as `loss`, and `accuracy` and `balanced_accuracy` as fractions.
    """
    is_correct = logits.argmax(axis=1) == labels
    log_likelihoods = log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    recalls = [is_correct[labels == label].mean() for label in np.unique(labels)]
    return {
        "loss": float(-log_likelihoods.mean()),
        "accuracy": float(is_correct.mean()),
        "balanced_accuracy": float(np.mean(recalls)),
    }
