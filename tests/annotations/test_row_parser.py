import pytest

from tests.datasets.sources.helpers import load_manifest
from uatr_keras.errors import UatrError


def test_placeholder_cells_parse_as_missing_values(tmp_path):
    contents = "path,label,mmsi,start,end\nCargo/b.wav,Cargo,0,NA,NA\nTug/c.wav,?,0,NA,NA"
    clips = load_manifest(tmp_path, contents).clips
    assert [(clip.label, clip.vessel, clip.end_s) for clip in clips] == [("Cargo", "", None)]


@pytest.mark.parametrize(
    ("heading", "cell", "expected_message"),
    [
        ("mmsi", "3.16E+08", "lost digits"),
        ("channel", "0", "row 2: channel must be an integer of at least 1, got '0'"),
        ("split", "summer", "row 2: 'summer' is not train.*--columns split=none"),
    ],
)
def test_row_parser_rejects_invalid_cell(tmp_path, heading, cell, expected_message):
    with pytest.raises(UatrError, match=expected_message):
        load_manifest(tmp_path, f"path,label,{heading}\nTug/c.wav,Tug,{cell}\n")
