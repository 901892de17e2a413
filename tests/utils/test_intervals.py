import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from uatr_keras.utils import intervals

INTERVAL_LISTS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=6)


def to_second_set(bounds):
    """Return the integer seconds that the `(start, end)` pairs in `bounds` cover."""
    return {second for start, end in bounds for second in range(int(start), int(end))}


@given(INTERVAL_LISTS, INTERVAL_LISTS)
def test_interval_operations_match_set_operations(left_bounds, right_bounds):
    left_intervals = intervals.merge_intervals(left_bounds)
    right_intervals = intervals.merge_intervals(right_bounds)
    left_seconds = to_second_set(left_bounds)
    right_seconds = to_second_set(right_bounds)
    assert to_second_set(left_intervals) == left_seconds
    assert (
        to_second_set(intervals.intersect_intervals(left_intervals, right_intervals))
        == left_seconds & right_seconds
    )
    assert (
        to_second_set(intervals.subtract_intervals(left_intervals, right_intervals))
        == left_seconds - right_seconds
    )
    expected_coverage_s = len(left_seconds & set(range(12)))
    assert intervals.compute_cumulative_coverage(left_intervals, np.array([12])) == [
        expected_coverage_s
    ]
