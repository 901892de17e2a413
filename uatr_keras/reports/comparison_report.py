"""Formatting of a comparison as an HTML page, plain text, Markdown, LaTeX and CSV."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uatr_keras.reports import plots
from uatr_keras.reports.comparison_csv import MetricsByVariant, build_csv_table
from uatr_keras.reports.evaluation_report import (
    Metrics,
    build_detail_sections,
    format_summary_cells,
    format_test_caption,
)
from uatr_keras.reports.html_page import Section, SectionItem, write_html_page
from uatr_keras.reports.table_formatting import (
    METRIC_TITLES,
    ReportTable,
    format_percent,
    format_score,
)
from uatr_keras.settings import BASELINE_MODEL
from uatr_keras.storage.atomic import write_text
from uatr_keras.storage.csv_io import write_csv
from uatr_keras.storage.overwrite_guard import back_up_if_modified

_METHOD_DESCRIPTION = (
    "Metrics are means over the runs, and parentheses show 95 % confidence intervals from "
    "resampling vessels. Differences are paired: both models use the same splits and resamples."
)
_TIMING_DESCRIPTION = (
    "Latency from spectrogram to logits, with batch size 1 on one device of this machine."
)
_DIFFERENCE_DESCRIPTION = "Paired differences, in percentage points except for kappa."
_METRICS_WITH_INTERVALS = ("accuracy", "balanced_accuracy")


@dataclass(frozen=True)
class Panel:
    """A set of variants that the report shows in one section.

    Attributes:
        title: The section heading.
        rows: The variant name of each table row, keyed by the row title.
        sweep: The name of the swept setting, if the row titles are its numeric values. The section
            then includes a plot of accuracy against that setting.
    """

    title: str
    rows: Mapping[str, str]
    sweep: str | None = None


@dataclass(frozen=True)
class PublishedResult:
    """Metrics from the literature, shown below the row of the matching variant.

    Attributes:
        variant: The name of that variant.
        split: The split method that the publication used.
        accuracy: The published accuracy, as a fraction.
        kappa: The published Cohen's kappa.
    """

    variant: str
    split: str
    accuracy: float
    kappa: float


def write_comparison_report(
    output_directory: Path,
    title: str,
    summaries_by_split: Mapping[str, MetricsByVariant],
    pooled_metrics_by_split: Mapping[str, MetricsByVariant],
    panels: Sequence[Panel],
    published_results: Sequence[PublishedResult],
    warning_messages: Sequence[str],
) -> str:
    """Write `report.html`, `results.md`, `results.tex` and `results.csv`.

    A file that the user has edited is backed up before it is replaced.

    Args:
        output_directory: The directory of the comparison.
        title: The title of the report.
        summaries_by_split: The result of `summarize_variants` for each split method.
        pooled_metrics_by_split: Each variant's `compute_pooled_metrics`, for each split method.
        panels: The sections of the report.
        published_results: Results from the literature to show for reference.
        warning_messages: Warnings for the top of the HTML page.

    Returns:
        The tables as plain text.
    """
    caption_by_split = {
        split_method: format_test_caption(pooled_metrics[BASELINE_MODEL])
        for split_method, pooled_metrics in pooled_metrics_by_split.items()
    }
    table_sections = [
        _build_panel_section(panel, summaries_by_split, caption_by_split, published_results)
        for panel in panels
    ]
    cost_table = _build_cost_table(next(iter(summaries_by_split.values())))
    table_sections.append(Section("Size and prediction time", [_TIMING_DESCRIPTION, cost_table]))
    variant_sections = [
        _build_variant_section(variant_name, metrics, caption_by_split[split_method])
        for split_method, pooled_metrics in pooled_metrics_by_split.items()
        for variant_name, metrics in pooled_metrics.items()
    ]
    page_sections = [Section("Method", [_METHOD_DESCRIPTION]), *table_sections, *variant_sections]
    csv_table = build_csv_table(summaries_by_split, pooled_metrics_by_split)

    with back_up_if_modified(output_directory / "report.html") as path:
        write_html_page(path, title, warning_messages, page_sections)
    with back_up_if_modified(output_directory / "results.md") as path:
        write_text(path, _render_markdown(title, table_sections))
    with back_up_if_modified(output_directory / "results.tex") as path:
        write_text(path, _render_latex(table_sections))
    with back_up_if_modified(output_directory / "results.csv") as path:
        write_csv(path, [csv_table.header, *csv_table.rows])
    return _render_sections(table_sections, ReportTable.to_text)


def _iter_captioned_tables(section: Section) -> Iterator[tuple[str, ReportTable]]:
    """Yield each table in `section` with the paragraph that precedes it."""
    for caption, table in itertools.pairwise(section.items):
        if isinstance(caption, str) and isinstance(table, ReportTable):
            yield caption, table


def _render_sections(
    sections: Sequence[Section], render_table: Callable[[ReportTable], str]
) -> str:
    """Join the method description with the headings, captions and tables of `sections`."""
    text_blocks = [_METHOD_DESCRIPTION]
    for section in sections:
        text_blocks.append(f"## {section.title}")
        for caption, table in _iter_captioned_tables(section):
            text_blocks += [caption, render_table(table)]
    return "\n\n".join(text_blocks)


def _render_markdown(title: str, sections: Sequence[Section]) -> str:
    sections_text = _render_sections(sections, lambda table: table.to_markdown().rstrip())
    return f"# {title}\n\n{sections_text}\n"


def _render_latex(sections: Sequence[Section]) -> str:
    text_blocks = [f"% Requires \\usepackage{{booktabs,adjustbox}}\n% {_METHOD_DESCRIPTION}\n"]
    for section in sections:
        for caption, table in _iter_captioned_tables(section):
            text_blocks.append(table.to_latex(f"{section.title}. {caption}"))
    return "\n".join(text_blocks)


def _build_panel_section(
    panel: Panel,
    summaries_by_split: Mapping[str, MetricsByVariant],
    caption_by_split: Mapping[str, str],
    published_results: Sequence[PublishedResult],
) -> Section:
    """Build the section of `panel`, which always includes the baseline. Captions precede tables."""
    variant_by_title = dict(panel.rows)
    if BASELINE_MODEL not in variant_by_title.values():
        variant_by_title[BASELINE_MODEL] = BASELINE_MODEL
    title_heading = panel.sweep or "Model"
    items: list[SectionItem] = []
    for split_method, summaries in summaries_by_split.items():
        caption = caption_by_split[split_method]
        split_published_results = [
            result
            for result in published_results
            if result.split == split_method and not panel.sweep
        ]
        items.append(f"{caption}. Runs per model: {summaries[BASELINE_MODEL]['runs']}.")
        items.append(
            _build_metric_table(title_heading, variant_by_title, summaries, split_published_results)
        )
        if len(variant_by_title) > 1:
            items.append(f"{caption}. {_DIFFERENCE_DESCRIPTION}")
            items.append(_build_difference_table(variant_by_title, summaries))
        if noise_metrics := summaries[BASELINE_MODEL]["noise"]:
            items.append(f"{caption}. With {noise_metrics['source']} added.")
            items.append(_build_noise_table(title_heading, variant_by_title, summaries))
    if panel.sweep:
        points_by_series = {
            caption_by_split[split_method]: [
                (float(setting_value), summaries[variant_name]["accuracy"])
                for setting_value, variant_name in panel.rows.items()
            ]
            for split_method, summaries in summaries_by_split.items()
        }
        items.append(plots.plot_metric_curves(points_by_series, panel.sweep, "Accuracy"))
    return Section(panel.title, items)


def _build_metric_table(
    title_heading: str,
    variant_by_title: Mapping[str, str],
    summaries: MetricsByVariant,
    published_results: Sequence[PublishedResult],
) -> ReportTable:
    """Build a row for each variant, then rows for its network and published results."""
    rows = []
    for row_title, variant_name in variant_by_title.items():
        summary = summaries[variant_name]
        rows.append({title_heading: row_title, **_format_variant_cells(summary)})
        if summary["network"]:
            network_cells = zip(
                METRIC_TITLES.values(), format_summary_cells(summary["network"]), strict=True
            )
            rows.append({title_heading: f"{row_title}, network alone", **dict(network_cells)})
        rows += [
            {
                title_heading: "reported in the paper, for the full dataset",
                "Accuracy": format_percent(result.accuracy),
                "Kappa": format_score("kappa", result.kappa),
            }
            for result in published_results
            if result.variant == variant_name
        ]
    return ReportTable.from_rows(rows)


def _format_variant_cells(summary: Metrics) -> dict[str, str]:
    """Format one variant's `summary` as table cells, keyed by column heading."""
    cells = {}
    for metric_name, heading in METRIC_TITLES.items():
        has_interval = metric_name in _METRICS_WITH_INTERVALS
        interval = summary["intervals"][metric_name] if has_interval else ()
        cells[heading] = format_score(metric_name, summary[metric_name], interval)
    cells["Accuracy per recording"] = format_percent(summary["per_recording"]["accuracy"])
    gain_text = ""
    if BASELINE_MODEL in summary["differences"]:
        gain = summary["differences"][BASELINE_MODEL]["balanced_accuracy"]
        gain_text = format_percent(gain["mean"], gain["interval"], is_difference=True)
    cells["Balanced accuracy over linear"] = gain_text
    return cells


