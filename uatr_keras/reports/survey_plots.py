"""The plots in a survey's report. Each public function returns PNG bytes."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import dates, ticker
from PIL import Image

from uatr_keras.acoustics.sound_levels import BAND_CENTERS_HZ, BANDS_PER_DECIDECADE
from uatr_keras.reports.plots import create_figure, encode_png, format_legend_label
from uatr_keras.reports.survey_timeline import Timeline
from uatr_keras.surveys.presence import compute_hourly_presence
from uatr_keras.surveys.recorder import CLOCK_UTC, Recorder
from uatr_keras.surveys.spectrogram_bands import SPECTROGRAM_EDGES_HZ
from uatr_keras.surveys.transits import AIS_NO_VESSEL, Transit

_DAY_S = 86_400
_MAX_SPECTROGRAM_COLUMNS = 1100
_MAX_DAY_TICKS = 6
_BAR_WIDTH = 0.85
_EFFORT_COLOR = "0.55"
# Red (C3) is reserved for the marker of a transit without an AIS vessel.
_NO_AIS_COLOR = "C3"
_CLASS_COLORS = ("C0", "C1", "C2", "C4", "C5", "C6", "C8", "C9", "C7")


def plot_overview(timeline: Timeline, level_unit: str) -> bytes:
    """Plot the transits above the long-term spectrogram. Unrecorded time is gray.

    Args:
        timeline: The levels and transits to plot, with at least one minute of levels.
        level_unit: Unit of the levels in `timeline`, for the color bar.

    Returns:
        PNG bytes.
    """
    image_db, time_edges = _downsample_spectrogram(timeline)
    day_edges = time_edges / _DAY_S
    frequency_edges_hz = SPECTROGRAM_EDGES_HZ[: image_db.shape[1] + 1]
    with create_figure(11, 4.4) as figure:
        transit_axes, axes = figure.subplots(2, sharex=True, height_ratios=(1, 7))
        min_db, max_db = np.nanpercentile(image_db, [2, 99.9])
        mesh = axes.pcolormesh(
            day_edges, frequency_edges_hz, image_db.T, cmap="magma", vmin=min_db, vmax=max_db
        )
        axes.set(yscale="log", ylabel="Frequency (Hz)", facecolor="0.85", xlim=day_edges[[0, -1]])
        axes.yaxis.set_major_formatter(ticker.FormatStrFormatter("%d"))
        figure.colorbar(mesh, ax=axes, label=f"{level_unit}, per Hz", pad=0.01)
        _draw_transits(transit_axes, timeline.transits)
        _configure_time_axis(axes, timeline.recorder)
        if timeline.transits:
            _add_class_legend(figure)
        return _quantize_png(encode_png(figure))


def plot_traffic(recorder: Recorder, transits: Sequence[Transit]) -> bytes:
    """Plot vessel time and recording effort, by day and by hour of day.

    Args:
        recorder: A recorder with a clock.
        transits: The transits detected in the audio of `recorder`.

    Returns:
        PNG bytes.
    """
    color_by_class = _assign_class_colors(transits)
    presence = compute_hourly_presence(recorder, transits, color_by_class)
    days, day_indices = np.unique(presence.hour_starts // _DAY_S, return_inverse=True)
    hours_of_day = (presence.hour_starts % _DAY_S // 3600).astype(int)
    daily_effort_h = np.bincount(day_indices, presence.recorded_s / 3600)
    hourly_effort_h = np.bincount(hours_of_day, presence.recorded_s / 3600, minlength=24)
    day_centers = days + 0.5
    hour_centers = np.arange(24) + 0.5
    clock_name = _get_clock_name(recorder)
    with create_figure(11, 5) as figure:
        (day_axes, hour_axes), (day_effort_axes, hour_effort_axes) = figure.subplots(
            2, 2, sharex="col", height_ratios=(3, 1.4), width_ratios=(3, 2)
        )
        day_bottoms = np.zeros(len(days))
        hour_bottoms = np.zeros(24)
        for class_name, color in color_by_class.items():
            vessel_h = presence.vessel_s_by_class[class_name] / 3600
            daily_vessel_h = np.bincount(day_indices, vessel_h)
            hourly_vessel_h = np.bincount(hours_of_day, vessel_h, minlength=24)
            minutes_per_hour = 60 * hourly_vessel_h / np.maximum(hourly_effort_h, 1e-9)
            legend_label = format_legend_label(class_name)
            day_axes.bar(
                day_centers,
                daily_vessel_h,
                _BAR_WIDTH,
                day_bottoms,
                color=color,
                label=legend_label,
            )
            hour_axes.bar(hour_centers, minutes_per_hour, _BAR_WIDTH, hour_bottoms, color=color)
            day_bottoms = day_bottoms + daily_vessel_h
            hour_bottoms = hour_bottoms + minutes_per_hour
        day_axes.set(ylabel="Vessel hours per day", ylim=(0, None))
        hour_axes.set(ylabel="Vessel minutes per recorded hour", ylim=(0, None))

        day_effort_axes.bar(day_centers, daily_effort_h, _BAR_WIDTH, color=_EFFORT_COLOR)
        day_effort_axes.set(ylabel="Hours recorded", ylim=(0, 24), yticks=(0, 12, 24))
        tick_days = days[:: math.ceil(len(days) / _MAX_DAY_TICKS)]
        tick_labels = [f"{dates.num2date(day):%d %b %Y}" for day in tick_days]
        day_effort_axes.set_xticks(tick_days + 0.5, tick_labels, fontsize=9)
        day_effort_axes.set(xlabel=f"Day ({clock_name})", xlim=(days[0] - 0.5, days[-1] + 1.5))
        hour_effort_axes.bar(hour_centers, hourly_effort_h, _BAR_WIDTH, color=_EFFORT_COLOR)
        hour_effort_axes.set(
            xlabel=f"Hour of day ({clock_name})",
            ylabel="Hours recorded",
            xticks=range(0, 25, 6),
            xlim=(0, 24),
        )
        if transits:
            _add_class_legend(figure)
        return encode_png(figure)


def plot_level_spectra(timeline: Timeline, level_unit: str) -> bytes:
    """Plot percentiles of the decidecade levels, for minutes with and without a vessel.

    Args:
        timeline: The levels and transits to plot, with at least one minute of levels.
        level_unit: Unit of the levels in `timeline`, for the vertical axis.

    Returns:
        PNG bytes.
    """
    # A decidecade's center is the geometric mean of the centers of its two middle bands.
    middle_band = BANDS_PER_DECIDECADE // 2
    centers_hz = np.sqrt(
        BAND_CENTERS_HZ[middle_band - 1 :: BANDS_PER_DECIDECADE]
        * BAND_CENTERS_HZ[middle_band::BANDS_PER_DECIDECADE]
    )
    with create_figure(11, 3.4) as figure:
        axes = figure.subplots()
        for legend_label, minute_mask, color in (
            ("With a vessel", timeline.has_vessel, "C1"),
            ("Without a vessel", ~timeline.has_vessel, "C0"),
        ):
            if minute_mask.any():
                band_levels_db = timeline.levels_db[minute_mask, 1:]
                low_db, median_db, high_db = np.percentile(band_levels_db, [5, 50, 95], axis=0)
                axes.fill_between(centers_hz, low_db, high_db, color=color, alpha=0.15, linewidth=0)
                axes.plot(centers_hz, median_db, ".-", color=color, label=legend_label)
        axes.set(xscale="log", xlabel="Decidecade band (Hz)", ylabel=level_unit)
        axes.xaxis.set_major_formatter(ticker.FormatStrFormatter("%d"))
        axes.legend(
            frameon=False,
            title="Median, 5th to 95th percentile",
            loc="upper left",
            bbox_to_anchor=(1, 1),
        )
        return encode_png(figure)


def _downsample_spectrogram(timeline: Timeline) -> tuple[np.ndarray, np.ndarray]:
    """Average the power of the minutes of `timeline` into columns of equal duration.

    Returns:
        Levels of shape `(columns, bands)`, NaN where nothing was recorded, and the columns' edge
        times of shape `(columns + 1,)`.
    """
    start_time = timeline.times[0]
    band_count = int(np.isfinite(timeline.spectrogram_db).any(axis=0).sum())
    minute_count = (timeline.times[-1] + 60 - start_time) / 60
    column_s = 60 * np.ceil(minute_count / _MAX_SPECTROGRAM_COLUMNS)
    columns, start_rows = np.unique((timeline.times - start_time) // column_s, return_index=True)
    image_db = np.full((int(columns[-1]) + 1, band_count), np.nan, np.float32)
    row_groups = np.split(timeline.spectrogram_db[:, :band_count], start_rows[1:])
    for column, rows_db in zip(columns, row_groups, strict=True):
        image_db[int(column)] = 10 * np.log10(np.mean(10 ** (rows_db.astype(float) / 10), axis=0))
    return image_db, start_time + column_s * np.arange(len(image_db) + 1)


def _draw_transits(axes: Any, transits: Sequence[Transit]) -> None:
    """Draw a bar for each of `transits`, and a marker above those without an AIS vessel."""
    for class_name, color in _assign_class_colors(transits).items():
        bars_s = np.array(
            [
                (transit.start, transit.end - transit.start)
                for transit in transits
                if transit.label == class_name
            ]
        )
        legend_label = format_legend_label(class_name)
        axes.broken_barh(bars_s / _DAY_S, (0, 1), color=color, linewidth=0.3, label=legend_label)
    peak_days = [transit.peak / _DAY_S for transit in transits if transit.ais == AIS_NO_VESSEL]
    if peak_days:
        axes.plot(
            peak_days,
            np.full(len(peak_days), 1.3),
            "v",
            color=_NO_AIS_COLOR,
            markersize=5,
            label=format_legend_label("no AIS"),
        )
    axes.set_yticks([0.5], ["Transits"])
    axes.set_ylim(0, 1.6)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _configure_time_axis(axes: Any, recorder: Recorder | None) -> None:
    """Label the x axis, whose unit is days, with dates, or with minutes if `recorder` is None."""
    if recorder is None:
        axes.xaxis.set_major_formatter(lambda days, _: f"{days * 24 * 60:.0f}")
        axes.set_xlabel("Minutes into the concatenated files (each starts on a whole minute)")
        return
    locator = dates.AutoDateLocator()
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    axes.set_xlabel(f"Time ({_get_clock_name(recorder)})")


def _assign_class_colors(transits: Sequence[Transit]) -> dict[str, str]:
    """Return a color for each label of `transits`, in sorted order."""
    class_names = sorted({transit.label for transit in transits})
    return {
        class_name: _CLASS_COLORS[index % len(_CLASS_COLORS)]
        for index, class_name in enumerate(class_names)
    }


def _add_class_legend(figure: Any) -> None:
    figure.legend(loc="outside upper left", ncols=8, frameon=False, fontsize=9)


def _get_clock_name(recorder: Recorder) -> str:
    return "UTC" if recorder.clock == CLOCK_UTC else "recorder clock"


def _quantize_png(png_bytes: bytes) -> bytes:
    """Re-encode `png_bytes` with a 256-color palette, which needs about a third of the space."""
    image = Image.open(io.BytesIO(png_bytes)).convert("RGB")
    buffer = io.BytesIO()
    image.quantize(256, Image.Quantize.FASTOCTREE).save(buffer, "png")
    return buffer.getvalue()
