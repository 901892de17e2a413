"""Batching and threaded prefetching, which overlap input processing with device computation."""

import collections
import itertools
import queue
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def iter_batches(items: Iterable[Item], batch_size: int) -> Iterator[list[Item]]:
    """Yield `items` in lists of `batch_size`. The last list may be shorter."""
    iterator = iter(items)
    while batch := list(itertools.islice(iterator, batch_size)):
        yield batch


def prefetch_items(items: Iterable[Item], buffer_size: int = 2) -> Iterator[Item]:
    """Yield `items` in order, producing them in a background thread.

    Args:
        items: Must not contain None, which is the end-of-iteration sentinel.
        buffer_size: Number of items that are produced in advance.

    Yields:
        Each of `items`. An exception in the background thread is raised at its position.
    """
    iterator = iter(items)
    with ThreadPoolExecutor(1) as pool:
        futures = collections.deque(pool.submit(next, iterator, None) for _ in range(buffer_size))
        try:
            while (item := futures.popleft().result()) is not None:
                futures.append(pool.submit(next, iterator, None))
                yield item
        finally:
            # Closing a generator stops the threads that it started. A running generator cannot be
            # closed, so the call is queued behind the pending `next` calls.
            if hasattr(iterator, "close"):
                pool.submit(iterator.close)


def interleave_iterators(
    iterators: Iterable[Iterator[Item]], thread_count: int, buffer_size: int
) -> Iterator[Item]:
    """Consume `iterators` concurrently, and yield their items as they are produced.

    The items of each iterator keep their order. An exception in one iterator stops all threads and
    is re-raised.

    Args:
        iterators: Must not yield None, which is the sentinel of a finished thread.
        thread_count: Number of iterators that are consumed concurrently.
        buffer_size: Maximum number of items that are queued for the consumer.

    Yields:
        Every item of every iterator. The order between iterators is not deterministic.
    """
    pending_iterators = iter(iterators)
    pending_lock = threading.Lock()
    stop_event = threading.Event()
    item_queue: queue.Queue[Item | None] = queue.Queue(buffer_size)

    def produce_items() -> None:
        try:
            while not stop_event.is_set():
                with pending_lock:
                    iterator = next(pending_iterators, None)
                if iterator is None:
                    return
                for item in iterator:
                    if stop_event.is_set():
                        return
                    item_queue.put(item)
        except BaseException:
            stop_event.set()
            raise
        finally:
            item_queue.put(None)

    with ThreadPoolExecutor(thread_count) as pool:
        futures = [pool.submit(produce_items) for _ in range(thread_count)]
        running_count = thread_count
        try:
            while running_count:
                if (item := item_queue.get()) is None:
                    running_count -= 1
                else:
                    yield item
        finally:
            stop_event.set()
            # Drain the queue, because a thread that is blocked in `put` cannot exit.
            while running_count:
                if item_queue.get() is None:
                    running_count -= 1
        for future in futures:
            future.result()