def _build_difference_table(
    variant_by_title: Mapping[str, str], summaries: MetricsByVariant
) -> ReportTable:
    rows = []
    for variant_name, reference_name in itertools.combinations(variant_by_title.values(), 2):
        differences = summaries[variant_name]["differences"][reference_name]
        cells = [
            format_score(
                metric_name, difference["mean"], difference["interval"], is_difference=True
            )
            for metric_name, difference in differences.items()
        ]
        rows.append([f"{variant_name} minus {reference_name}", *cells])
    return ReportTable(["Difference", *METRIC_TITLES.values()], rows)


def _build_noise_table(
    title_heading: str, variant_by_title: Mapping[str, str], summaries: MetricsByVariant
) -> ReportTable:
    rows = [
        [row_title, f"{level['snr_db']:g} dB", *format_summary_cells(level)]
        for row_title, variant_name in variant_by_title.items()
        for level in summaries[variant_name]["noise"]["levels"]
    ]
    return ReportTable([title_heading, "SNR", *METRIC_TITLES.values()], rows)


def _build_cost_table(summaries: MetricsByVariant) -> ReportTable:
    rows = [
        [
            variant_name,
            f"{summary['parameters']:,}",
            f"{summary['predict_ms']:.2f} ± {summary['predict_ms_deviation']:.2f}",
            f"{1000 / summary['predict_ms']:.0f}",
        ]
        for variant_name, summary in summaries.items()
    ]
    header = ["Model", "Parameters", "Milliseconds per segment", "Segments per second"]
    return ReportTable(header, rows)


def _build_variant_section(variant_name: str, pooled_metrics: Metrics, caption: str) -> Section:
    """Build a collapsed section with the detailed metrics and training curves of one variant."""
    detail_items = [
        item for section in build_detail_sections(pooled_metrics) for item in section.items
    ]
    curves_png = plots.plot_training_curves(
        pooled_metrics["history"], f"Mean over the runs. {caption}"
    )
    return Section(
        f"{variant_name} in detail. {caption}",
        ["Counts are summed over the runs.", *detail_items, curves_png],
        is_collapsed=True,
    )
