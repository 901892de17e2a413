import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uatr_keras.storage.csv_io import unescape_cell, write_csv


def test_failed_write_csv_preserves_previous_file_and_removes_temporary_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_csv(path, ([1 / divisor] for divisor in (1, 0)))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


@given(st.text("=+-@' \t\r\n,\"aé", max_size=6))
def test_write_csv_escapes_formulas_reversibly(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "cell.csv"
    write_csv(path, [[text, -1.5]])
    with path.open(newline="", encoding="utf-8") as file:
        ((text_cell, numeric_cell),) = csv.reader(file)
    assert not text_cell.lstrip().startswith(tuple("=+-@"))
    assert unescape_cell(text_cell) == text
    assert numeric_cell == "-1.5"
