"""Means, confidence intervals and paired differences of model variants on the same splits."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from uatr_keras.evaluation.bootstrap import bootstrap_summary_metrics, compute_confidence_interval
from uatr_keras.evaluation.confusion_matrix import SUMMARY_METRICS
from uatr_keras.evaluation.metrics import compute_metrics
from uatr_keras.evaluation.predictions import SegmentPredictions
from uatr_keras.storage.json_io import read_json


class VariantResults:
    """The results of one variant's runs under one split method.

    Args:
        run_directories: The directories of the finished runs.
        noise_metrics: The `noise` entry from evaluating each run, or empty without added noise.

    Attributes:
        run_metrics: The contents of each run's `metrics.json`.
        run_predictions: The test predictions of each run.
    """

    def __init__(
        self, run_directories: Sequence[Path], noise_metrics: Sequence[dict[str, Any]]
    ) -> None:
        self.run_metrics = tuple(
            read_json(directory / "metrics.json") for directory in run_directories
        )
        self.run_predictions = tuple(
            SegmentPredictions.read_csv(directory / "predictions.csv")
            for directory in run_directories
        )
        self._noise_metrics = tuple(noise_metrics)

    def get_metric_values(self, metric_name: str) -> np.ndarray:
        """Return the entry `metric_name` of each run's metrics, of shape `(runs,)`."""
        return np.array([metrics[metric_name] for metrics in self.run_metrics])

    def average_summary_metrics(self, section_name: str) -> dict[str, float] | None:
        """Average the summary metrics under the key `section_name`; return None if it is absent."""
        if section_name not in self.run_metrics[0]:
            return None
        sections = [metrics[section_name] for metrics in self.run_metrics]
        return _average_values(sections, SUMMARY_METRICS)

    def average_noise_metrics(self) -> dict[str, Any] | None:
        """Average the runs' `noise` entries at each SNR; return None if no noise was added."""
        if not self._noise_metrics:
            return None
        rows_by_level = zip(*(noise["levels"] for noise in self._noise_metrics), strict=True)
        return {
            "source": self._noise_metrics[0]["source"],
            "levels": [_average_values(rows, list(rows[0])) for rows in rows_by_level],
        }

    def compute_pooled_metrics(self) -> dict[str, Any]:
        """Compute metrics from the predictions of all runs, with the mean history and noise.

        Returns:
            A dictionary in the format of `metrics.json`.
        """
        first_run_metrics = self.run_metrics[0]
        leak_statuses = {metrics["leaks"] for metrics in self.run_metrics}
        # None means that leakage is unknown.
        leak_status = next(status for status in (True, None, False) if status in leak_statuses)
        pooled_metrics = {
            **compute_metrics(SegmentPredictions.concatenate(self.run_predictions)),
            "split": first_run_metrics["split"],
            "simulated": first_run_metrics["simulated"],
            "leaks": leak_status,
            "history": self._average_history(),
        }
        if noise_metrics := self.average_noise_metrics():
            pooled_metrics["noise"] = noise_metrics
        return pooled_metrics

    def _average_history(self) -> list[dict[str, float]]:
        """Average the training histories over the epochs and keys that all runs have."""
        mean_history = []
        for rows in zip(*(metrics["history"] for metrics in self.run_metrics), strict=False):
            common_keys = [key for key in rows[0] if all(key in row for row in rows)]
            mean_history.append(_average_values(rows, common_keys))
        return mean_history


def summarize_variants(variants: Mapping[str, VariantResults]) -> dict[str, dict[str, Any]]:
    """Summarize each variant, and compare it with every other one on the same bootstrap resamples.

    Args:
        variants: The results by variant name. All variants must have used the same partitions.

    Returns:
        For each variant, its entry in `comparison.json`: the mean metrics with their standard
        deviations and confidence intervals, the paired differences, model size and latency.
    """
    run_groups = [
        predictions.groups
        for results in variants.values()
        for predictions in results.run_predictions
    ]
    group_ids = np.unique(np.concatenate(run_groups))
    resamples_by_variant = {
        variant_name: bootstrap_summary_metrics(results.run_predictions, group_ids)
        for variant_name, results in variants.items()
    }
    means_by_variant = {
        variant_name: _average_values(results.run_metrics, SUMMARY_METRICS)
        for variant_name, results in variants.items()
    }

    def compute_differences(variant_name: str, reference_name: str) -> dict[str, Any]:
        differences = {}
        for metric_name in SUMMARY_METRICS:
            resampled_differences = (
                resamples_by_variant[variant_name][metric_name]
                - resamples_by_variant[reference_name][metric_name]
            )
            mean_difference = (
                means_by_variant[variant_name][metric_name]
                - means_by_variant[reference_name][metric_name]
            )
            differences[metric_name] = {
                "mean": mean_difference,
                "interval": compute_confidence_interval(resampled_differences),
            }
        return differences

    return {
        variant_name: {
            **means_by_variant[variant_name],
            "runs": len(results.run_metrics),
            "deviation": {
                metric_name: _compute_sample_deviation(results.get_metric_values(metric_name))
                for metric_name in SUMMARY_METRICS
            },
            "intervals": {
                metric_name: compute_confidence_interval(values)
                for metric_name, values in resamples_by_variant[variant_name].items()
            },
            "per_recording": results.average_summary_metrics("per_recording"),
            "differences": {
                reference_name: compute_differences(variant_name, reference_name)
                for reference_name in variants
                if reference_name != variant_name
            },
            "network": results.average_summary_metrics("network"),
            "noise": results.average_noise_metrics(),
            "parameters": results.run_metrics[0]["parameters"],
            **_average_values(results.run_metrics, ("predict_ms", "predict_ms_deviation")),
        }
        for variant_name, results in variants.items()
    }


def _average_values(rows: Sequence[Mapping[str, float]], keys: Sequence[str]) -> dict[str, float]:
    """Return the mean over `rows` of each of `keys`."""
    return {key: float(np.mean([row[key] for row in rows])) for key in keys}


def _compute_sample_deviation(values: np.ndarray) -> float:
    """Return the sample standard deviation of `values`, or 0 for a single value."""
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0
