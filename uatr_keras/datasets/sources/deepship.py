"""Reader of DeepShip (Irfan et al. 2021) in each distributed layout. Metafiles give the vessels."""

import contextlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from uatr_keras.audio.reader import AudioFile
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.sources import deepship_public
from uatr_keras.errors import AudioError, UatrError
from uatr_keras.tabular.name_normalization import clean_name, normalize_name
from uatr_keras.tabular.parser import read_text
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics, diagnose_items
from uatr_keras.utils.formatting import format_truncated_list

CLASS_NAMES = ("Cargo", "Passengership", "Tanker", "Tug")

_LABEL_BY_ALIAS = {label.lower(): label for label in CLASS_NAMES} | {"passenger": "Passengership"}
# The groups are the date, the recording number, the stem and the suffix of a pre-cut file.
_DATED_PATH_PATTERN = re.compile(
    r"(201[678]\d{4})[a-z]?-(\d+)[/_](\d+)(_[^/]*Segment_\d+)?\.\w+$", re.IGNORECASE
)
_METAFILE_NAME_PATTERN = re.compile(rf"({'|'.join(_LABEL_BY_ALIAS)})[-_ ]metafile(\.txt|\.csv)?")
# The vessel name, date, time and duration of a metafile row, joined by tabs.
_METAFILE_FIELDS_PATTERN = re.compile(r"[^\t]+\t\d{8}\t\d{1,6}\t\d+")
_METAFILE_FIELD_SLICE = slice(2, 6)
_TIME_DIGIT_COUNT = len("HHMMSS")


@dataclass(frozen=True)
class _PathFields:
    """The fields encoded in an audio path. `date` is YYYYMMDD and `time` is HHMMSS, or empty."""

    label: str
    recording_number: int
    date: str = ""
    time: str = ""
    is_excerpt: bool = False

    @property
    def recording(self) -> str:
        """The recording identifier, such as "Cargo-15"."""
        return f"{self.label}-{self.recording_number}"


@dataclass(frozen=True)
class _MetafileRow:
    """One recording in a metafile. Its ID is omitted, because IDs repeat and differ from paths."""

    vessel: str
    date: str
    time: str
    duration_s: float


def parse_recording_id(path: PurePosixPath) -> str | None:
    """Return the recording identifier in `path`, or None if it is not a DeepShip path."""
    fields = _parse_path(path)
    return fields.recording if fields else None


def find_metafiles(paths: Iterable[Path]) -> dict[str, Path]:
    """Return the metafiles among `paths`, by class name."""
    return {
        _LABEL_BY_ALIAS[match[1]]: path
        for path in paths
        if (match := _METAFILE_NAME_PATTERN.fullmatch(path.name.lower()))
    }


def is_dataset_layout(
    root: Path, relative_paths: Sequence[PurePosixPath], *, has_metafiles: bool
) -> bool:
    """Return whether most audio files are identifiable as DeepShip's.

    Args:
        root: The dataset directory.
        relative_paths: Audio files, relative to `root`.
        has_metafiles: Whether `root` contains a metafile. Without one, an undated path such as
            Tug/9.wav counts only if the file has the duration of that public file.

    Returns:
        True if more than half of `relative_paths` are identified.
    """
    match_count = 0
    for path in relative_paths:
        fields = _parse_path(path)
        if fields and (fields.date or has_metafiles or _find_public_vessel(fields, root / path)):
            match_count += 1
    return match_count > len(relative_paths) / 2


