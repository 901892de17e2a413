import numpy as np
import pytest

from tests.evaluation.helpers import make_predictions
from uatr_keras.evaluation.metrics import compute_metrics


@pytest.mark.parametrize("segments_per_vessel", [1, 100])
def test_bootstrap_interval_does_not_narrow_with_more_segments_per_vessel(segments_per_vessel):
    predictions = make_predictions(
        labels=np.tile([0, 0, 1, 1], segments_per_vessel),
        predicted_labels=np.tile([0, 1, 1, 1], segments_per_vessel),
        vessel_ids=np.tile([0, 1, 2, 3], segments_per_vessel),
    )
    assert compute_metrics(predictions)["intervals"]["accuracy"] == [0.25, 1.0]
