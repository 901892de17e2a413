"""A survey's `report.html`: summary statistics, plots, transit tables and the method."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uatr_keras.reports.html_page import Section, write_html_page
from uatr_keras.reports.survey_plots import plot_level_spectra, plot_overview, plot_traffic
from uatr_keras.reports.survey_timeline import Timeline, build_timelines
from uatr_keras.reports.table_formatting import ReportTable, format_percent
from uatr_keras.surveys.presence import compute_total_recorded_s, compute_total_vessel_s
from uatr_keras.surveys.recorder import Recorder
from uatr_keras.surveys.results import SurveyResults
from uatr_keras.surveys.review_merge import ReviewedResults
from uatr_keras.surveys.transits import (
    AIS_MATCHED,
    AIS_NO_VESSEL,
    SOURCE_AIS,
    SOURCE_MODEL,
    SOURCE_REVIEW,
    Transit,
)
from uatr_keras.tabular.name_normalization import normalize_name
from uatr_keras.utils.diagnostics import format_diagnostics

_MAX_TIMELINES = 8
_MAX_TRANSIT_ROWS = 200
_MAX_CLOCK_MESSAGES = 50
_TEXT_BY_LABEL_SOURCE = {
    SOURCE_REVIEW: "reviewed",
    SOURCE_AIS: "by AIS",
    SOURCE_MODEL: "model-labelled",
}
# Columns of `levels_db`: broadband, and the two bands of the EU's Marine Strategy Directive.
_SUMMARY_LEVEL_COLUMNS = {"Broadband": 0, "63 Hz": 9, "125 Hz": 12}
# Settings that have no effect without --ais.
_AIS_SETTINGS = ("position", "ship_types", "background_minutes", "near_km", "alone_km", "empty_km")


def write_survey_report(
    path: Path, results: SurveyResults, reviewed_results: ReviewedResults
) -> None:
    """Write the report as one self-contained HTML file.

    Args:
        path: The output file. The name of its directory is used in the title.
        results: The survey before review.
        reviewed_results: The result of `apply_reviews` for `results`.
    """
    transits = reviewed_results.vessel_transits
    sections = [
        Section("", [_format_summary_statistics(results, reviewed_results)]),
        *_build_timeline_sections(build_timelines(results, transits), results.metadata.level_unit),
        *_build_transit_sections(results.recorders, transits),
        *_build_model_sections(results),
        _build_method_section(results),
    ]
    warning_messages = [
        *results.warning_messages,
        *format_diagnostics(reviewed_results.diagnostics),
    ]
    title = f"Vessel survey: {path.resolve().parent.name}"
    write_html_page(path, title, warning_messages, sections)


def _format_summary_statistics(
    results: SurveyResults, reviewed_results: ReviewedResults
) -> dict[str, str]:
    """Return the formatted value for each caption at the top of the report."""
    transits = reviewed_results.vessel_transits
    recorded_s = compute_total_recorded_s(results.recorders)
    vessel_s = compute_total_vessel_s(results.recorders, transits)
    statistics = {
        "hours recorded": f"{recorded_s / 3600:,.1f}",
        "transits": f"{len(transits):,}",
        "of the recorded time with a vessel": format_percent(vessel_s / max(recorded_s, 1e-9)),
    }
    if results.metadata.has_ais:
        no_ais_count = sum(transit.ais == AIS_NO_VESSEL for transit in transits)
        statistics["transits with no AIS vessel nearby"] = f"{no_ais_count:,}"
    levels_db = results.arrays.levels_db
    if len(levels_db):
        caption = f"median broadband level, {results.metadata.level_unit}"
        statistics[caption] = f"{np.median(levels_db[:, 0]):.1f}"
    decided_count = sum(transit.is_decided for transit in reviewed_results.transits)
    if decided_count:
        statistics["manually reviewed"] = f"{decided_count:,}"
    return statistics


def _build_timeline_sections(timelines: Sequence[Timeline], level_unit: str) -> list[Section]:
    """Return the spectrogram, traffic and level sections of up to `_MAX_TIMELINES` timelines."""
    sections = []
    for timeline in timelines[:_MAX_TIMELINES]:
        suffix = f": {timeline.name}" if len(timelines) > 1 else ""
        if len(timeline.times):
            overview_png = plot_overview(timeline, level_unit)
            sections.append(Section(f"Spectrogram and transits{suffix}", [overview_png]))
        if timeline.recorder is not None:
            traffic_png = plot_traffic(timeline.recorder, timeline.transits)
            sections.append(Section(f"Vessel hours and recording effort{suffix}", [traffic_png]))
        if len(timeline.times):
            level_table = _build_level_table(timeline, level_unit)
            spectra_png = plot_level_spectra(timeline, level_unit)
            title = f"Levels with and without vessels{suffix}"
            sections.append(Section(title, [level_table, spectra_png]))
    omitted_count = len(timelines) - _MAX_TIMELINES
    if omitted_count > 0:
        text = (
            f"Plots are omitted for {omitted_count} more timelines. The CSV files include all "
            "recorders."
        )
        sections.append(Section("More recorders", [text]))
    return sections


def _build_level_table(timeline: Timeline, level_unit: str) -> ReportTable:
    """Tabulate level percentiles for the minutes of `timeline` with and without a vessel."""
    rows = []
    for title, minute_mask in (
        ("With a vessel", timeline.has_vessel),
        ("Without a vessel", ~timeline.has_vessel),
    ):
        cells = [
            _format_level_percentiles(timeline.levels_db[minute_mask, column])
            for column in _SUMMARY_LEVEL_COLUMNS.values()
        ]
        rows.append([title, f"{minute_mask.sum():,}", *cells])
    header = [f"Median (5th to 95th percentile), {level_unit}", "Minutes", *_SUMMARY_LEVEL_COLUMNS]
    return ReportTable(header, rows)


def _format_level_percentiles(levels_db: np.ndarray) -> str:
    """Format the percentiles of `levels_db`, or return "" if it is empty or contains NaN."""
    if not len(levels_db):
        return ""
    low_db, median_db, high_db = np.percentile(levels_db, [5, 50, 95])
    return f"{median_db:.1f} ({low_db:.1f} to {high_db:.1f})" if np.isfinite(median_db) else ""


def _build_transit_sections(
    recorders: Sequence[Recorder], transits: Sequence[Transit]
) -> list[Section]:
    """Return a section for the `transits` without an AIS vessel, and one for all of them."""
    sections = []
    no_ais_transits = [transit for transit in transits if transit.ais == AIS_NO_VESSEL]
    if no_ais_transits:
        explanation = (
            "AIS was being received and had no matching vessel. Small craft often have no "
            "AIS transponder."
        )
        items = _build_transit_items(recorders, no_ais_transits)
        sections.append(Section("Transits with no AIS vessel", [explanation, *items]))
    if transits:
        items = _build_transit_items(recorders, transits)
        sections.append(Section("All transits", items, is_collapsed=True))
    return sections


def _build_transit_items(
    recorders: Sequence[Recorder], transits: Sequence[Transit]
) -> list[str | ReportTable]:
    """Tabulate the `transits` with the highest `level_db`, after a notice if any are omitted."""
    transits_by_level = sorted(transits, key=lambda transit: -(transit.level_db or 0))
    listed_transits = sorted(
        transits_by_level[:_MAX_TRANSIT_ROWS], key=lambda transit: (transit.recorder, transit.peak)
    )
    table = ReportTable.from_rows(
        [_format_transit_row(recorders, transit) for transit in listed_transits]
    )
    if len(transits) > _MAX_TRANSIT_ROWS:
        return [f"Only the {_MAX_TRANSIT_ROWS} transits with the highest level are listed.", table]
    return [table]


def _format_transit_row(recorders: Sequence[Recorder], transit: Transit) -> dict[str, object]:
    """Return the cell for each column heading that applies to `transit`."""
    recorder = recorders[transit.recorder]
    row: dict[str, object] = {}
    if len(recorders) > 1:
        row["Recorder"] = recorder.name
    peak_time = recorder.to_datetime(transit.peak)
    row["Peak"] = f"{peak_time:%Y-%m-%d %H:%M %Z}".strip() if peak_time else f"{transit.peak:.0f} s"
    row["Minutes"] = f"{(transit.end - transit.start) / 60:.0f}"
    row["Over background"] = "" if transit.level_db is None else f"{transit.level_db:.0f} dB"
    source_text = _TEXT_BY_LABEL_SOURCE.get(transit.label_source)
    row["Class"] = f"{transit.label} ({source_text})" if source_text else transit.label
    if transit.ais == AIS_MATCHED or transit.reviewed_name:
        row["Vessel"] = transit.reviewed_name or transit.ais_name or transit.mmsi or ""
        row["Closest"] = "" if transit.closest_m is None else f"{transit.closest_m / 1000:.1f} km"
    return row


def _build_model_sections(results: SurveyResults) -> list[Section]:
    """Return a section with the model's accuracy on AIS labels, if it predicted any passage."""
    label_by_passage = {
        (label.recorder_index, label.recording): label
        for label in results.labels
        if label.model_class
    }
    if not label_by_passage:
        return []
    model_classes = {normalize_name(class_name) for class_name in results.metadata.class_names}
    holdout_labels = [label for label in label_by_passage.values() if not label.is_trained_on]
    passage_counts = collections.Counter[str]()
    correct_counts = collections.Counter[str]()
    for label in holdout_labels:
        ais_class = normalize_name(label.class_name)
        if ais_class in model_classes:
            passage_counts[label.class_name] += 1
            if normalize_name(label.model_class) == ais_class:
                correct_counts[label.class_name] += 1
    exclusion_text = (
        f"Passages excluded: {len(label_by_passage) - len(holdout_labels)} of vessels in the "
        f"model's training data, and {len(holdout_labels) - passage_counts.total()} of classes "
        "that the model does not have."
    )
    title = "Model predictions compared with AIS"
    if not passage_counts:
        return [Section(title, [f"No passage can be used to evaluate the model. {exclusion_text}"])]
    text = (
        f"The model predicted the AIS class for {correct_counts.total()} of "
        f"{passage_counts.total()} passages. {exclusion_text}"
    )
    rows = [
        [
            class_name,
            passage_count,
            correct_counts[class_name],
            format_percent(correct_counts[class_name] / passage_count),
        ]
        for class_name, passage_count in sorted(passage_counts.items())
    ]
    table = ReportTable(["AIS class", "Passages", "Correct", "Recall"], rows)
    return [Section(title, [text, table])]


def _build_method_section(results: SurveyResults) -> Section:
    """Return the section with the method, the successful clock alignments and the settings."""
    text = (
        "Transits were detected automatically from persistent tones, except those marked as "
        "reviewed. Unrecorded time is excluded from all statistics. Levels are one-minute means, "
        "and the broadband level covers 9 Hz to half the sample rate."
    )
    # Failed alignments are among the warnings at the top of the report.
    clock_messages = [
        f"{recorder.name}: {recorder.clock_message}"
        for recorder in results.aligned_recorders[:_MAX_CLOCK_MESSAGES]
    ]
    settings = results.metadata.formatted_settings
    rows = [
        [name.replace("_", " "), value or "none"]
        for name, value in settings.items()
        if settings["ais"] or name not in _AIS_SETTINGS
    ]
    table = ReportTable(["Setting", "Value"], rows)
    return Section("Method and settings", [text, *clock_messages, table])
