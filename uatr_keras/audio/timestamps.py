"""Assignment of a start time and a recorder to each audio file."""

import collections
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from uatr_keras.audio.filename_timestamps import FilenameTimestamp, parse_filename_timestamp
from uatr_keras.audio.harp_header import read_burst_times
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items
from uatr_keras.utils.validation import require

# Recorders drop up to this much audio between consecutive files.
_MAX_GAP_S = 1.0
_COUNTER_PATTERN = re.compile(r"(?<!\d)\d{1,6}(?!\d)")
# With fewer distinct times, a varying number may be a recorder ID and not a counter.
_MIN_COUNTER_TIME_COUNT = 3
# Assumed interval between files, for a directory that contains only one.
_DEFAULT_FILE_INTERVAL = timedelta(minutes=30)

_FileGroup = dict[Path, FilenameTimestamp]


@dataclass(frozen=True)
class FileTimestamp:
    """The position of a file on its recorder's timeline.

    Attributes:
        recorder: Key that one recorder's files share. A file without a time has a unique key.
        start: Start time, or None if unknown. Without a zone, it is on the recorder's clock.
        resolution_s: `start` is truncated to a multiple of this duration.
        burst_offsets_s: For each duty-cycle burst after the first, its offset in the file and its
            clock offset from `start`.
        error_message: Reason that an expected start time is missing, or empty.
    """

    recorder: str = ""
    start: datetime | None = None
    resolution_s: float = 1
    burst_offsets_s: tuple[tuple[float, float], ...] = ()
    error_message: str = ""

    def compute_elapsed_s(self, offset_s: Any, *, is_end: bool = False) -> Any:
        """Convert file offsets to clock offsets from `start`, which include duty-cycle pauses.

        Args:
            offset_s: Offset in the file, as a number or an array.
            is_end: Whether an offset on a burst boundary belongs to the preceding burst.

        Returns:
            Elapsed seconds, with the shape of `offset_s`.
        """
        if not self.burst_offsets_s:
            return offset_s
        file_offsets_s, clock_offsets_s = np.array([(0, 0), *self.burst_offsets_s]).T
        burst_index = np.searchsorted(file_offsets_s[1:], offset_s, "left" if is_end else "right")
        return offset_s - file_offsets_s[burst_index] + clock_offsets_s[burst_index]

    def get_clock_time(self, offset_s: float, *, is_end: bool = False) -> datetime | None:
        """Return the clock time at a file offset, or None if the file has no start time.

        Args:
            offset_s: Offset in the file.
            is_end: Whether an offset on a burst boundary belongs to the preceding burst.

        Returns:
            `start` plus the elapsed time, including any duty-cycle pauses, or None.
        """
        if self.start is None:
            return None
        elapsed_s = float(self.compute_elapsed_s(offset_s, is_end=is_end))
        return self.start + timedelta(seconds=elapsed_s)

    def is_continuation_of(self, previous: "FileTimestamp", previous_duration_s: float) -> bool:
        """Return whether the same recorder started this file when `previous` ended.

        Args:
            previous: Timestamp of the file that may precede this one.
            previous_duration_s: Duration of the audio in that file.

        Returns:
            True if both files have start times and the same recorder, and the gap or overlap
            between them is at most `_MAX_GAP_S` plus `resolution_s`.
        """
        if not self.start or not previous.start or self.recorder != previous.recorder:
            return False
        interval_s = (self.start - previous.start).total_seconds()
        gap_s = interval_s - previous.compute_elapsed_s(previous_duration_s, is_end=True)
        return interval_s > 0 and abs(gap_s) <= _MAX_GAP_S + self.resolution_s


def assign_timestamps(
    paths: Iterable[Path], time_format: str | None = None
) -> dict[Path, FileTimestamp]:
    """Determine the start time and the recorder of each file.

    One recorder's file names differ only in the timestamp and an optional counter. Its files are
    in one directory, in directories named by date, or in directories that are consecutive in time.

    Args:
        paths: Audio files. Only HARP files are opened.
        time_format: `strptime` format of the time in file names, or None for the built-in patterns.

    Returns:
        The timestamp of each file, ordered by the first occurrence of its recorder in `paths`, and
        then by start time.

    Raises:
        UatrError: `time_format` is invalid.
    """
    error_message = "the file name does not match --time-format" if time_format else ""
    timestamps: dict[Path, FileTimestamp] = {}
    parsed_names: _FileGroup = {}
    for path in paths:
        timestamps[path] = FileTimestamp(str(path), error_message=error_message)
        if parsed_name := parse_filename_timestamp(path, time_format):
            parsed_names[path] = parsed_name
    for name_template, groups_by_directory in _group_by_name_template(parsed_names).items():
        for directory, file_group in _merge_consecutive_directories(groups_by_directory).items():
            timestamps |= _make_recorder_timestamps(f"{directory}/{name_template}", file_group)
    timestamps = {
        path: _apply_harp_header(path, timestamp) for path, timestamp in timestamps.items()
    }
    return _sort_by_recorder_and_time(timestamps)


def _group_by_name_template(parsed_names: _FileGroup) -> dict[str, dict[str, _FileGroup]]:
    """Group files by name template, with any counter masked, and then by date-masked directory."""
    candidate_groups: dict[tuple[str, str], _FileGroup] = collections.defaultdict(dict)
    for path, parsed_name in parsed_names.items():
        directory = _mask_date(path.absolute().parent.as_posix(), parsed_name.time)
        masked_template = _COUNTER_PATTERN.sub("#", parsed_name.name_template)
        candidate_groups[directory, masked_template][path] = parsed_name
    groups: dict[str, dict[str, _FileGroup]] = {}
    for (directory, masked_template), file_group in candidate_groups.items():
        has_counter = _has_counter(file_group)
        for path, parsed_name in file_group.items():
            name_template = masked_template if has_counter else parsed_name.name_template
            groups.setdefault(name_template, {}).setdefault(directory, {})[path] = parsed_name
    return groups


