"""Settings that select the recordings and control how their labels are parsed."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from uatr_keras.errors import UatrError
from uatr_keras.utils.validation import require, validate_fields

MAX_CHANNELS = 64
COLUMN_ROLES = (
    "path",
    "label",
    "vessel",
    "recording",
    "start_s",
    "end_s",
    "duration_s",
    "split",
    "channel",
)
# These settings only affect label parsing. They may be overridden for a stored run, because the
# run verifies the resulting data against its fingerprint.
LABEL_PARSING_SETTINGS = ("columns", "accept_model_labels", "ignore_folders")


@dataclass(frozen=True, kw_only=True)
class Source:
    """The input recordings and their labels."""

    data: tuple[Path, ...] = ()
    """Manifests, directories of labeled audio, or surveys. Default: simulated vessels."""
    dataset: Literal["auto", "own", "shipsear", "deepship", "simulated"] = "auto"
    """Dataset layout of --data. deepship without --data downloads the 63 public files."""
    task: Literal[5, 9, 12] = 5
    """Number of ShipsEar classes."""
    columns: tuple[str, ...] = ()
    """Label table columns as ROLE=HEADING, for example: label=Species start_s=onset split=none."""
    accept_model_labels: bool = False
    """Use unreviewed model predictions in label files as ground truth."""
    ignore_folders: bool = False
    """Use the manifest's label even if the file is in the directory of another class."""
    time_format: str | None = None
    """strptime format of the timestamp in file names, if it is not detected: %d%m%Y-%H%M%S."""
    group_by: str | None = None
    """Regular expression. Files whose paths yield the same match form one recording."""
    background: str | None = None
    """Name of the no-vessel class, if it is not background, ambient or a similar name.
    With Raven or Audacity labels, unlabeled intervals are assigned to this class."""
    channel: int = 1
    """Audio channel to read, starting at 1."""
    segment_hop_s: float | None = None
    """Interval between segment starts, in seconds. By default, segments do not overlap."""
    skip_bad_files: bool = False
    """Skip unreadable files instead of failing."""

    def __post_init__(self) -> None:
        if self.data is None:  # `serialized_data` stores an empty tuple as null.
            object.__setattr__(self, "data", ())
        validate_fields(self, channel=(1, MAX_CHANNELS), segment_hop_s=(0.01, 3600))
        try:
            re.compile(self.group_by or "")
        except re.error as error:
            raise UatrError(
                f"--group-by must be a regular expression, got {self.group_by!r}: {error}."
            ) from None
        for assignment in self.columns:
            role, _, heading = assignment.partition("=")
            require(
                role in COLUMN_ROLES and bool(heading),
                f"--columns must be ROLE=HEADING, got {assignment!r}. The roles are "
                f"{', '.join(COLUMN_ROLES)}.",
            )

    @property
    def column_overrides(self) -> dict[str, str]:
        """The heading that `columns` assigns to each role."""
        return dict(assignment.split("=", 1) for assignment in self.columns)

    @property
    def serialized_data(self) -> str | list[str] | None:
        """`data` as `run.json` stores it: None, one path, or a list of two or more paths."""
        paths = [str(path) for path in self.data]
        if len(paths) > 1:
            return paths
        return paths[0] if paths else None
