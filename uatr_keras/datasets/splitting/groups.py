"""Groups of clips that must be assigned to the same split."""

import collections
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from uatr_keras.datasets.clips import Clip
from uatr_keras.datasets.key_grouping import group_by_shared_keys


def group_by_vessel(clips: Sequence[Clip]) -> np.ndarray:
    """Return a group id for each of `clips`, joining those with a common vessel or recording."""
    return group_by_shared_keys(
        (*clip.get_recording_keys(), *clip.get_vessel_keys()) for clip in clips
    )


def group_by_recording(clips: Sequence[Clip]) -> np.ndarray:
    """Return a group id for each of `clips`, joining those with a common recording or link."""
    return group_by_shared_keys(clip.get_recording_keys() for clip in clips)


def add_links(
    clips: Sequence[Clip], index_pairs: Iterable[tuple[int, int]], link_prefix: str
) -> tuple[Clip, ...]:
    """Link pairs of clips, so that each pair counts as one recording.

    Args:
        clips: The clips to link.
        index_pairs: Pairs of indices into `clips`.
        link_prefix: Distinguishes these links from links that were added for another reason.

    Returns:
        All clips in the same order, with the new links appended to their `links`.
    """
    links_by_index = collections.defaultdict(set)
    for first_index, second_index in index_pairs:
        first_clip = clips[first_index]
        link = f"{link_prefix} {first_clip.path}@{first_clip.start_s}"
        links_by_index[first_index].add(link)
        links_by_index[second_index].add(link)
    linked_clips = list(clips)
    for index, links in links_by_index.items():
        linked_clips[index] = replace(clips[index], links=(*clips[index].links, *sorted(links)))
    return tuple(linked_clips)
