"""Set operations on time intervals."""

from collections.abc import Iterable, Sequence

import numpy as np

Intervals = np.ndarray
"""Sorted, disjoint, half-open `[start, end)` intervals in seconds, shape `(num_intervals, 2)`."""


def merge_intervals(intervals: Iterable[Sequence[float]], max_gap_s: float = 0) -> Intervals:
    """Return the union of `intervals`.

    Args:
        intervals: `(start, end)` pairs in any order. Pairs with `end <= start` are dropped.
        max_gap_s: Intervals separated by a gap of at most this length are merged.

    Returns:
        Sorted, disjoint intervals, shape `(num_intervals, 2)`.
    """
    bounds = np.reshape(sorted(map(tuple, intervals)), (-1, 2)).astype(float)
    bounds = bounds[bounds[:, 1] > bounds[:, 0]]
    running_max_ends = np.maximum.accumulate(bounds[:, 1])
    previous_ends = np.r_[-np.inf, running_max_ends][: len(bounds)]
    is_group_start = bounds[:, 0] > previous_ends + max_gap_s
    is_group_end = np.roll(is_group_start, -1)
    return np.column_stack([bounds[is_group_start, 0], running_max_ends[is_group_end]])


def contains_times(intervals: Intervals, times: np.ndarray) -> np.ndarray:
    """Return a boolean mask, shaped like `times`, of the times that lie in `intervals`."""
    return np.searchsorted(intervals.ravel(), times, "right") % 2 == 1


def intersect_intervals(left: Intervals, right: Intervals) -> Intervals:
    """Return the intervals that both `left` and `right` cover."""
    edges = np.unique(np.concatenate([left, right]))
    candidates = np.column_stack([edges[:-1], edges[1:]])
    starts = candidates[:, 0]
    return merge_intervals(candidates[contains_times(left, starts) & contains_times(right, starts)])


def subtract_intervals(intervals: Intervals, excluded: Intervals) -> Intervals:
    """Return the intervals that `intervals` covers and `excluded` does not."""
    complement = np.r_[-np.inf, excluded.ravel(), np.inf].reshape(-1, 2)
    return intersect_intervals(intervals, complement)


def select_overlapping_intervals(intervals: Intervals, start: float, end: float) -> Intervals:
    """Return the rows of `intervals` that overlap or touch `[start, end]`, by binary search."""
    start_index = np.searchsorted(intervals[:, 1], start)
    end_index = np.searchsorted(intervals[:, 0], end, "right")
    return intervals[start_index:end_index]


def compute_cumulative_coverage(intervals: Intervals, times: np.ndarray) -> np.ndarray:
    """Return the duration in seconds that `intervals` covers before each of `times`."""
    if not len(intervals):
        return np.zeros(len(times))
    cumulative_durations_s = np.r_[0, np.cumsum(np.diff(intervals)[:, 0])]
    return np.interp(times, intervals.ravel(), np.repeat(cumulative_durations_s, 2)[1:-1])
