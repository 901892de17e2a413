from uatr_keras.surveys.review_merge import _make_review_labels
from uatr_keras.surveys.transits import Transit


def test_overlapping_reviews_do_not_truncate_label_of_another_recorder():
    transits = [
        Transit(recorder=0, start=0, peak=50, end=100, reviewed_class="tug"),
        Transit(recorder=1, start=0, peak=30, end=60),
        Transit(recorder=1, start=40, peak=70, end=100, reviewed_class="ferry"),
    ]
    labels = _make_review_labels(transits)
    actual = [(label.recorder_index, label.start, label.end) for label in labels]
    assert actual == [(0, 0, 100), (1, 60, 100)]
