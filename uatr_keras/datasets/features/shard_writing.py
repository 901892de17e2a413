"""Parallel writing of shards, with a thread pool or with Apache Beam."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tqdm import tqdm

from uatr_keras.datasets.clips import Clip, sum_durations_s
from uatr_keras.datasets.features.shards import Shard
from uatr_keras.runtime.hardware import get_core_count


def write_shards(shards: Sequence[Shard], download_config: Any) -> None:
    """Write `shards` with Beam if `download_config` configures it, and otherwise with threads."""
    if download_config.beam_runner or download_config.beam_options:
        _write_shards_with_beam(shards, download_config.beam_runner, download_config.beam_options)
    else:
        _write_shards_with_threads(shards)


def _write_shards_with_beam(shards: Sequence[Shard], runner: Any, options: Any) -> None:
    import apache_beam as beam
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    runner_name = options.get_all_options().get("runner") if options else None
    # Beam's default runner downloads a binary, whereas `FnApiRunner` is pure Python.
    with beam.Pipeline(runner or runner_name or FnApiRunner(), options=options) as pipeline:
        _ = pipeline | beam.Create(shards) | beam.Reshuffle() | beam.Map(Shard.write)


def _write_shards_with_threads(shards: Sequence[Shard]) -> None:
    """Write `shards` in a thread pool. After an error, each thread stops at its next clip."""
    total_s = sum_durations_s(clip for shard in shards for clip in shard.clips.values())
    progress_bar = tqdm(
        total=total_s,
        desc="Features",
        bar_format="{l_bar}{bar}| {remaining} left",
        disable=None,
        leave=False,
    )
    is_canceled = False

    def advance_progress(clip: Clip) -> None:
        if is_canceled:
            raise InterruptedError
        progress_bar.update(min(clip.stop_s - clip.start_s, total_s - progress_bar.n))

    with progress_bar, ThreadPoolExecutor(get_core_count() + 1) as executor:
        try:
            list(executor.map(lambda shard: shard.write(advance_progress), shards))
        finally:
            is_canceled = True