def list_clips(
    root: Path, relative_paths: Sequence[PurePosixPath], metafile_paths: Mapping[str, Path]
) -> ClipTable:
    """Create a clip for each DeepShip file, and identify its vessel.

    Args:
        root: The dataset directory, or one of its class directories.
        relative_paths: Audio files, relative to `root`.
        metafile_paths: Local metafiles by class name. Missing metafiles are downloaded if required.

    Returns:
        The clips, with diagnostics for unrecognized paths and unidentified vessels.

    Raises:
        UatrError: If no path has DeepShip's layout, or a metafile is malformed.
    """
    fields_by_path = {
        path: fields for path in relative_paths if (fields := _parse_path(root.name / path))
    }
    if not fields_by_path:
        raise UatrError(
            f"No audio path in {root} has DeepShip's layout, such as Cargo/20171104-1/1.wav. "
            "Check --data, or use --dataset own."
        )
    rows_by_label = _load_metafiles(root, fields_by_path, metafile_paths)
    clips = tuple(
        _make_clip(root, path, fields, rows_by_label.get(fields.label))
        for path, fields in fields_by_path.items()
    )
    diagnostics = (
        *diagnose_items(
            Category.EXCLUDED_INPUT,
            "Excluded audio files whose paths do not have DeepShip's layout",
            (path for path in relative_paths if path not in fields_by_path),
        ),
        *_diagnose_unidentified_vessels(clips, rows_by_label.keys()),
    )
    return ClipTable(
        dataset="deepship", root=root, clips=clips, all_classes=CLASS_NAMES, diagnostics=diagnostics
    )


def _parse_path(path: PurePosixPath) -> _PathFields | None:
    """Parse a dated or a public DeepShip `path`. Return None for any other."""
    directory_names = map(normalize_name, path.parent.parts)
    labels = [_LABEL_BY_ALIAS[name] for name in directory_names if name in _LABEL_BY_ALIAS]
    if labels and (match := _DATED_PATH_PATTERN.search(str(path))):
        date, recording_number, stem, segment_suffix = match.groups()
        time = stem if len(stem) == _TIME_DIGIT_COUNT else ""
        return _PathFields(labels[-1], int(recording_number), date, time, bool(segment_suffix))
    if normalize_name(path.parent.name) in _LABEL_BY_ALIAS and path.stem.isdecimal():
        return _PathFields(labels[-1], int(path.stem))
    return None


def _load_metafiles(
    root: Path,
    fields_by_path: Mapping[PurePosixPath, _PathFields],
    metafile_paths: Mapping[str, Path],
) -> dict[str, list[_MetafileRow]]:
    """Return the metafile rows by class. Download the required ones that `metafile_paths` lacks."""
    required_labels = {
        fields.label
        for path, fields in fields_by_path.items()
        if fields.time or not _find_public_vessel(fields, root / path)
    }
    if missing_labels := sorted(required_labels - metafile_paths.keys()):
        with contextlib.suppress(
            UatrError
        ):  # `_diagnose_unidentified_vessels` reports the missing metafiles.
            metafile_paths = {
                **metafile_paths,
                **deepship_public.download_metafiles(missing_labels),
            }
    return {label: _read_metafile(path) for label, path in metafile_paths.items()}


def _read_metafile(path: Path) -> list[_MetafileRow]:
    """Parse the metafile at `path`, which a spreadsheet may have saved with a title row."""
    rows: list[_MetafileRow] = []
    for line_number, line in enumerate(read_text(path).splitlines(), start=1):
        cells = [clean_name(cell).strip('"') for cell in re.split(r"[,;\t]", line)]
        cells = [normalize_name(cell) if cell[:1].isdecimal() else cell for cell in cells]
        is_title = not rows and not any(cell.isdecimal() for cell in cells)
        if _METAFILE_FIELDS_PATTERN.fullmatch("\t".join(cells[_METAFILE_FIELD_SLICE])):
            vessel, date, time, duration = cells[_METAFILE_FIELD_SLICE]
            rows.append(_MetafileRow(vessel, date, time.zfill(_TIME_DIGIT_COUNT), float(duration)))
        elif any(cells) and not is_title:
            raise UatrError(
                f"{path}, row {line_number}: expected id, type, name, date, time and seconds, got "
                f"{line!r}."
            )
    return rows


