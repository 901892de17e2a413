"""A surveyed recorder: its files, clock and time axis.

Every `field(name=...)` in this module is part of the stored format of `data/findings.npz`.

Times without a unit suffix (`start`, `peak`, `end`, `time`) are seconds on a recorder's time axis:
Unix time, or the offset into the file if the recorder has no clock.
"""

import bisect
import operator
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
from msgspec import Struct, field

from uatr_keras.audio.timestamps import format_iso_time
from uatr_keras.utils.intervals import Intervals

# Values of `Recorder.clock`.
CLOCK_UTC = "utc"
CLOCK_LOCAL = "own"
CLOCK_NONE = "none"

# A time that was rounded to just before a burst's start still belongs to that burst.
_BURST_START_TOLERANCE_S = 1e-4
_get_start = operator.attrgetter("start")


class RecorderFile(Struct, frozen=True):
    """One audio file of a recorder.

    Attributes:
        file_id: Identifier of the file's measurement. It does not change when the file is moved.
        path: Absolute path of the file when it was last surveyed.
        sample_rate: Sample rate of the file in Hz.
    """

    file_id: str = field(name="id")
    path: str = field(name="path")
    sample_rate: int = field(name="sample_rate")


class FileInterval(Struct, frozen=True, array_like=True):
    """An interval of one file that was recorded without a pause.

    It is stored as an array, so the order of the fields is part of the format.

    Attributes:
        file_index: Index into `Recorder.files`.
        offset_s: Start of the interval within the file.
        start: Start of the interval on the recorder's time axis.
        duration_s: Length of the interval.
    """

    file_index: int
    offset_s: float
    start: float
    duration_s: float

    @property
    def end(self) -> float:
        """End of the interval on the recorder's time axis."""
        return self.start + self.duration_s


class Recorder(Struct, frozen=True):
    """One recorder's files on a common time axis.

    Attributes:
        name: The pattern of the recorder's file names, as shown in the tables.
        clock: `CLOCK_UTC`, `CLOCK_LOCAL` if the time zone is unknown, or `CLOCK_NONE` if its file
            has no timestamp.
        files: The recorder's audio files.
        bursts: The longest intervals of `files` without a recording pause, sorted by start.
        recorded_intervals: Sorted `(start, end)` pairs that contain audio other than digital
            silence.
        clock_message: Result of the alignment of the recorder's clock with AIS; empty if no
            alignment was attempted.
    """

    name: str = field(name="name")
    clock: str = field(name="clock")
    files: tuple[RecorderFile, ...] = field(name="files")
    bursts: tuple[FileInterval, ...] = field(name="bursts")
    recorded_intervals: tuple[tuple[float, float], ...] = field(name="heard")
    clock_message: str = field(name="clock_check", default="")

    @property
    def has_clock(self) -> bool:
        """Whether the time axis is a date and time, rather than an offset into one file."""
        return self.clock != CLOCK_NONE

    @property
    def recorded_interval_array(self) -> Intervals:
        """`recorded_intervals` with shape `(intervals, 2)`."""
        return np.reshape(self.recorded_intervals, (-1, 2))

    def locate_time(self, time: float) -> tuple[int, float]:
        """Convert `time` to a position in the burst that contains it or last precedes it.

        Returns:
            The index into `files`, and the offset into that file in seconds.
        """
        burst = self.bursts[self._find_burst_index(time)]
        return burst.file_index, burst.offset_s + time - burst.start

    def iter_file_intervals(self, start: float, end: float) -> Iterator[FileInterval]:
        """Yield the non-empty intersection of each burst with the interval `start` to `end`."""
        for burst in self.bursts[self._find_burst_index(start) : self._find_burst_index(end) + 1]:
            overlap_start = max(start, burst.start)
            overlap_end = min(end, burst.end)
            if overlap_end > overlap_start:
                offset_s = burst.offset_s + overlap_start - burst.start
                duration_s = overlap_end - overlap_start
                yield FileInterval(burst.file_index, offset_s, overlap_start, duration_s)

    def to_datetime(self, time: float) -> datetime | None:
        """Convert `time` to a datetime: naive for `CLOCK_LOCAL`, and None for `CLOCK_NONE`."""
        if not self.has_clock:
            return None
        timestamp = datetime.fromtimestamp(round(time, 3), UTC)
        return timestamp if self.clock == CLOCK_UTC else timestamp.replace(tzinfo=None)

    def iso(self, time: float) -> str:
        """Format a time as ISO 8601.

        Args:
            time: Seconds on this recorder's time axis, such as a transit's `start`.

        Returns:
            The time to the millisecond, with the suffix `Z` if the time zone is known. Empty if
            the recorder has no clock.
        """
        return format_iso_time(self.to_datetime(time))

    def _find_burst_index(self, time: float) -> int:
        """Return the index of the last burst that starts at or before `time`, or 0."""
        index = bisect.bisect_right(self.bursts, time + _BURST_START_TOLERANCE_S, key=_get_start)
        return max(index - 1, 0)
