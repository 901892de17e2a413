import pytest

from tests.datasets.sources.helpers import VALID_MANIFEST, VALID_MANIFEST_CLIPS, load_manifest
from uatr_keras.errors import UatrError
from uatr_keras.tabular.parser import MAX_TABLE_ROWS


@pytest.mark.parametrize(
    "contents",
    [
        VALID_MANIFEST.replace(",", ";"),
        VALID_MANIFEST.replace(",", "\t").encode("utf-16"),
        VALID_MANIFEST.encode("utf-8-sig"),
        VALID_MANIFEST.encode("cp1252"),
        VALID_MANIFEST.replace("\n", "\r\n"),
        VALID_MANIFEST.replace("\n", "\r"),
        VALID_MANIFEST.replace("\n", "\n,,\n\n"),
        VALID_MANIFEST.replace(",", " , "),
        VALID_MANIFEST.replace("path,label,vessel", "File Name,CLASS,Vessel"),
        "Our ships, 2024\n\n" + VALID_MANIFEST,
    ],
)
def test_spreadsheet_formats_parse_to_identical_clips(tmp_path, contents):
    clips = load_manifest(tmp_path, contents).clips
    assert [(clip.path, clip.label, clip.vessel) for clip in clips] == VALID_MANIFEST_CLIPS


def test_short_cyrillic_text_decodes_as_utf8(tmp_path):
    clip_table = load_manifest(tmp_path, "path,label\nTug/c.wav,Пома Радаме\n")
    assert clip_table.clips[0].label == "Пома Радаме"


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        (VALID_MANIFEST + "Cargo/d.wav,Cargo,A,B\n", "row 5: more cells"),
        ('path,label,note\nTug/c.wav,Tug,"loud\nCargo/b.wav,Cargo,\n', "row 2: a quote is opened"),
    ],
)
def test_malformed_row_error_reports_row_number(tmp_path, contents, expected_message):
    with pytest.raises(UatrError, match=expected_message):
        load_manifest(tmp_path, contents)


def test_table_above_row_limit_is_rejected(tmp_path):
    with pytest.raises(UatrError, match="more rows than the limit"):
        load_manifest(tmp_path, "path,label\n" + "a,b\n" * (MAX_TABLE_ROWS + 100))
