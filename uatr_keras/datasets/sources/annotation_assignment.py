"""Assignment of annotations to audio files, without the predictions that no user has reviewed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from uatr_keras.annotations.column_mapping import MAX_LISTED_HEADINGS
from uatr_keras.annotations.schema import Annotation
from uatr_keras.datasets.sources.annotation_discovery import LabelFile
from uatr_keras.datasets.sources.audio_index import AudioIndex, format_relative_path
from uatr_keras.datasets.sources.path_resolver import PathResolver, diagnose_relocations
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items, join_sentences


@dataclass(frozen=True)
class AssignedAnnotations:
    """The usable annotations of a dataset.

    Attributes:
        root: Root directory of the dataset.
        annotations_by_path: Annotations by audio file. A file whose label file is empty has an
            empty entry, and a file without a label file has none.
        unreviewed_paths: Audio files whose label file still contains unreviewed predictions. Their
            unlabeled intervals are predictions too, so they are not background.
        label_paths: The label files that were used.
        diagnostics: Warnings about skipped predictions, unused columns and relocated directories.
    """

    root: Path
    annotations_by_path: Mapping[Path, tuple[Annotation, ...]]
    unreviewed_paths: frozenset[Path]
    label_paths: tuple[Path, ...]
    diagnostics: Diagnostics

    @property
    def has_annotations(self) -> bool:
        """Whether at least one audio file has an annotation."""
        return any(self.annotations_by_path.values())


def assign_annotations(
    label_files: Sequence[LabelFile], audio_index: AudioIndex, *, accept_model_labels: bool
) -> AssignedAnnotations:
    """Group the annotations of `label_files` by audio file.

    Args:
        label_files: The parsed files.
        audio_index: The audio files that their rows may refer to.
        accept_model_labels: Whether to keep unreviewed predictions.

    Returns:
        The annotations that may be used as labels.

    Raises:
        UatrError: If a row's audio path cannot be resolved.
    """
    annotations_by_path: dict[Path, list[Annotation]] = {}
    unreviewed_paths = set()
    label_paths = []
    unreviewed_file_names = []
    prediction_count = 0
    relocations: dict[str, str] = {}
    for label_file in label_files:
        annotations = label_file.table.annotations
        unreviewed_count = sum(annotation.is_unreviewed_prediction for annotation in annotations)
        is_empty_output = label_file.table.is_generated and not annotations
        is_unreviewed = not accept_model_labels and (unreviewed_count > 0 or is_empty_output)
        if is_unreviewed:
            unreviewed_file_names.append(format_relative_path(label_file.path, audio_index.root))
            prediction_count += unreviewed_count
            if unreviewed_count == len(annotations):
                continue
        label_paths.append(label_file.path)
        if label_file.audio_path is not None and not annotations:
            annotations_by_path.setdefault(label_file.audio_path, [])
        resolver = PathResolver(audio_index, label_file.path, is_manifest=label_file.is_manifest)
        for annotation in annotations:
            audio_path = label_file.audio_path
            if annotation.file or audio_path is None:
                audio_path = resolver.resolve_path(annotation.file, annotation.source_location)
            if is_unreviewed:
                unreviewed_paths.add(audio_path)
            if accept_model_labels or not annotation.is_unreviewed_prediction:
                annotations_by_path.setdefault(audio_path, []).append(annotation)
        relocations.update(resolver.relocations)

    unused_headings = (
        heading for label_file in label_files for heading in label_file.table.unused_columns
    )
    return AssignedAnnotations(
        root=audio_index.root,
        annotations_by_path={
            path: tuple(annotations) for path, annotations in annotations_by_path.items()
        },
        unreviewed_paths=frozenset(unreviewed_paths),
        label_paths=tuple(label_paths),
        diagnostics=(
            *_diagnose_unreviewed_predictions(prediction_count, unreviewed_file_names),
            *diagnose_unused_columns(unused_headings),
            *diagnose_relocations(relocations),
        ),
    )


def diagnose_unused_columns(headings: Iterable[str]) -> Diagnostics:
    """Return a diagnostic that lists each distinct one of `headings`, if there are any."""
    return diagnose_items(
        Category.EXCLUDED_INPUT,
        "These label table columns have no role and are not used",
        dict.fromkeys(headings),
        remedy="To assign a role to a column, use --columns.",
        max_listed=MAX_LISTED_HEADINGS,
    )


def make_no_labels_error(data_path: Path, diagnostics: Diagnostics) -> UatrError:
    """Return the error for a `data_path` without usable labels, explained by `diagnostics`."""
    return UatrError(
        join_sentences(
            [
                f"{data_path} has no usable labels: none assigns a class to an audio file.",
                *diagnostics,
            ]
        )
    )


def _diagnose_unreviewed_predictions(label_count: int, file_names: Sequence[str]) -> Diagnostics:
    """Return a diagnostic for `label_count` skipped predictions in `file_names`, if any."""
    return diagnose_items(
        Category.EXCLUDED_INPUT,
        f"Skipped unreviewed model predictions ({label_count} in total) in these files",
        file_names,
        remedy="Correct a label, delete its model-labelled marker to accept it, or add "
        "--accept-model-labels.",
    )
