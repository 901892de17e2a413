import pytest

from tests.datasets.helpers import load_clip_table
from tests.datasets.sources.helpers import load_intervals
from tests.support import write_recording
from uatr_keras.errors import UatrError


def test_label_track_accepts_scientific_notation_and_quotes(tmp_path):
    write_recording(tmp_path, "a.wav", 4)
    (tmp_path / "a.txt").write_text('5.0e-01\t2.0e+00\t"tug"\n')
    assert load_intervals(tmp_path) == [(0.5, 2, "tug")]


def test_label_track_error_reports_invalid_first_row(tmp_path):
    write_recording(tmp_path, "a.wav", 4)
    (tmp_path / "a.txt").write_text("nan\t1\ttug\n2\t3\ttug\n")
    with pytest.raises(UatrError, match="row 1: 'nan' is not a time"):
        load_clip_table(tmp_path)
