"""The HTML report of `predict --report`: a table of transits, and a timeline of each recording."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uatr_keras.audio.mel import compute_band_centers_hz
from uatr_keras.detection.vessel_detector import VESSEL_THRESHOLD
from uatr_keras.inference.pipeline import PredictionResults
from uatr_keras.inference.results import RecordingPredictions, Transit
from uatr_keras.inference.transits import get_transit_clock_times, split_transits_by_file
from uatr_keras.reports.html_page import Section, write_html_page
from uatr_keras.reports.plots import (
    FRACTION_AXIS_LIMITS,
    create_figure,
    encode_png,
    format_legend_label,
)
from uatr_keras.reports.spectrograms import draw_spectrogram
from uatr_keras.reports.table_formatting import ReportTable
from uatr_keras.settings import FrontEnd
from uatr_keras.utils.diagnostics import format_diagnostics

_MAX_TIMELINES = 100
_MAX_EXPANDED_TIMELINES = 3
_MARKER_WINDOW_LIMIT = 200
# Bands above this fraction of the sample rate contain only resampling artifacts.
_USABLE_BANDWIDTH_FRACTION = 0.48
# This level is below the range that `draw_spectrogram` uses for its color scale.
_EMPTY_BAND_LOG_POWER = -100


def write_prediction_report(path: Path, results: PredictionResults, front_end: FrontEnd) -> None:
    """Write a self-contained HTML report.

    Args:
        path: The file to write.
        results: The predictions, which must include spectrograms.
        front_end: The model's front end, which defines the spectrograms' bands.
    """
    recordings = results.recordings
    transit_table = (
        _build_transit_table(results) if results.transits else "No transit was detected."
    )
    sections = [Section("Transits", [transit_table])]

    transits_by_file = split_transits_by_file(results.transits, recordings)
    scored_indices = [
        index for index, recording in enumerate(recordings) if recording.windows.window_count
    ]
    # Recordings with transits have priority for the limited number of timelines.
    ranked_indices = sorted(scored_indices, key=lambda index: not transits_by_file[index])
    plotted_indices = sorted(ranked_indices[:_MAX_TIMELINES])
    is_collapsed = len(plotted_indices) > _MAX_EXPANDED_TIMELINES
    band_centers_hz = compute_band_centers_hz(front_end)
    for index in plotted_indices:
        recording = recordings[index]
        title = f"{recording.path or 'Waveform'}: {recording.format_summary()}"
        png_bytes = _plot_timeline(recording, transits_by_file[index], band_centers_hz)
        sections.append(Section(title, [png_bytes], is_collapsed=is_collapsed))

    summary_rows = [
        [recordings[index].path, recordings[index].format_summary()]
        for index in sorted(ranked_indices[_MAX_TIMELINES:])
    ]
    if summary_rows:
        title = f"{len(summary_rows)} more files, beyond the limit of {_MAX_TIMELINES} timelines"
        summary_table = ReportTable(["File", "Predictions"], summary_rows)
        sections.append(Section(title, [summary_table], is_collapsed=True))

    error_messages = [recording.error for recording in recordings if recording.error]
    warning_messages = [*format_diagnostics(results.diagnostics), *error_messages]
    write_html_page(path, "Vessel predictions", warning_messages, sections)


def _build_transit_table(results: PredictionResults) -> ReportTable:
    rows = [
        [
            results.recordings[transit.start.file].path,
            *_format_transit_times(transit, results.recordings),
            transit.label,
            f"{transit.score:.2f}",
        ]
        for transit in results.transits
    ]
    return ReportTable(["File", "Start", "Peak", "End", "Class", "Score"], rows)


def _format_transit_times(
    transit: Transit, recordings: Sequence[RecordingPredictions]
) -> list[str]:
    """Format the start, peak and end of `transit` as clock times, or else as file offsets."""
    clock_times = get_transit_clock_times(transit, recordings)
    positions = (transit.start, transit.peak, transit.end)
    return [
        f"{clock_time:%Y-%m-%d %H:%M:%S %Z}".strip() if clock_time else f"{position.seconds:.1f} s"
        for clock_time, position in zip(clock_times, positions, strict=True)
    ]


def _plot_timeline(
    recording: RecordingPredictions, transits: Sequence[Transit], band_centers_hz: np.ndarray
) -> bytes:
    """Plot the spectrogram, `transits`, vessel score and probabilities of `recording` as a PNG."""
    windows = recording.windows
    assert windows.spectrogram is not None
    time_range_s = (0, windows.duration_s)
    marker = "." if windows.window_count < _MARKER_WINDOW_LIMIT else ""
    with create_figure(11, 5.6) as figure:
        spectrogram_axes, transit_axes, score_axes, probability_axes = figure.subplots(
            4, sharex=True, height_ratios=(10, 1, 4, 5)
        )
        is_usable_band = band_centers_hz < _USABLE_BANDWIDTH_FRACTION * windows.sample_rate
        spectrogram = np.where(is_usable_band, windows.spectrogram, _EMPTY_BAND_LOG_POWER)
        draw_spectrogram(spectrogram_axes, spectrogram, time_range_s, band_centers_hz, "magma")

        score_axes.plot(windows.center_s, recording.vessel_score, marker=marker, color="0.25")
        score_axes.axhline(VESSEL_THRESHOLD, color="0.5", linestyle=":")
        score_axes.set(ylabel="Vessel score", ylim=FRACTION_AXIS_LIMITS)

        # The class probabilities of a rejected window are meaningless.
        probabilities = np.where(recording.reasons[:, None] == "", windows.probabilities, np.nan)
        for class_index, class_name in enumerate(windows.class_names):
            color = f"C{class_index}"
            probability_axes.plot(
                windows.center_s,
                probabilities[:, class_index],
                marker=marker,
                linewidth=1,
                color=color,
                label=format_legend_label(class_name),
            )
            bars = [
                (transit.start.seconds, transit.end.seconds - transit.start.seconds)
                for transit in transits
                if transit.label == class_name
            ]
            transit_axes.broken_barh(bars, (0, 1), facecolor=color, edgecolor="white")

        peaks_s = [
            transit.peak.seconds
            for transit in transits
            if 0 < transit.peak.seconds < windows.duration_s
        ]
        transit_axes.plot(peaks_s, [0.5] * len(peaks_s), "v", color="white", markersize=4)
        transit_axes.set_yticks([0.5], ["Transits"])
        transit_axes.set_ylim(0, 1)
        probability_axes.set(
            xlabel="Time (s)", ylabel="Probability", ylim=FRACTION_AXIS_LIMITS, xlim=time_range_s
        )
        figure.legend(loc="outside right lower", frameon=False, fontsize=9)
        return encode_png(figure)
