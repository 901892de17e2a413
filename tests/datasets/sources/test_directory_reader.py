import pytest

from tests.datasets.helpers import load_clip_table
from tests.support import write_recording
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import format_diagnostics


@pytest.fixture
def data_directory(tmp_path):
    """A directory with one recording in each of the subdirectories north and south."""
    for name in ("north/a.wav", "south/b.wav"):
        write_recording(tmp_path, name)
    return tmp_path


def test_table_with_unrelated_classes_overrides_subdirectories(data_directory):
    contents = "filename,start_time,end_time,annotation\na,0,2,tug"
    (data_directory / "results.csv").write_text(contents)
    clip_table = load_clip_table(data_directory)
    assert clip_table.label_source == "results.csv"
    assert clip_table.class_names == ["tug"]
    assert "south/b.wav" in format_diagnostics(clip_table.diagnostics)[0]


@pytest.mark.parametrize(
    ("name", "contents"),
    [("subset.csv", "path,label\nnorth/a.wav,north"), ("north/deleted.txt", "0\t2\tnorth")],
)
def test_table_with_subdirectory_name_does_not_override_class_directories(
    data_directory, name, contents
):
    (data_directory / name).write_text(contents)
    clip_table = load_clip_table(data_directory)
    assert clip_table.class_names == ["north", "south"]
    assert name in format_diagnostics(clip_table.diagnostics)[0]


def test_two_candidate_tables_are_rejected(data_directory):
    for name in ("first.csv", "second.csv"):
        (data_directory / name).write_text("path,label\nnorth/a.wav,tug")
    with pytest.raises(UatrError, match=r"first\.csv, second\.csv\. Set --data"):
        load_clip_table(data_directory)
