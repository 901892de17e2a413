import pytest

from tests.datasets.sources.helpers import load_manifest
from uatr_keras.errors import UatrError


def test_decimal_comma_and_clock_format_parse_as_seconds(tmp_path):
    contents = "path;label;start_s;end_s\nTug/c.wav;Tug;0,5;0:00:02.5\n"
    (clip,) = load_manifest(tmp_path, contents).clips
    assert (clip.start_s, clip.end_s) == (0.5, 2.5)


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        ('path,label,end\nTug/c.wav,Tug,"1,200"\n', "could be 1200 or 1.200"),
        ("path;label;start;end\nTug/c.wav;Tug;1;1.200\n", "could be 1200 or 1.200"),
        ("path,label,start\nTug/c.wav,Tug,1:30\n", "not a time"),
    ],
)
def test_number_parser_rejects_ambiguous_time(tmp_path, contents, expected_message):
    with pytest.raises(UatrError, match=expected_message):
        load_manifest(tmp_path, contents)
