import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn_metrics

from tests.evaluation.helpers import make_predictions
from uatr_keras.evaluation.confusion_matrix import SUMMARY_METRICS
from uatr_keras.evaluation.metrics import compute_metrics
from uatr_keras.evaluation.predictions import SegmentPredictions


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_metrics_match_scikit_learn(label_pairs):
    labels, predicted_labels = np.array(label_pairs).T
    predictions = make_predictions(
        labels, predicted_labels, np.zeros_like(labels), class_names="abcd", confidence=0.7
    )
    all_labels = range(4)
    actual = compute_metrics(predictions)

    expected_summary = [
        sklearn_metrics.accuracy_score(labels, predicted_labels),
        sklearn_metrics.balanced_accuracy_score(labels, predicted_labels),
        sklearn_metrics.f1_score(
            labels, predicted_labels, labels=np.unique(labels), average="macro"
        ),
        np.nan_to_num(sklearn_metrics.cohen_kappa_score(labels, predicted_labels)),
    ]
    assert [actual[name] for name in SUMMARY_METRICS] == pytest.approx(expected_summary)

    expected_matrix = sklearn_metrics.confusion_matrix(labels, predicted_labels, labels=all_labels)
    assert actual["confusion_matrix"] == expected_matrix.tolist()

    expected_loss = sklearn_metrics.log_loss(labels, predictions.probabilities, labels=all_labels)
    assert actual["calibration"]["log_loss"] == pytest.approx(expected_loss)

    actual_per_class = [
        [class_metrics[name] or 0 for class_metrics in actual["per_class"].values()]
        for name in ("precision", "recall", "f1")
    ]
    expected_per_class = sklearn_metrics.precision_recall_fscore_support(
        labels, predicted_labels, labels=all_labels, average=None, zero_division=0
    )
    np.testing.assert_allclose(actual_per_class, expected_per_class[:3])


def test_metrics_match_manual_calculation_after_csv_round_trip(tmp_path):
    predictions = make_predictions(
        labels=[0, 0, 0, 1, 1], predicted_labels=[0, 0, 1, 0, 0], vessel_ids=[0, 0, 0, 1, 1]
    )
    predictions.write_csv(tmp_path / "predictions.csv")
    metrics = compute_metrics(SegmentPredictions.read_csv(tmp_path / "predictions.csv"))
    assert metrics["confusion_matrix"] == [[2, 1], [2, 0]]
    assert metrics["accuracy"] == 0.4
    assert metrics["per_recording"]["accuracy"] == 0.5
    assert metrics["calibration"]["expected_error"] == pytest.approx(0.4)
    worst_vessels = [(row["vessel"], row["taken_for"]) for row in metrics["worst_vessels"]]
    assert worst_vessels == [("=v1", "a"), ("=v0", "@b")]
