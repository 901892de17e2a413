"""Comparing a fine-tuned model with its parent, the `init` model."""

import math
from typing import Any

import numpy as np

from uatr_keras.training.fit import FittedModel, compute_logits
from uatr_keras.training.scoring import NetworkScorer
from uatr_keras.training.task import TrainingTask

_MAX_SEGMENTS_PER_SUBSET = 1000
_PARENT_BATCH_SIZE = 8


def compare_with_parent(
    task: TrainingTask, scorer: NetworkScorer, model: FittedModel
) -> tuple[dict[str, Any], ...]:
    """Measure the accuracy before and after fine-tuning, on replayed, new and test data.

    Args:
        task: The run's inputs.
        scorer: The forward pass compiled for the task's architecture.
        model: The fine-tuned model.

    Returns:
        The entries of `before_and_after` in `metrics.json`, or no entries if
        `task.replayed_parent_model` is None.
    """
    parent = task.replayed_parent_model
    if parent is None:
        return ()
    is_parent_data = task.parent_data_mask[task.train_indices]
    indices_by_subset = {
        "old, trained on": task.train_indices[is_parent_data],
        "new, trained on": task.train_indices[~is_parent_data],
        "new, tested": task.test_indices,
    }
    entries = []
    for subset_name, subset_indices in indices_by_subset.items():
        if not len(subset_indices):
            continue
        stride = math.ceil(len(subset_indices) / _MAX_SEGMENTS_PER_SUBSET)
        segment_indices = subset_indices[::stride]
        parent_logits = parent.get_layer("network").predict(
            task.segments[segment_indices], batch_size=_PARENT_BATCH_SIZE, verbose=0
        )
        logits = compute_logits(task, scorer, model, segment_indices).combined
        true_classes = task.segments.get_column("label")[segment_indices]
        parent_predicted_classes = np.take(parent.class_names, parent_logits.argmax(axis=1))
        predicted_classes = np.take(task.class_names, logits.argmax(axis=1))
        entries.append(
            {
                "data": subset_name,
                "segments": len(segment_indices),
                "before": float(np.mean(parent_predicted_classes == true_classes)),
                "after": float(np.mean(predicted_classes == true_classes)),
            }
        )
    return tuple(entries)
