"""Formatting of one model's metrics, for the terminal and as an HTML report.

`metrics` is always a dictionary in the format of `metrics.json`; see docs/formats.md. `plots` is
imported inside functions, so that a terminal summary does not load matplotlib.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from uatr_keras.reports.html_page import Section, write_html_page
from uatr_keras.reports.table_formatting import (
    METRIC_TITLES,
    ReportTable,
    format_percent,
    format_score,
)
from uatr_keras.storage.atomic import write_bytes

Metrics = Mapping[str, Any]

_CAPTION_BY_SPLIT_METHOD = {
    "vessel": "Unseen vessels",
    "recording": "Unseen recordings",
    "other": "Other data",
    "none": "Trained on all data, not tested",
}


def write_evaluation_report(
    directory: Path, metrics: Metrics, history: Sequence[Mapping[str, float]] = ()
) -> None:
    """Write `report.html`, and `confusion.png` and `curves.png` where there is data for them.

    Args:
        directory: The output directory.
        metrics: The metrics to report. A run without a test split has no accuracy.
        history: Loss and accuracy of each epoch, or empty for no training curves.
    """
    from uatr_keras.reports import plots

    caption = format_test_caption(metrics)
    sections = []
    if _has_test_metrics(metrics):
        confusion_png = _plot_confusion_matrix(metrics)
        write_bytes(directory / "confusion.png", confusion_png)
        summary_table = _build_summary_table(metrics)
        sections.append(Section(caption, [_format_test_size(metrics), summary_table]))
        sections += build_detail_sections(metrics, confusion_png)
    if metrics.get("before_and_after"):
        fine_tuning_table = _build_fine_tuning_table(metrics)
        sections.append(Section("Comparison with the --init model", [fine_tuning_table]))
    if history:
        curves_png = plots.plot_training_curves(history, caption)
        write_bytes(directory / "curves.png", curves_png)
        sections.append(Section("Training", [curves_png]))
    title = f"Evaluation of {directory.resolve().name}"
    write_html_page(directory / "report.html", title, metrics["notes"], sections)


def format_metrics_summary(metrics: Metrics) -> str:
    """Format `metrics` as plain text for a terminal, ending with the summary table."""
    has_test_metrics = _has_test_metrics(metrics)
    text_blocks: list[str | ReportTable] = []
    if has_test_metrics:
        text_blocks += [
            _build_class_table(metrics),
            _build_confusion_table(metrics),
            _build_worst_vessels_item(metrics),
            _format_calibration(metrics),
        ]
    if "noise" in metrics:
        text_blocks.append(_build_noise_table(metrics))
    if "recorders" in metrics:
        text_blocks.append(_build_recorder_table(metrics))
    if metrics.get("before_and_after"):
        text_blocks.append(_build_fine_tuning_table(metrics))
    caption = format_test_caption(metrics)
    if has_test_metrics:
        summary_text = _build_summary_table(metrics).to_text()
        text_blocks.append(f"{caption}: {_format_test_size(metrics)}\n{summary_text}")
    else:
        text_blocks.append(f"{caption}.")
    return "\n\n".join(
        text_block if isinstance(text_block, str) else text_block.to_text()
        for text_block in text_blocks
    )


def format_test_caption(metrics: Metrics) -> str:
    """Describe the test data of `metrics` and its leakage. Show this wherever metrics are shown."""
    split_method = metrics["split"]
    phrases = [_CAPTION_BY_SPLIT_METHOD.get(split_method, f"{split_method.capitalize()} split")]
    if metrics["leaks"] is None:
        phrases.append("MAY LEAK (see the warnings)")
    elif metrics["leaks"]:
        phrases.append("LEAKS")
    if metrics["simulated"]:
        phrases.append("simulated audio")
    return ", ".join(phrases)


def build_detail_sections(metrics: Metrics, confusion_png: bytes | None = None) -> list[Section]:
    """Build the report sections that follow the summary table.

    Args:
        metrics: The metrics of a model that has test data.
        confusion_png: The plot of the confusion matrix, if it has already been rendered.

    Returns:
        Sections on classes, vessels and calibration, and on noise and recorders if evaluated.
    """
    from uatr_keras.reports import plots

    confusion_png = confusion_png or _plot_confusion_matrix(metrics)
    reliability_png = plots.plot_reliability_diagram(metrics["calibration"]["bins"])
    sections = [
        Section("Classes", [_build_class_table(metrics), confusion_png]),
        Section("Vessels", [_build_worst_vessels_item(metrics)]),
        Section("Calibration", [_format_calibration(metrics), reliability_png]),
    ]
    if "noise" in metrics:
        points_by_series = {
            METRIC_TITLES[metric_name]: [
                (level["snr_db"], level[metric_name]) for level in metrics["noise"]["levels"]
            ]
            for metric_name in ("accuracy", "balanced_accuracy")
        }
        noise_png = plots.plot_metric_curves(
            points_by_series, "Signal-to-noise ratio (dB)", "Score"
        )
        sections.append(Section("Added noise", [_build_noise_table(metrics), noise_png]))
    if "recorders" in metrics:
        sections.append(Section("Other recorders", [_build_recorder_table(metrics)]))
    return sections


def format_summary_cells(summary: Metrics) -> list[str]:
    """Format each metric of `METRIC_TITLES` in `summary`, with its interval if there is one."""
    intervals = summary.get("intervals", {})
    return [
        format_score(metric_name, summary[metric_name], intervals.get(metric_name, ()))
        for metric_name in METRIC_TITLES
    ]


def _has_test_metrics(metrics: Metrics) -> bool:
    return "accuracy" in metrics


def _format_test_size(metrics: Metrics) -> str:
    return (
        f"{metrics['segments']} segments of {metrics['per_recording']['recordings']} recordings "
        f"and {metrics['vessels']} vessels (a recording without a vessel name counts as one). "
        "Parentheses show 95 % confidence intervals from resampling vessels."
    )


def _format_calibration(metrics: Metrics) -> str:
    calibration = metrics["calibration"]
    return (
        f"Expected calibration error {format_percent(calibration['expected_error'])}, "
        f"log loss {calibration['log_loss']:.3f}."
    )


def _build_summary_table(metrics: Metrics) -> ReportTable:
    summary_by_title = {"Per segment": metrics, "Per recording": metrics["per_recording"]}
    if "network" in metrics:
        summary_by_title["Network alone, per segment"] = metrics["network"]
    if "linear" in metrics:
        summary_by_title["Linear baseline, per segment"] = metrics["linear"]
    rows = [[title, *format_summary_cells(summary)] for title, summary in summary_by_title.items()]
    return ReportTable(["", *METRIC_TITLES.values()], rows)


def _build_class_table(metrics: Metrics) -> ReportTable:
    rows = [
        [
            class_name,
            class_metrics["vessels"],
            class_metrics["segments"],
            format_percent(class_metrics["recall"]),
            format_percent(class_metrics["precision"]),
            format_percent(class_metrics["f1"]),
        ]
        for class_name, class_metrics in metrics["per_class"].items()
    ]
    return ReportTable(["Class", "Vessels", "Segments", "Recall", "Precision", "F1"], rows)


def _build_confusion_table(metrics: Metrics) -> ReportTable:
    class_names = metrics["class_names"]
    rows = [
        [class_name, *segment_counts]
        for class_name, segment_counts in zip(class_names, metrics["confusion_matrix"], strict=True)
    ]
    return ReportTable(["True \\ predicted", *class_names], rows)


def _build_worst_vessels_item(metrics: Metrics) -> ReportTable | str:
    """Return a table of the least accurate vessels, or a sentence if there are no errors."""
    rows = [
        [
            vessel_metrics["vessel"],
            vessel_metrics["label"],
            vessel_metrics["segments"],
            format_percent(vessel_metrics["accuracy"]),
            vessel_metrics["taken_for"],
        ]
        for vessel_metrics in metrics["worst_vessels"]
    ]
    if not rows:
        return "No segment is misclassified."
    header = ["Most misclassified vessel", "Class", "Segments", "Accuracy", "Misclassified as"]
    return ReportTable(header, rows)


def _build_noise_table(metrics: Metrics) -> ReportTable:
    noise_metrics = metrics["noise"]
    rows = [
        [f"{level['snr_db']:g} dB", *format_summary_cells(level)]
        for level in noise_metrics["levels"]
    ]
    return ReportTable([f"SNR against {noise_metrics['source']}", *METRIC_TITLES.values()], rows)


def _build_recorder_table(metrics: Metrics) -> ReportTable:
    rows = [
        [converter_name, format_percent(summary["same_answers"]), *format_summary_cells(summary)]
        for converter_name, summary in metrics["recorders"].items()
    ]
    return ReportTable(["Conversion", "Unchanged predictions", *METRIC_TITLES.values()], rows)


def _build_fine_tuning_table(metrics: Metrics) -> ReportTable:
    rows = [
        [row["data"], row["segments"], format_percent(row["before"]), format_percent(row["after"])]
        for row in metrics["before_and_after"]
    ]
    return ReportTable(["Data", "Segments", "Accuracy before", "Accuracy after"], rows)


def _plot_confusion_matrix(metrics: Metrics) -> bytes:
    from uatr_keras.reports import plots

    return plots.plot_confusion_matrix(
        metrics["confusion_matrix"], metrics["class_names"], format_test_caption(metrics)
    )
