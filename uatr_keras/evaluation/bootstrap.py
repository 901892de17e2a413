"""Confidence intervals from a cluster bootstrap over vessels."""

import warnings
from collections.abc import Sequence

import numpy as np

from uatr_keras.evaluation.confusion_matrix import SUMMARY_METRICS, summarize_confusion_matrices
from uatr_keras.evaluation.predictions import SegmentPredictions

_RESAMPLE_COUNT = 2000
_INTERVAL_QUANTILES = (0.025, 0.975)


def bootstrap_summary_metrics(
    run_predictions: Sequence[SegmentPredictions], group_ids: np.ndarray
) -> dict[str, np.ndarray]:
    """Compute the summary metrics under each bootstrap resample, averaged over the runs.

    Segments of one vessel are strongly correlated, so vessel groups are resampled, not segments.
    The resamples depend only on `group_ids`, so calls with equal `group_ids` are paired.

    Args:
        run_predictions: The test predictions of each run.
        group_ids: The sorted, distinct vessel group ids, including those of every run.

    Returns:
        An array of shape `(resamples,)` for each name in `SUMMARY_METRICS`.
    """
    group_count = len(group_ids)
    uniform_probabilities = np.full(group_count, 1 / group_count)
    rng = np.random.default_rng(0)
    weights = rng.multinomial(group_count, uniform_probabilities, _RESAMPLE_COUNT).astype(float)
    run_metrics = []
    for predictions in run_predictions:
        class_count = len(predictions.class_names)
        group_indices = np.searchsorted(group_ids, predictions.groups)
        group_matrices = np.zeros((group_count, class_count, class_count))
        np.add.at(
            group_matrices, (group_indices, predictions.labels, predictions.predicted_labels), 1
        )
        run_metrics.append(summarize_confusion_matrices(np.tensordot(weights, group_matrices, 1)))
    with warnings.catch_warnings():
        # A resample that contains none of a run's test vessels gives NaN for that run.
        warnings.simplefilter("ignore")
        return {
            metric_name: np.nanmean([metrics[metric_name] for metrics in run_metrics], axis=0)
            for metric_name in SUMMARY_METRICS
        }


def compute_confidence_interval(bootstrap_values: np.ndarray) -> list[float]:
    """Return the 95 % percentile interval of `bootstrap_values` as `[low, high]`, ignoring NaN."""
    return np.nanquantile(bootstrap_values, _INTERVAL_QUANTILES).tolist()
