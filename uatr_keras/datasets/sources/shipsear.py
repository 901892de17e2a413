"""Reader of ShipsEar (Santos-Domínguez et al. 2016), by the recording ID in each file name.

The dataset's authors published the vessel types and names. The 9-class task and its split follow
Xie et al. 2024.
"""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.errors import UatrError
from uatr_keras.tabular.name_normalization import normalize_name
from uatr_keras.utils.diagnostics import Category, diagnose_items

# The class letter of the 5-class task, and the type name of the 9-class and 12-class tasks.
_VesselType = tuple[str, str]

_AMBIENT_TYPE = ("E", "Natural ambient noise")
# fmt: off
_IDS_BY_TYPE = {
    ("A", "Dredger"): (80, 93, 94, 95, 96),
    ("A", "Fishboat"): (73, 74, 75, 76),
    ("A", "Mussel boat"): (46, 47, 48, 49, 66),
    ("A", "Trawler"): (28,),
    ("A", "Tugboat"): (15, 31),
    ("B", "Motorboat"): (21, 26, 27, 33, 39, 45, 50, 51, 52, 70, 72, 77, 79),
    ("B", "Pilot ship"): (29, 30),
    ("B", "Sailboat"): (37, 56, 57, 68),
    ("C", "Passengers"): (*range(6, 15), 17, 32, 34, 35, 36, 38, *range(40, 44), 53, 54, 55,
                          *range(59, 66), 67),
    ("D", "Ocean liner"): (16, 22, 23, 24, 25, 69, 71),
    ("D", "RORO"): (18, 19, 20, 58, 78),
    _AMBIENT_TYPE: tuple(range(81, 93)),
}
# The test recordings of Xie et al. 2024.
PUBLISHED_TEST_IDS = (
    9, 13, 20, 24, 27, 35, 42, 48, 50, 55, 57, 62, 65, 71, 72, 75, 78, 83, 87, 92, 95,
)
# fmt: on
_IDS_BY_VESSEL = {
    "Mar de Cangas": (6, 7, 40, 60, 61, 62),
    "Mar de Onza": (8, 9, 10, 34, 35, 63, 64),
    "Minho Uno": (11, 12, 36, 41, 65),
    "Pirata de Cies": (13, 14, 42, 43, 67),
    "Mar de Mouro": (17, 59),
    "Arroios": (32, 38),
    "Pirata de Salvora": (53, 54, 55),
    "Autopride": (18, 19, 20),
    "Adventure of the Seas": (22, 23, 24, 25),
    "ShipsEar motorboat 26": (26, 27),
    "ShipsEar pilot ship": (29, 30),
    "Duda": (33, 39),
    "Adricristuy": (80, 93, 94, 95, 96),
}
_TYPES_EXCLUDED_FROM_TASK_9 = ("Pilot ship", "Trawler", "Tugboat")
_TYPE_BY_ID = {
    recording_id: vessel_type
    for vessel_type, recording_ids in _IDS_BY_TYPE.items()
    for recording_id in recording_ids
}
_VESSEL_BY_ID = {
    recording_id: vessel
    for vessel, recording_ids in _IDS_BY_VESSEL.items()
    for recording_id in recording_ids
}
_CLASS_DIRECTORY_NAMES = {
    normalize_name(name) for vessel_type in _IDS_BY_TYPE for name in vessel_type
}

# An optional type prefix, and then the ID.
_ID_PATTERN = re.compile(r"(?:[^\W\d][^\d]*[_ -])?0*(\d{1,2})(?!\d)")
# The ID, and then a date or the fixed text of an ambient or dredger recording.
_ORIGINAL_NAME_PATTERN = re.compile(
    _ID_PATTERN.pattern + r"[_ ]+(\d\d[_ ]\d\d[_ ]1[23](?!\d)|E[_ ]+\d[LMH]|A[_ ]+Draga)"
)
# A path of the pre-cut copy, such as 0/0_1_7.wav. The group is the class.
_PRECUT_PATH_PATTERN = re.compile(r"(?:^|/)([0-4])/(?:[^/]+/)?\1_\d+_\d+\.\w+$")
_PRECUT_CLASS_NAMES = ("0", "1", "2", "3", "4")
_PRECUT_BACKGROUND = "4"


def format_recording_id(recording_id: int) -> str:
    """Return the `Clip.recording` of the number `recording_id`, such as "ShipsEar-6"."""
    return f"ShipsEar-{recording_id}"


def parse_recording_id(path: PurePosixPath) -> str | None:
    """Return the recording identifier of `path`, such as "ShipsEar-6", or None if it has no ID."""
    recording_id = _match_id(path, _ID_PATTERN)
    return None if recording_id is None else format_recording_id(recording_id)


