"""The metadata of a trained model that follows from its task, before any training."""

from typing import Any

import numpy as np

from uatr_keras.artifacts.model_metadata import find_background_class
from uatr_keras.datasets.provenance import TrainingProvenance
from uatr_keras.training.task import TrainingTask


def build_metadata_fields(task: TrainingTask) -> dict[str, Any]:
    """Return the keyword arguments of `ShipClassifier` that describe `task`.

    The provenance covers the training and validation splits, and the data of the `init` model.
    """
    clip_table = task.segments.clip_table
    segment_indices = np.concatenate([task.train_indices, task.validation_indices])
    clips = [
        clip_table.clips[index] for index in np.unique(task.segments.clip_indices[segment_indices])
    ]
    provenance = TrainingProvenance.from_clips(clips)
    file_hashes = tuple(sorted(provenance.intervals_by_hash))
    response_hashes = set(clip_table.survey_response_hashes)
    parent = task.network_factory.parent
    if parent is not None:
        provenance |= TrainingProvenance.from_metadata(parent.record)
        response_hashes.update(parent.record.responses)
    return {
        "class_names": task.class_names,
        "front_end": task.settings.front_end,
        "top_hz": task.top_hz,
        "architecture": task.settings.architecture,
        "background": _select_background_class(task),
        **provenance.to_metadata_fields(),
        "last_files": file_hashes,
        "training_data_known": parent is None or parent.record.training_data_known,
        "responses": tuple(sorted(response_hashes - {""})),
        "simulated": clip_table.dataset == "simulated",
    }


def _select_background_class(task: TrainingTask) -> str | None:
    """Return the dataset's background class, else the `init` model's, else one found by name."""
    parent = task.network_factory.parent
    parent_background = None if parent is None else parent.record.background
    for class_name in (task.segments.clip_table.background, parent_background):
        if class_name in task.class_names:
            return class_name
    return find_background_class(task.class_names)
