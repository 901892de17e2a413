import pytest

from uatr_keras.errors import UatrError
from uatr_keras.settings import Settings, TrainingSettings


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"epochs": 0}, "--epochs must be between 1 and 100000, got 0"),
        ({"batch_size": 1.5}, "--batch-size must be an integer"),
        ({"learning_rate": float("nan")}, "--learning-rate"),
        ({"num_heads": 5}, "must divide"),
        ({"max_hz": 9000}, "at most 8000"),
        ({"sample_rate": 10**7}, "--sample-rate"),
        ({"segment_s": 0.1}, "--segment-s 0.1 is too short"),
        ({"split": "vesel"}, "--split must be one of vessel, .* got 'vesel'"),
        ({"fold": 1}, "--fold 1 requires --folds"),
        ({"group_by": "("}, "regular expression"),
        ({"schedule": "linear"}, "must be one of cosine, step, constant"),
        ({"schedule": "latin-1 \udcf1"}, "--schedule must be one of"),
        ({"epoch": 3}, "Did you mean epochs"),
    ],
)
def test_replace_fields_rejects_invalid_settings(overrides, message):
    with pytest.raises(UatrError, match=message):
        Settings().replace_fields(**overrides)


@pytest.mark.parametrize(("segment_count", "expected"), [(240, 30), (2400, 19), (24_000, 12)])
def test_default_epoch_count_decreases_with_segment_count(segment_count, expected):
    assert TrainingSettings().get_epoch_count(segment_count) == expected