def is_dataset_layout(relative_paths: Sequence[PurePosixPath]) -> bool:
    """Return whether most `relative_paths` have ShipsEar's original or pre-cut names."""
    match_count = sum(
        bool(_match_id(path, _ORIGINAL_NAME_PATTERN) or _PRECUT_PATH_PATTERN.search(str(path)))
        for path in relative_paths
    )
    return match_count > len(relative_paths) / 2


def list_clips(root: Path, relative_paths: Sequence[PurePosixPath], task: int) -> ClipTable:
    """Create a clip for each ShipsEar file that belongs to `task`.

    Args:
        root: The dataset directory.
        relative_paths: Audio files, relative to `root`.
        task: Number of classes: 5, 9 or 12.

    Returns:
        The clips, with a diagnostic for the files that have no ID.

    Raises:
        UatrError: If no file name has an ID, a file is in another class's directory, or `task` is
            not 5 for the pre-cut copy.
    """
    id_by_path = {
        path: recording_id
        for path in relative_paths
        if not _PRECUT_PATH_PATTERN.search(str(path))
        and (recording_id := _match_id(path, _ID_PATTERN))
    }
    if not id_by_path:
        return _list_precut_clips(root, relative_paths, task)
    clips = []
    for path, recording_id in id_by_path.items():
        _validate_directory(root, path, recording_id)
        if label := _get_label(_TYPE_BY_ID[recording_id], task):
            recording = format_recording_id(recording_id)
            clips.append(
                Clip(
                    path=str(path),
                    label=label,
                    recording=recording,
                    vessel=_VESSEL_BY_ID.get(recording_id, recording),
                    has_recording_name=True,
                    is_full_recording=True,
                )
            )
    labels = (_get_label(vessel_type, task) for vessel_type in _IDS_BY_TYPE)
    return ClipTable(
        dataset="shipsear",
        root=root,
        clips=tuple(clips),
        all_classes=tuple(sorted({label for label in labels if label})),
        background=_get_label(_AMBIENT_TYPE, task),
        diagnostics=diagnose_items(
            Category.EXCLUDED_INPUT,
            "Excluded audio files whose names have no ShipsEar ID",
            (path for path in relative_paths if path not in id_by_path),
        ),
    )


def _match_id(path: PurePosixPath, pattern: re.Pattern[str]) -> int | None:
    """Return the valid recording ID that `pattern` finds in the name of `path`, or None."""
    match = pattern.match(path.name)
    return int(match[1]) if match and int(match[1]) in _TYPE_BY_ID else None


def _get_label(vessel_type: _VesselType, task: int) -> str | None:
    """Return the class of `vessel_type` in `task`, or None if the task excludes that type."""
    class_letter, type_name = vessel_type
    if task == 9 and type_name in _TYPES_EXCLUDED_FROM_TASK_9:
        return None
    return class_letter if task == 5 else type_name


def _validate_directory(root: Path, path: PurePosixPath, recording_id: int) -> None:
    """Check that `path` is not in a directory named after another class than `recording_id`'s."""
    directory_name = re.sub(r"^class[ _-]?", "", normalize_name(path.parent.name))
    class_letter, type_name = _TYPE_BY_ID[recording_id]
    expected_names = (normalize_name(class_letter), normalize_name(type_name))
    if directory_name in _CLASS_DIRECTORY_NAMES and directory_name not in expected_names:
        raise UatrError(
            f"{root / path} is in another class's directory: ShipsEar recording {recording_id} is "
            f"class {class_letter}, {type_name}. Move the file, or list the labels in a "
            "manifest.csv."
        )


def _list_precut_clips(root: Path, relative_paths: Sequence[PurePosixPath], task: int) -> ClipTable:
    """Create the clips of the pre-cut copy, whose paths do not identify the recordings."""
    label_by_path = {
        str(path): match[1]
        for path in relative_paths
        if (match := _PRECUT_PATH_PATTERN.search(str(path)))
    }
    if not label_by_path:
        raise UatrError(
            f"No file name in {root} starts with a ShipsEar ID (6 to 96). Check --data, or use "
            "--dataset own."
        )
    if task != 5:
        raise UatrError(f"The pre-cut copy of ShipsEar requires --task 5, got {task}.")
    return ClipTable(
        dataset="shipsear",
        root=root,
        clips=tuple(
            Clip(path=path, label=label, recording=path) for path, label in label_by_path.items()
        ),
        all_classes=_PRECUT_CLASS_NAMES,
        background=_PRECUT_BACKGROUND,
        diagnostics=diagnose_items(
            Category.EXCLUDED_INPUT,
            "Excluded audio files whose paths do not have the layout of pre-cut ShipsEar",
            (path for path in relative_paths if str(path) not in label_by_path),
        ),
        ungroupable_reason="This is the pre-cut copy of ShipsEar. Its file names do not "
        "identify the recording of each clip, so every split of it leaks. Use the original files, "
        "or accept the leakage with --split segment.",
    )
