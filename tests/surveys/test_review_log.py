import pytest

from uatr_keras.errors import UatrError
from uatr_keras.surveys.review_log import ReviewLog


def test_review_log_recovers_all_events_after_invalid_line_is_deleted(tmp_path):
    path = tmp_path / "reviews.jsonl"
    review_log = ReviewLog(path)
    review_log.append_class("tug")
    valid_content = path.read_bytes()
    path.write_bytes(valid_content + b"invalid\n")
    for _ in range(2):
        with pytest.raises(UatrError, match="line 2, is not a valid review event"):
            review_log.read_new_events()

    path.write_bytes(valid_content)
    review_log.read_new_events()
    review_log.append_class("ferry")
    reloaded_log = ReviewLog(path)
    reloaded_log.read_new_events()
    assert reloaded_log.added_classes == ["tug", "ferry"]
