from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest

from uatr_keras.ais.column_parsers import TimeParser


def parse_times(cells, parser=None):
    return (parser or TimeParser()).parse_times(pa.array(cells)).tolist()


def to_unix_time(iso_time):
    return datetime.fromisoformat(f"{iso_time}Z").timestamp()


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("2024-02-29T23:59:59", "2024-02-29T23:59:59"),
        (" 2024/5/3 7:05 UTC ", "2024-05-03T07:05"),
        ("2024-05-13 12:00:01,25Z", "2024-05-13T12:00:01.25"),
        ("20240513120000", "2024-05-13T12:00"),
        ("2024-01-01T02:00+0530", "2023-12-31T20:30"),
        ("2024-05-13T12:00:00-00:30", "2024-05-13T12:30"),
        ("5/13/24 12:30 AM", "2024-05-13T00:30"),
        ("5/13/2024 1:30:05 PM", "2024-05-13T13:30:05"),
        ("13/5/2024 13:30", "2024-05-13T13:30"),
        ("05.06.2024 12:00", "2024-06-05T12:00"),
        ("1715601600.5", "2024-05-13T12:00:00.5"),
        ("1715601600500", "2024-05-13T12:00:00.5"),
    ],
)
def test_parse_times_accepts_common_formats(cell, expected):
    assert parse_times([cell]) == [to_unix_time(expected)]


def test_parse_times_returns_nan_only_for_invalid_cells():
    invalid_cells = [
        "",
        "12345",
        "2024-05-13",
        "2024-13-01T12:00",
        "2024-05-32T12:00",
        "2024-05-13T24:00",
        "2024-05-13T12:60",
        "1970-01-01T00:00:00",
    ]
    actual = parse_times([*invalid_cells, "13/05/2024 12:00"])
    assert np.isnan(actual[:-1]).all()
    assert actual[-1] == to_unix_time("2024-05-13T12:00")


def test_inferred_date_order_applies_to_later_batches():
    parser = TimeParser()
    assert parse_times(["05/05/2024 12:00"], parser) == [to_unix_time("2024-05-05T12:00")]
    assert parse_times(["13/05/2024 12:00"], parser) == [to_unix_time("2024-05-13T12:00")]
    assert parse_times(["01/06/2024 12:00"], parser) == [to_unix_time("2024-06-01T12:00")]
