"""Construction of small prediction tables."""

import numpy as np

from uatr_keras.evaluation.predictions import SegmentPredictions


def make_predictions(labels, predicted_labels, vessel_ids, class_names=("a", "@b"), confidence=0.8):
    """Build predictions in which each predicted class has the probability `confidence`.

    Each vessel has one recording. Names start with characters that CSV output must escape.
    """
    vessels = np.array([f"=v{vessel_id}" for vessel_id in vessel_ids], object)
    class_count = len(class_names)
    is_predicted = np.eye(class_count)[predicted_labels]
    return SegmentPredictions(
        class_names=class_names,
        paths=vessels,
        starts_s=np.zeros(len(labels)),
        labels=np.array(labels),
        recordings=vessels,
        vessels=vessels,
        groups=np.array(vessel_ids),
        probabilities=np.where(is_predicted, confidence, (1 - confidence) / (class_count - 1)),
    )
