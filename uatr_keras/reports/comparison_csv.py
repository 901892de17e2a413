"""The table of a comparison's `results.csv`."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from uatr_keras.reports.evaluation_report import (
    Metrics,
)
from uatr_keras.reports.table_formatting import (
    METRIC_TITLES,
    ReportTable,
)
from uatr_keras.settings import BASELINE_MODEL

MetricsByVariant = Mapping[str, Metrics]
_CSV_DECIMALS = 4


def build_csv_table(
    summaries_by_split: Mapping[str, MetricsByVariant],
    pooled_metrics_by_split: Mapping[str, MetricsByVariant],
) -> ReportTable:
    """Build `results.csv`, with one row for each split method and variant."""
    rows = []
    for split_method, summaries in summaries_by_split.items():
        for variant_name, summary in summaries.items():
            pooled_metrics = pooled_metrics_by_split[split_method][variant_name]
            values = _flatten_summary(summary, list(summaries))
            rows.append(
                {
                    "model": variant_name,
                    "split": pooled_metrics["split"],
                    "leaks": pooled_metrics["leaks"],
                    "simulated": pooled_metrics["simulated"],
                    "runs": summary["runs"],
                    **{column: round(value, _CSV_DECIMALS) for column, value in values.items()},
                }
            )
    return ReportTable.from_rows(rows)


def _flatten_summary(summary: Metrics, variant_names: Sequence[str]) -> dict[str, float]:
    """Return the numeric columns of `results.csv` for one variant's `summary`."""
    values: dict[str, float] = {}
    for metric_name in METRIC_TITLES:
        values[metric_name] = summary[metric_name]
        values[f"{metric_name}_deviation"] = summary["deviation"][metric_name]
        values |= _flatten_interval(metric_name, summary["intervals"][metric_name])
    values |= _flatten_difference("over_linear", summary, BASELINE_MODEL, "balanced_accuracy")
    for column in ("parameters", "predict_ms", "predict_ms_deviation"):
        values[column] = summary[column]
    if summary["network"]:
        for metric_name, value in summary["network"].items():
            values[f"{metric_name}_network_alone"] = value
    if summary["noise"]:
        for level, metric_name in itertools.product(summary["noise"]["levels"], METRIC_TITLES):
            values[f"{metric_name}_at_{level['snr_db']:g}_db"] = level[metric_name]
    for reference_name, metric_name in itertools.product(variant_names, METRIC_TITLES):
        column = f"{metric_name}_over_{reference_name}"
        values |= _flatten_difference(column, summary, reference_name, metric_name)
    return values


def _flatten_difference(
    column: str, summary: Metrics, reference_name: str, metric_name: str
) -> dict[str, float]:
    """Return the columns of one paired difference. A variant's difference from itself is 0."""
    difference: dict[str, Any] = {"mean": 0, "interval": [0, 0]}
    if reference_name in summary["differences"]:
        difference = summary["differences"][reference_name][metric_name]
    return {column: difference["mean"], **_flatten_interval(column, difference["interval"])}


def _flatten_interval(column: str, interval: Sequence[float]) -> dict[str, float]:
    return {f"{column}_low": interval[0], f"{column}_high": interval[1]}
