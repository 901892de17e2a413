import itertools
import threading

import pytest

from uatr_keras.utils.iterators import interleave_iterators, prefetch_items


def test_interleave_iterators_runs_concurrently_and_preserves_each_order():
    barrier = threading.Barrier(3)

    def generate_values(start):
        barrier.wait(timeout=30)
        yield from range(start, start + 50)

    iterators = map(generate_values, range(0, 600, 100))
    actual = list(interleave_iterators(iterators, thread_count=3, buffer_size=4))
    expected = [value for value in range(600) if value % 100 < 50]
    # The sort is stable, so it groups the values by iterator without reordering a group.
    assert sorted(actual, key=lambda value: value // 100) == expected


def test_iterator_error_stops_all_threads():
    initial_thread_count = threading.active_count()
    failing_iterator = (1 / divisor for divisor in (1, 0))
    with pytest.raises(ZeroDivisionError):
        list(interleave_iterators([itertools.count(), failing_iterator], 2, 4))
    assert threading.active_count() == initial_thread_count


def test_closing_prefetched_iterator_stops_all_threads():
    initial_thread_count = threading.active_count()
    items = prefetch_items(interleave_iterators([itertools.count(), itertools.count()], 2, 4))
    next(items)
    items.close()
    assert threading.active_count() == initial_thread_count
