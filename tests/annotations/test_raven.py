import pytest

from tests.datasets.helpers import RAVEN_HEADER, load_clip_table
from tests.datasets.sources.helpers import load_intervals, load_messages, write_raven_table
from tests.support import write_recording
from uatr_keras.errors import UatrError


def test_selection_in_two_views_produces_one_clip(tmp_path):
    write_recording(tmp_path, "a.wav", 10)
    rows = [
        f"{selection_number}\t{view} 1\t1\t{start_s}\t{end_s}\t0\t900\t{label}\t"
        for selection_number, start_s, end_s, label in [(1, 1, 3, "tug"), (2, 6, 9.5, "cargo")]
        for view in ("Waveform", "Spectrogram")
    ]
    contents = "\r\n".join([f"{RAVEN_HEADER}\tShip type", *rows])
    (tmp_path / "a.Table.1.selections.txt").write_text(contents)
    assert load_intervals(tmp_path) == [(1, 3, "tug"), (6, 9.5, "cargo")]
    assert load_intervals(tmp_path, background="sea") == [
        (0, 1, "sea"),
        (1, 3, "tug"),
        (3, 6, "sea"),
        (6, 9.5, "cargo"),
    ]


@pytest.mark.parametrize(
    ("headings", "row_template"),
    [
        ("Annotation\tSpecies", "\t{}"),
        ("type\tSpecies", "\t{}"),
        ("Annotation\tKind", "\t{}"),
        (
            "Avg Power Density (dB FS/Hz)\tKind\tDelta Time (s)\tBegin Date\tSNR",
            "-70.1\t{}\t3\t2020/1/1\t9.5",
        ),
        ("Kind\tNotes", "{}\tloud"),
        ("Common Name\tSpecies Code\tConfidence\tBegin Path", "{}\tcode1\t0.91\t/gone/a.wav"),
        ("Notes\tAnnotation", '"loud, 5 knots\t{}'),
        ("Annotation\tNotes", '{}\t"loud'),
    ],
)
def test_raven_reader_detects_label_column(tmp_path, headings, row_template):
    write_recording(tmp_path, "a.wav", 12)
    write_raven_table(tmp_path, headings, *map(row_template.format, ("tug", "cargo", "tug")))
    assert load_intervals(tmp_path) == [(0, 3, "tug"), (4, 7, "cargo"), (8, 11, "tug")]


def test_ambiguous_label_column_requires_override(tmp_path):
    write_recording(tmp_path, "a.wav", 12)
    write_raven_table(tmp_path, "Avg Power Density (dB FS/Hz)", "-70.1")
    with pytest.raises(UatrError, match="cannot determine the column for label"):
        load_clip_table(tmp_path)

    write_raven_table(tmp_path, "Kind\tObserver", "tug\tAB")
    with pytest.raises(UatrError, match="candidates are Kind, Observer"):
        load_clip_table(tmp_path)
    assert load_intervals(tmp_path, columns=["label=kind"]) == [(0, 3, "tug")]
    assert "not used: Observer" in load_messages(tmp_path, columns=["label=kind"])[0]