def _make_clip(
    root: Path, path: PurePosixPath, fields: _PathFields, rows: Sequence[_MetafileRow] | None
) -> Clip:
    """Create the clip for `path`. `rows` is its class's metafile, or None if that is missing."""
    clip = Clip(
        path=str(path),
        label=fields.label,
        recording=fields.recording,
        has_recording_name=True,
        is_full_recording=not fields.is_excerpt,
    )
    vessels = _find_candidate_vessels(fields, root / path, rows or ())
    if len(vessels) == 1:
        return replace(clip, vessel=vessels[0])
    if rows is not None:
        return replace(clip, candidate_vessels=tuple(vessels), is_testable=bool(vessels))
    if fields.date:
        # Without a metafile, one placeholder vessel keeps each day's recordings in one split.
        return replace(clip, candidate_vessels=(f"{fields.label} of {fields.date}",))
    return clip


def _find_candidate_vessels(
    fields: _PathFields, audio_path: Path, rows: Sequence[_MetafileRow]
) -> list[str]:
    """Match `audio_path` to vessels by the public table, or else by time, duration or date."""
    if not fields.time and (vessel := _find_public_vessel(fields, audio_path)):
        return [vessel]
    same_date_rows = [row for row in rows if row.date == fields.date]
    matches = [row for row in same_date_rows if row.time == fields.time]
    if not matches and not fields.is_excerpt:
        duration_s = _read_duration_s(audio_path)
        candidate_rows = same_date_rows if fields.date else rows
        matches = [row for row in candidate_rows if _is_duration_close(duration_s, row.duration_s)]
    return sorted({row.vessel for row in matches or same_date_rows})


def _find_public_vessel(fields: _PathFields, audio_path: Path) -> str | None:
    """Return the vessel of the public file with the number and duration of `audio_path`, if any."""
    public_file = deepship_public.PUBLIC_FILES.get((fields.label, fields.recording_number))
    if public_file is None:
        return None
    vessel, expected_s = public_file
    return vessel if _is_duration_close(_read_duration_s(audio_path), expected_s) else None


def _read_duration_s(audio_path: Path) -> float | None:
    """Return the duration of `audio_path`, or None if it is unreadable."""
    try:
        return AudioFile(audio_path).get_duration_s()
    except AudioError:  # `add_audio_metadata` reports the unreadable file.
        return None


def _is_duration_close(actual_s: float | None, expected_s: float) -> bool:
    """Return whether `actual_s` is available and within the tolerance of `expected_s`."""
    if actual_s is None:
        return False
    return abs(actual_s - expected_s) <= deepship_public.DURATION_TOLERANCE_S


def _diagnose_unidentified_vessels(
    clips: Sequence[Clip], metafile_labels: Collection[str]
) -> Diagnostics:
    """Explain how the `clips` without a vessel are split, given the classes with a metafile."""
    unidentified_clips = [clip for clip in clips if not clip.vessel]
    diagnostics = []
    if missing_labels := {clip.label for clip in unidentified_clips} - set(metafile_labels):
        summary = (
            f"The metafiles of {format_truncated_list(sorted(missing_labels))} are not in the "
            "data directory and could not be downloaded. The split separates recordings and days, "
            "but a vessel that was recorded on several days may be in several splits"
        )
        remedy = "Copy the metafiles from github.com/irfankamboh/DeepShip."
        diagnostics.append(Diagnostic(Category.LEAKAGE, summary, remedy=remedy))
    searched_clips = [clip for clip in unidentified_clips if clip.label in metafile_labels]
    return (
        *diagnostics,
        *diagnose_items(
            Category.LEAKAGE,
            "These recordings match several vessels in the metafiles, and are assigned to the same "
            "split as all of those vessels",
            sorted({clip.recording for clip in searched_clips if clip.is_testable}),
        ),
        *diagnose_items(
            Category.LEAKAGE,
            "These recordings match no metafile row, so they are used only for training",
            sorted({clip.recording for clip in searched_clips if not clip.is_testable}),
        ),
    )