def _has_counter(file_group: _FileGroup) -> bool:
    """Return whether the name templates in `file_group` increase strictly with time."""
    parsed_names = sorted(file_group.values(), key=lambda parsed_name: parsed_name.time)
    templates = [parsed_name.name_template for parsed_name in parsed_names]
    time_count = len({parsed_name.time for parsed_name in parsed_names})
    return time_count >= _MIN_COUNTER_TIME_COUNT and templates == sorted(set(templates))


def _mask_date(directory: str, time: datetime) -> str:
    """Replace the year, month, day or hour of `time` in `directory` with a wildcard."""
    if str(time.year) not in directory:
        return directory
    date_regex = rf"{time:%Y}([-_./]?({time:%m}([-_./]?{time:%d}([-_./T]?{time:%H})?)?|{time:%j}))?"
    return re.sub(rf"(?<!\d){date_regex}(?!\d)", "*", directory)


def _merge_consecutive_directories(
    groups_by_directory: dict[str, _FileGroup],
) -> dict[str, _FileGroup]:
    """Merge directories that follow each other in time, such as one recorder's memory cards.

    Nothing is merged if any two directories overlap in time.
    """
    times_by_directory = {
        directory: sorted(parsed_name.time for parsed_name in file_group.values())
        for directory, file_group in groups_by_directory.items()
    }
    directories = sorted(times_by_directory, key=lambda directory: times_by_directory[directory][0])
    first_directory = directories[0]
    merged_groups = {first_directory: dict(groups_by_directory[first_directory])}
    for previous_directory, directory in itertools.pairwise(directories):
        previous_times = times_by_directory[previous_directory]
        gap = times_by_directory[directory][0] - previous_times[-1]
        if gap <= timedelta(0):
            return groups_by_directory
        file_intervals = (end - start for start, end in itertools.pairwise(previous_times))
        if gap > 2 * max(file_intervals, default=_DEFAULT_FILE_INTERVAL):
            first_directory = directory
        merged_groups.setdefault(first_directory, {}).update(groups_by_directory[directory])
    return merged_groups


def _make_recorder_timestamps(recorder: str, file_group: _FileGroup) -> dict[Path, FileTimestamp]:
    """Create the timestamps of `file_group`, whose recorder key is `recorder`.

    If two files start in the same second, the digits after the seconds are a channel or chunk
    number and not a fraction. They then become part of the key, as does the file suffix.
    """
    start_seconds = {parsed_name.time.replace(microsecond=0) for parsed_name in file_group.values()}
    if len(start_seconds) == len(file_group):
        return {
            path: FileTimestamp(recorder, parsed_name.time, parsed_name.resolution_s)
            for path, parsed_name in file_group.items()
        }
    return {
        path: FileTimestamp(
            recorder + parsed_name.fraction_text + path.suffix,
            parsed_name.time.replace(microsecond=0),
            parsed_name.resolution_s,
        )
        for path, parsed_name in file_group.items()
    }


def _apply_harp_header(path: Path, timestamp: FileTimestamp) -> FileTimestamp:
    """Return `timestamp` with the times in the HARP header of `path`, if it has a header."""
    try:
        bursts = read_burst_times(path)
    except ValueError:
        return FileTimestamp(str(path), error_message="the HARP timing table is damaged")
    if not bursts:
        return timestamp
    _, start_time = bursts[0]
    burst_offsets_s = tuple(
        (file_offset_s, (burst_time - start_time).total_seconds())
        for file_offset_s, burst_time in bursts[1:]
    )
    time_zone = timestamp.start.tzinfo if timestamp.start else None
    return replace(
        timestamp,
        start=start_time.replace(tzinfo=time_zone),
        burst_offsets_s=burst_offsets_s,
        error_message="",
    )


def _sort_by_recorder_and_time(timestamps: dict[Path, FileTimestamp]) -> dict[Path, FileTimestamp]:
    """Sort `timestamps` by the first occurrence of each recorder, and then by start time."""
    recorders = dict.fromkeys(timestamp.recorder for timestamp in timestamps.values())
    recorder_indices = {recorder: index for index, recorder in enumerate(recorders)}
    sorted_paths = sorted(
        timestamps,
        key=lambda path: (recorder_indices[timestamps[path].recorder], timestamps[path].start),
    )
    return {path: timestamps[path] for path in sorted_paths}


def diagnose_missing_timestamps(
    timestamps: dict[Path, FileTimestamp], time_format: str | None
) -> Diagnostics:
    """Report the files that lack an expected start time.

    Args:
        timestamps: Result of `assign_timestamps`.
        time_format: The format that was passed to `assign_timestamps`.

    Returns:
        One diagnostic that lists those files with the reasons, or an empty tuple.

    Raises:
        UatrError: `time_format` is set, but no file has a start time.
    """
    if time_format and timestamps:
        require(
            any(timestamp.start for timestamp in timestamps.values()),
            f"--time-format {time_format} matches none of the file names, such as "
            f"{next(iter(timestamps))}.",
        )
    descriptions = [
        f"{path} ({timestamp.error_message})"
        for path, timestamp in timestamps.items()
        if timestamp.error_message
    ]
    return diagnose_items(Category.CLOCK, "These files have no timestamp", descriptions)


def format_iso_time(time: datetime | None) -> str:
    """Format `time` as ISO 8601 with milliseconds and "Z" for UTC, or None as an empty string."""
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z") if time else ""
