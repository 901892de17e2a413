from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pytest

import uatr_keras
from uatr_keras import UatrError
from uatr_keras.settings import SETTING_TYPES, Settings
from uatr_keras.utils.formatting import format_flag
from uatr_keras.utils.validation import convert_value, parse_value

STRING_SETTING_NAMES = (
    "data",
    "init",
    "group_by",
    "background",
    "model",
    "split",
    "columns",
    "time_format",
)


def test_numpy_scalars_convert_to_python_scalars():
    actual = Settings().replace_fields(
        epochs=np.int64(3),
        segment_s=np.int32(4),
        balance=np.False_,
        task=np.int8(9),
        split=Path("none"),
    )
    expected = Settings().replace_fields(
        epochs=3, segment_s=4.0, balance=False, task=9, split="none"
    )
    assert actual == expected
    value_types = {type(value) for value in actual.to_flat_dict().values()}
    assert value_types == {int, float, bool, str, tuple, type(None)}


@pytest.mark.parametrize(
    ("value", "annotation", "expected"),
    [
        (5, float, 5.0),
        (5.0, int, 5),
        (9.0, Literal[5, 9], 9),
        (10, Sequence[float], (10.0,)),
        (np.arange(2), Sequence[float], (0.0, 1.0)),
        ("a", tuple[Path, ...], (Path("a"),)),
        ("a", Sequence[Path] | str, "a"),
        ("latin-1 \udcf1", Path, Path("latin-1 \udcf1")),
        ([len], Sequence[str | Callable[..., Any]], (len,)),
    ],
)
def test_convert_value_accepts_equivalent_values(value, annotation, expected):
    assert repr(convert_value(value, annotation, "name")) == repr(expected)


@pytest.mark.parametrize("name", SETTING_TYPES)
def test_every_setting_rejects_wrong_type(name):
    invalid_values = [[1], 2.5 if name in STRING_SETTING_NAMES else "off"]
    if Settings().to_flat_dict()[name] is not None:
        invalid_values.append(None)
    for value in invalid_values:
        with pytest.raises(UatrError, match=f"{format_flag(name)} must be"):
            Settings().replace_fields(**{name: value})


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        *(("balance", text, False) for text in ("off", "False", "no", "0")),
        *(("balance", text, True) for text in ("ON", "true", "1")),
        ("epochs", "3", 3),
        ("max_hz", "none", None),
        ("learning_rate", "1e-3", 0.001),
        ("keep", "last", "last"),
    ],
)
def test_parse_value_returns_annotated_type(name, text, expected):
    actual = parse_value(text, SETTING_TYPES[name], name)
    assert actual == expected
    assert type(actual) is type(expected)


@pytest.mark.parametrize(
    ("function_name", "arguments", "message"),
    [
        ("compare", {"vary": "balance=maybe"}, "--balance must be true or false, got 'maybe'"),
        ("compare", {"vary": "epochs=true"}, "--epochs must be an integer"),
        ("compare", {"repeats": 1.5}, "--repeats must be an integer, got 1.5"),
        ("train", {"resume": "no"}, "--resume must be true or false"),
        ("prepare", {"epochs": 3}, "Unknown setting epochs for prepare"),
        ("predict", {"model": "m", "audio": "a", "unknown": "off"}, "--unknown must be true or"),
        ("evaluate", {"run": "r", "snr": "10"}, "--snr must be a list, each item a number"),
    ],
)
def test_public_function_rejects_invalid_argument(function_name, arguments, message):
    with pytest.raises(UatrError, match=message):
        getattr(uatr_keras, function_name)(**arguments)
