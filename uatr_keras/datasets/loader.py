"""Construction of one validated clip table from the `Source` settings: read, merge, probe, link."""

import functools
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from uatr_keras.datasets.audio_metadata import add_audio_metadata
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.merge import merge_clip_tables
from uatr_keras.datasets.sources.reader_selection import read_data_path
from uatr_keras.datasets.splitting.leakage_links import add_leakage_links
from uatr_keras.errors import UatrError
from uatr_keras.settings import Source
from uatr_keras.tabular.name_normalization import normalize_name
from uatr_keras.utils.diagnostics import Category, diagnose_items, join_sentences
from uatr_keras.utils.formatting import MAX_LISTED_CLASSES, format_truncated_list
from uatr_keras.utils.validation import require

logger = logging.getLogger(__name__)

_DEFAULT_TASK = 5
_MAX_LISTED_BAD_FILES = 3


def list_clips(source: Source, segment_s: float) -> ClipTable:
    """Find and validate the labeled clips of `source`, without segmenting their audio.

    Args:
        source: The data settings. Several `data` paths are merged into one table.
        segment_s: Segment duration, which determines the shortest usable label.

    Returns:
        The deduplicated clips, with their audio metadata and leakage links.

    Raises:
        UatrError: If the labels are invalid or every clip is excluded, or if `task`, `group_by` or
            `background` does not apply to the data.
    """
    data_paths = source.data or (None,)
    clip_table = _merge_sources([read_data_path(path, source, segment_s) for path in data_paths])
    require(
        source.task == _DEFAULT_TASK or clip_table.dataset == "shipsear",
        f"--task {source.task} applies only to ShipsEar, got the dataset {clip_table.dataset!r}.",
    )
    if source.group_by:
        clips = tuple(_apply_group_by(clip, source.group_by) for clip in clip_table.clips)
        clip_table = replace(clip_table, clips=clips)
    clip_table = add_audio_metadata(clip_table, source.channel, segment_s)
    clip_table = add_leakage_links(clip_table, source.time_format)
    if not clip_table.clips:
        summary = f"{clip_table.root} has no labeled audio that is readable and long enough."
        bad_files = clip_table.bad_files[:_MAX_LISTED_BAD_FILES]
        raise UatrError(join_sentences([summary, *bad_files, *clip_table.diagnostics]))
    class_names = clip_table.class_names
    if source.background:
        background = _resolve_background(source.background, class_names)
        clip_table = replace(clip_table, background=background)
    if clip_table.dataset != "simulated":
        logger.info("The labels of %s come from %s.", clip_table.root, clip_table.label_source)
    missing_class_diagnostics = diagnose_items(
        Category.DATASET_BIAS,
        "Classes missing from this copy of the dataset",
        (name for name in clip_table.all_classes if name not in class_names),
        max_listed=MAX_LISTED_CLASSES,
    )
    return clip_table.add_diagnostics(*missing_class_diagnostics)


def _merge_sources(clip_tables: Sequence[ClipTable]) -> ClipTable:
    """Merge `clip_tables` into one, whose `dataset` is "own" unless all have the same value."""
    if len(clip_tables) == 1:
        return clip_tables[0]
    datasets = {table.dataset for table in clip_tables}
    label_sources = (f"{table.label_source} in {table.root.name}" for table in clip_tables)
    return replace(
        functools.reduce(merge_clip_tables, clip_tables),
        dataset=datasets.pop() if len(datasets) == 1 else "own",
        label_source=", and ".join(label_sources),
    )


def _apply_group_by(clip: Clip, pattern: str) -> Clip:
    """Return `clip` with the groups of `pattern`, or else its entire match, as the recording."""
    match = re.search(pattern, PurePosixPath(clip.path).name) or re.search(pattern, clip.path)
    recording = match and ("-".join(filter(None, match.groups())) or match[0])
    if not recording:
        raise UatrError(
            f"--group-by {pattern} matches nothing in {clip.path}. It must match every audio path."
        )
    # The previous recording becomes a link, so that clips that shared it stay in one group.
    links = (*clip.links, clip.recording)
    return replace(clip, recording=recording, has_recording_name=True, links=links)


def _resolve_background(background: str, class_names: list[str]) -> str:
    """Return the spelling of `background` in `class_names`, or raise if it is absent."""
    name_by_key = {normalize_name(name): name for name in class_names}
    require(
        normalize_name(background) in name_by_key,
        f"--background {background} is not a class of the data. The classes are "
        f"{format_truncated_list(class_names, MAX_LISTED_CLASSES)}.",
    )
    return name_by_key[normalize_name(background)]
