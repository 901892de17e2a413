"""The append-only log of review decisions, `reviews.jsonl`.

Every `field(name=...)` in this module is part of the stored format.
"""

import errno
import json
import os
from pathlib import Path
from typing import Self

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from uatr_keras.errors import UatrError
from uatr_keras.surveys.survey_directory import SurveyDirectory
from uatr_keras.utils.validation import require_supported_version

FORMAT_VERSION = 1


class Decision(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A reviewer's decision on one transit.

    It is anchored to a position in an audio file, so it stays valid when a later run changes the
    transits or the time axis.

    Attributes:
        file_id: `RecorderFile.file_id` of the file that contains the anchor.
        file_name: Name of that file, for messages.
        anchor_offset_s: Offset of the anchor into that file.
        bounds_s: Start and end of the reviewed transit, relative to the anchor.
        detected_bounds_s: The detector's start and end at the time of the decision, relative to
            the anchor; None if the reviewer added the transit.
        is_vessel: False if the reviewer rejected the detection.
        class_name: The assigned class; empty for a vessel of unknown class.
        vessel_name: The vessel name that the reviewer entered.
        model_class: The model's prediction at the time of the first decision on the transit.
    """

    file_id: str = field(name="file")
    file_name: str = field(name="name")
    anchor_offset_s: float = field(name="offset_s")
    bounds_s: tuple[float, float] = field(name="span_s")
    detected_bounds_s: tuple[float, float] | None = field(name="found_s", default=None)
    is_vessel: bool = field(name="is_vessel", default=True)
    class_name: str = field(name="label", default="")
    vessel_name: str = field(name="vessel", default="")
    model_class: str = field(name="model_class", default="")


class _Event(Struct, frozen=True, kw_only=True):
    """One line of the log: an added class, or a transit's decision (None to clear it)."""

    format_version: int = field(name="format_version", default=FORMAT_VERSION)
    class_name: str | UnsetType = field(name="class", default=UNSET)
    transit_id: str | UnsetType = field(name="id", default=UNSET)
    decision: Decision | UnsetType | None = field(name="decision", default=UNSET)


class ReviewLog:
    """An incremental reader and writer of the log.

    Before appending, a caller must hold the write lock "reviews" and call `read_new_events`. An
    appended event takes effect at the next `read_new_events`.

    Attributes:
        decisions: The current decision for each transit identifier.
        versions: For each transit identifier, the number of the last line that changed it.
        added_classes: The class names that reviewers added, in order.
        line_count: Number of lines read.
    """

    def __init__(self, path: Path) -> None:
        self.decisions: dict[str, Decision] = {}
        self.versions: dict[str, int] = {}
        self.added_classes: list[str] = []
        self.line_count = 0
        self._path = path
        self._read_offset_bytes = 0

    @classmethod
    def from_directory(cls, directory: SurveyDirectory) -> Self:
        """Read the whole log of the survey in `directory`. A missing log is empty."""
        review_log = cls(directory.review_log_path)
        review_log.read_new_events()
        return review_log

    def read_new_events(self) -> list[str]:
        """Apply the lines that were appended since the last call.

        Returns:
            The identifiers of the transits that those lines change.

        Raises:
            UatrError: If a line is invalid or has an unsupported version. No line is then applied.
        """
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._read_offset_bytes)
            # Bytes after the last newline are an interrupted write that was never acknowledged.
            lines = file.read().split(b"\n")[:-1]
        events_by_line_number = {
            line_number: self._parse_event(line, line_number)
            for line_number, line in enumerate(lines, start=self.line_count + 1)
            if line.strip()
        }
        self._read_offset_bytes += sum(len(line) + 1 for line in lines)
        self.line_count += len(lines)
        changed_ids = []
        for line_number, event in events_by_line_number.items():
            if event.class_name is not UNSET:
                self.added_classes.append(event.class_name)
            if event.transit_id is not UNSET:
                changed_ids.append(event.transit_id)
                self.versions[event.transit_id] = line_number
                # Removed first, so that `decisions` is ordered by the last change.
                self.decisions.pop(event.transit_id, None)
                if isinstance(event.decision, Decision):
                    self.decisions[event.transit_id] = event.decision
        return changed_ids

    def append_class(self, class_name: str) -> None:
        """Durably append an event that adds `class_name` to the selectable classes."""
        self._append_event(_Event(class_name=class_name))

    def append_decision(self, transit_id: str, decision: Decision | None) -> None:
        """Durably append `decision` for `transit_id`. None clears the previous decision."""
        self._append_event(_Event(transit_id=transit_id, decision=decision))

    def _parse_event(self, line: bytes, line_number: int) -> _Event:
        """Parse and validate one line of the log."""
        try:
            document = json.loads(line)
            require_supported_version(document["format_version"], FORMAT_VERSION, self._path)
            return msgspec.convert(document, _Event)
        except (ValueError, TypeError, KeyError, msgspec.ValidationError):
            raise UatrError(
                f"{self._path}, line {line_number}, is not a valid review event. "
                "Correct or delete that line."
            ) from None

    def _append_event(self, event: _Event) -> None:
        """Replace any incomplete last line with `event`, and sync the file to disk."""
        line = json.dumps(msgspec.to_builtins(event)).encode() + b"\n"
        with self._path.open("ab", buffering=0) as file:
            file.truncate(self._read_offset_bytes)
            try:
                if file.write(line) != len(line):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                os.fsync(file.fileno())
            except OSError:
                # The reviewer is shown an error, so the event must not take effect.
                file.truncate(self._read_offset_bytes)
                raise
