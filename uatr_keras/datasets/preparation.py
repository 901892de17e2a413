"""The workflow of `prepare`: list clips, cache their features, and summarize the splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from uatr_keras.datasets.bias import diagnose_dataset_bias
from uatr_keras.datasets.loader import list_clips
from uatr_keras.datasets.segments import SegmentTable
from uatr_keras.datasets.splitting.partition import UNSPLIT, partition_segments
from uatr_keras.datasets.statistics import summarize_contents
from uatr_keras.errors import UatrError
from uatr_keras.runtime.initialization import initialize_runtime
from uatr_keras.settings import Settings, Split
from uatr_keras.utils.diagnostics import (
    Category,
    Diagnostic,
    Diagnostics,
    format_diagnostics,
    join_sentences,
)


@dataclass(frozen=True)
class PreparedDataset:
    """The result of `prepare`.

    Attributes:
        folder: The directory of the cached features. `tfds.builder_from_directory` opens it.
        dataset: "own", "shipsear", "deepship" or "simulated".
        contents: The numbers of vessels, recordings, hours and segments for each class and split.
            If the data cannot be split, every row has the split name "unsplit".
        notes: Warnings about excluded data and about biases.
        bad_files: An error message for each file that could not be read.
    """

    folder: Path
    dataset: str
    contents: list[dict[str, object]]
    notes: list[str]
    bad_files: list[str]


def prepare_dataset(
    settings: Settings, *, beam_arguments: Sequence[str] | None, allow_unsplit: bool
) -> PreparedDataset:
    """Build or reuse the cached features of a dataset, and summarize its contents.

    Args:
        settings: Provides the source, the front end and the split.
        beam_arguments: Apache Beam's command-line options, or None to build with threads.
        allow_unsplit: Whether data that cannot be split gives a warning instead of an error.

    Returns:
        The directory of the features, with statistics and warnings.

    Raises:
        UatrError: If no labeled audio can be read, or if the data cannot be split and
            `allow_unsplit` is false.
    """
    beam_options = None if beam_arguments is None else _parse_beam_options(beam_arguments)
    clip_table = list_clips(settings.source, settings.front_end.segment_s)
    initialize_runtime()
    # This imports tfds, which takes seconds, so errors in the source are raised first.
    from uatr_keras.datasets.features.cache import open_features

    features = open_features(clip_table, settings.source, settings.front_end, beam_options)
    if not len(features):
        raise UatrError(join_sentences([*features.bad_files, *features.diagnostics]))
    split_names, split_diagnostics = _assign_splits(features, settings.splitting, allow_unsplit)
    diagnostics = (
        *features.diagnostics,
        *diagnose_dataset_bias(features.clip_table, settings.front_end),
        *split_diagnostics,
    )
    return PreparedDataset(
        folder=features.directory,
        dataset=features.clip_table.dataset,
        contents=summarize_contents(features, split_names),
        notes=format_diagnostics(diagnostics),
        bad_files=list(features.bad_files),
    )


def _parse_beam_options(beam_arguments: Sequence[str]) -> Any:
    from apache_beam.options.pipeline_options import PipelineOptions

    return PipelineOptions(list(beam_arguments))


def _assign_splits(
    segments: SegmentTable, split_settings: Split, allow_unsplit: bool
) -> tuple[np.ndarray, Diagnostics]:
    """Return each segment's split name, and the warnings about the partition."""
    try:
        partition = partition_segments(
            segments.clip_table, segments.clip_indices, segments.start_s, split_settings
        )
    except UatrError as error:
        if not allow_unsplit:
            raise
        return np.full(len(segments), UNSPLIT), (Diagnostic(Category.LEAKAGE, str(error)),)
    return partition.split_names, partition.diagnostics
