"""Predefined splits: ShipsEar's published split, a split column in the labels, or a split file."""

import collections
from pathlib import Path, PurePosixPath

import numpy as np

from uatr_keras.datasets.clips import ClipTable
from uatr_keras.datasets.sources import deepship, shipsear
from uatr_keras.datasets.splitting.split_files import (
    START_TOLERANCE_S,
    SplitFile,
    get_default_split,
    read_split_file,
)
from uatr_keras.tabular.name_normalization import normalize_identifier, normalize_name
from uatr_keras.utils.validation import require

_PUBLISHED_SPLIT_CLASS_COUNT = 9


def assign_predefined_splits(
    clip_table: ClipTable, clip_indices: np.ndarray, starts_s: np.ndarray, split_setting: str
) -> np.ndarray:
    """Look up each segment's split in a predefined assignment.

    Args:
        clip_table: The clips.
        clip_indices: Each segment's index into `clip_table.clips`, of shape `(segments,)`.
        starts_s: Each segment's start time within its file, in seconds.
        split_setting: The value of `--split`: "published", the path of a split file, or the
            default "vessel" for the split column of the labels.

    Returns:
        Split names, as an object array of shape `(segments,)`.

    Raises:
        UatrError: If the assignment does not match the data or contradicts itself.
    """
    if split_setting == "published":
        return _assign_published_splits(clip_table)[clip_indices]
    if split_setting == "vessel":
        default_split = get_default_split({clip.split_name for clip in clip_table.clips})
        clip_splits = [clip.split_name or default_split for clip in clip_table.clips]
        return np.array(clip_splits, object)[clip_indices]
    split_file = read_split_file(Path(split_setting))
    return _assign_listed_splits(clip_table, clip_indices, starts_s, split_file)


def _assign_published_splits(clip_table: ClipTable) -> np.ndarray:
    """Return each clip's split name in the published split of ShipsEar."""
    require(
        clip_table.dataset == "shipsear"
        and len(clip_table.all_classes) == _PUBLISHED_SPLIT_CLASS_COUNT,
        "--split published requires the ShipsEar dataset with --task 9.",
    )
    test_recordings = set(map(shipsear.format_recording_id, shipsear.PUBLISHED_TEST_IDS))
    return np.array(
        ["test" if clip.recording in test_recordings else "train" for clip in clip_table.clips],
        object,
    )


def _assign_listed_splits(
    clip_table: ClipTable, clip_indices: np.ndarray, starts_s: np.ndarray, split_file: SplitFile
) -> np.ndarray:
    """Return each segment's split name according to `split_file`."""
    clip_lookup = _ClipLookup(clip_table)
    segment_counts = np.bincount(clip_indices, minlength=len(clip_table.clips))
    rows_by_clip = np.split(np.argsort(clip_indices, kind="stable"), np.cumsum(segment_counts))
    split_names = np.full(len(clip_indices), "", object)
    # A table may have a row for each segment, so each identifier is resolved only once.
    segments_by_identifier: dict[str, tuple[np.ndarray, np.ndarray]] = {}
    for source_location, identifier, start_range_s, split_name in split_file.entries:
        if identifier not in segments_by_identifier:
            matching_indices = clip_lookup.find_clip_indices(identifier, source_location)
            rows = np.concatenate([rows_by_clip[index] for index in matching_indices])
            rows = rows[np.argsort(starts_s[rows], kind="stable")]
            segments_by_identifier[identifier] = (rows, starts_s[rows])
        rows, sorted_starts_s = segments_by_identifier[identifier]
        if start_range_s is not None:
            bounds = np.searchsorted(sorted_starts_s, np.array(start_range_s) - START_TOLERANCE_S)
            rows = rows[bounds[0] : bounds[1]]
            require(
                len(rows) > 0,
                f"{source_location}: no segment of {identifier} starts at {start_range_s[0]:g} s. "
                "Correct the row, or check --segment-s and --segment-hop-s.",
            )
        require(
            set(split_names[rows]) <= {"", split_name},
            f"{source_location}: {identifier} is listed in two splits. Remove one of the rows.",
        )
        split_names[rows] = split_name
    split_names[split_names == ""] = split_file.default_split
    return split_names


class _ClipLookup:
    """An index of clips by path, file name, recording, vessel and a dataset's recording id."""

    def __init__(self, clip_table: ClipTable) -> None:
        id_parser_by_dataset = {
            "shipsear": shipsear.parse_recording_id,
            "deepship": deepship.parse_recording_id,
        }
        self._parse_recording_id = id_parser_by_dataset.get(clip_table.dataset, lambda path: None)
        self._clips = clip_table.clips
        self._indices_by_identifier = collections.defaultdict(set)
        self._indices_by_file_name = collections.defaultdict(set)
        for clip_index, clip in enumerate(clip_table.clips):
            for path, recording in ((clip.path, clip.recording), *clip.duplicates):
                for identifier in filter(None, (path, recording, clip.vessel)):
                    self._indices_by_identifier[normalize_identifier(identifier)].add(clip_index)
                for file_name in (PurePosixPath(path).name, PurePosixPath(path).stem):
                    self._indices_by_file_name[normalize_name(file_name)].add(clip_index)

    def find_clip_indices(self, identifier: str, source_location: str) -> list[int]:
        """Return the sorted indices of the clips that `identifier` refers to.

        Raises:
            UatrError: If it matches no clip, or is the name of several files. The message starts
                with `source_location`.
        """
        path = PurePosixPath(identifier.replace("\\", "/"))
        path_suffixes = ["/".join(path.parts[index:]) for index in range(len(path.parts))]
        for candidate in (*path_suffixes, self._parse_recording_id(path)):
            if candidate and normalize_identifier(candidate) in self._indices_by_identifier:
                return sorted(self._indices_by_identifier[normalize_identifier(candidate)])
        clip_indices = self._indices_by_file_name.get(normalize_name(identifier), set())
        matching_paths = {self._clips[index].path for index in clip_indices}
        require(
            len(matching_paths) > 0,
            f"{source_location}: {identifier} is not in the data. Correct or delete the row.",
        )
        require(
            len(matching_paths) == 1,
            f"{source_location}: several files are named {identifier}. Include its directory.",
        )
        return sorted(clip_indices)
