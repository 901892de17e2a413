"""Reader of one directory per class. A subdirectory of a class contains one recording's clips."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.errors import UatrError
from uatr_keras.tabular.name_normalization import find_canonical_spellings, normalize_name
from uatr_keras.utils.diagnostics import Category, diagnose_items
from uatr_keras.utils.formatting import format_truncated_list

_SPLIT_DIRECTORY_NAMES = frozenset(
    ("train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval")
)


def list_clips(root: Path, relative_paths: Sequence[PurePosixPath]) -> ClipTable:
    """Label each audio file with the name of its top-level directory.

    Args:
        root: Directory that contains the class directories.
        relative_paths: Audio files, relative to `root`.

    Returns:
        One clip per file in a class directory.

    Raises:
        UatrError: If no file is in a subdirectory, or the subdirectories are named after splits.
    """
    nested_paths = [path for path in relative_paths if len(path.parts) > 1]
    if not nested_paths:
        raise UatrError(
            f"The audio in {root} has no labels. Move it into one directory per class, or add a "
            "manifest.csv or Raven or Audacity label files."
        )
    label_by_directory = find_canonical_spellings(path.parts[0] for path in nested_paths)
    if _SPLIT_DIRECTORY_NAMES.issuperset(map(normalize_name, label_by_directory)):
        raise UatrError(
            f"The directories in {root} ({format_truncated_list(sorted(label_by_directory))}) are "
            "splits, not classes. Set --data to one of them, or list the files in a manifest.csv."
        )
    clips = tuple(
        Clip(
            path=str(path),
            label=label_by_directory[path.parts[0]],
            recording="/".join(path.parts[:2]),
        )
        for path in nested_paths
    )
    diagnostics = diagnose_items(
        Category.EXCLUDED_INPUT,
        "Excluded audio files that are not in a class directory",
        (path for path in relative_paths if len(path.parts) == 1),
    )
    return ClipTable(dataset="own", root=root, clips=clips, diagnostics=diagnostics)
