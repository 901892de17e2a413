"""Plots of training histories and metrics, encoded as PNG."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

# Math parsing is disabled, so that dollar signs in user-supplied names are drawn literally.
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
_DOTS_PER_INCH = 110
# The upper limit leaves room for markers at 100 %.
FRACTION_AXIS_LIMITS = (0, 1.02)
# Confusion matrix cells above this fraction are dark, and need white text.
_DARK_CELL_FRACTION = 0.6
# The name of each split, with its key prefix in a history and its line style.
_HISTORY_SERIES = (("train", "", "-"), ("validation", "validation_", ":"), ("test", "test_", "--"))


@contextlib.contextmanager
def create_figure(width_inches: float, height_inches: float, title: str = "") -> Iterator[Figure]:
    """Yield a figure in the report style. Draw and encode it inside the `with` block.

    Args:
        width_inches: The figure width.
        height_inches: The figure height.
        title: The text above the figure, or empty for none.
    """
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure((width_inches, height_inches), dpi=_DOTS_PER_INCH, layout="constrained")
        if title:
            figure.suptitle(title, fontsize=10, wrap=True)
        yield figure


def encode_png(figure: Figure) -> bytes:
    """Render `figure` as PNG bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def format_legend_label(text: str) -> str:
    """Prefix `text` with a space, because matplotlib hides labels that start with an underscore."""
    return f" {text}"


def plot_training_curves(history: Sequence[Mapping[str, float]], title: str = "") -> bytes:
    """Plot loss and accuracy by epoch, with one line style for each split.

    Args:
        history: One row for each epoch, with the keys `epoch`, `loss` and `accuracy`, and
            optionally the last two with the prefixes `validation_` and `test_`.
        title: The text above the figure.

    Returns:
        PNG bytes.
    """
    epochs = [row["epoch"] for row in history]
    with create_figure(10, 3.8, title) as figure:
        loss_axes, accuracy_axes = figure.subplots(1, 2)
        for axes, metric_name in ((loss_axes, "loss"), (accuracy_axes, "accuracy")):
            for split_name, key_prefix, line_style in _HISTORY_SERIES:
                key = key_prefix + metric_name
                if key in history[0]:
                    values = [row[key] for row in history]
                    axes.plot(epochs, values, line_style, marker=".", c="C0", label=split_name)
            axes.set(xlabel="Epoch", ylabel=metric_name.capitalize(), ylim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        accuracy_axes.set_ylim(FRACTION_AXIS_LIMITS)
        accuracy_axes.yaxis.set_major_formatter(PercentFormatter(1))
        accuracy_axes.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
        return encode_png(figure)


def plot_confusion_matrix(
    confusion_matrix: Sequence[Sequence[int]], class_names: Sequence[str], title: str = ""
) -> bytes:
    """Plot segment counts, colored by their fraction of the true class.

    Args:
        confusion_matrix: Counts of shape `(true classes, predicted classes)`.
        class_names: The tick labels of both axes.
        title: The text above the figure.

    Returns:
        PNG bytes.
    """
    segment_counts = np.array(confusion_matrix)
    class_count = len(segment_counts)
    row_fractions = segment_counts / np.maximum(segment_counts.sum(axis=1, keepdims=True), 1)
    height_inches = min(4 + 0.35 * class_count, 16)
    with create_figure(height_inches + 0.8, height_inches, title) as figure:
        axes = figure.subplots()
        image = axes.imshow(row_fractions, cmap="Blues", vmin=0, vmax=1)
        for (row, column), segment_count in np.ndenumerate(segment_counts):
            text_color = "white" if row_fractions[row, column] > _DARK_CELL_FRACTION else "black"
            axes.text(column, row, str(segment_count), ha="center", va="center", color=text_color)
        axes.set_xticks(range(class_count), class_names, rotation=35, ha="right")
        axes.set_yticks(range(class_count), class_names)
        axes.set(xlabel="Predicted", ylabel="True")
        figure.colorbar(
            image, shrink=0.7, format=PercentFormatter(1), label="Fraction of the true class"
        )
        return encode_png(figure)


def plot_reliability_diagram(calibration_bins: Sequence[Mapping[str, float]]) -> bytes:
    """Plot accuracy against confidence.

    Args:
        calibration_bins: The `confidence`, `accuracy` and `segments` of each bin.

    Returns:
        PNG bytes.
    """
    points = [(row["confidence"], row["accuracy"]) for row in calibration_bins]
    with create_figure(4.6, 4.2) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], ":", color="gray")
        axes.plot(*zip(*points, strict=True), "o-")
        for row, point in zip(calibration_bins, points, strict=True):
            axes.annotate(
                str(row["segments"]), point, (5, 4), textcoords="offset points", fontsize=8
            )
        axes.set(xlabel="Predicted probability (labels are segment counts)", ylabel="Accuracy")
        return encode_png(figure)


def plot_metric_curves(
    points_by_series: Mapping[str, Sequence[tuple[float, float]]], x_label: str, y_label: str
) -> bytes:
    """Plot metrics against a numeric parameter, such as accuracy against SNR.

    Args:
        points_by_series: The `(parameter value, fraction)` points of each line, by legend label.
        x_label: The name of the parameter.
        y_label: The name of the metric.

    Returns:
        PNG bytes.
    """
    tick_values = {point[0] for points in points_by_series.values() for point in points}
    with create_figure(6.5, 3.6) as figure:
        axes = figure.subplots()
        for series_name, points in points_by_series.items():
            axes.plot(*zip(*sorted(points), strict=True), "o-", label=series_name)
        axes.set_xticks(sorted(tick_values))
        axes.set(xlabel=x_label, ylabel=y_label, ylim=FRACTION_AXIS_LIMITS)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(frameon=False, fontsize=8)
        return encode_png(figure)
