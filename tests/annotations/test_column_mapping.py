import pytest

from tests.datasets.helpers import load_clip_table
from tests.datasets.sources.helpers import load_manifest
from tests.support import write_recording
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import format_diagnostics

TIME_CELLS_BY_HEADINGS = {
    "onset_s,offset_s": "1,2.5",
    "start_sec,end_sec": "1,2.5",
    "begin_s,stop_s": "1,2.5",
    "start_s,duration_s": "1,1.5",
    "Start (ms),End (ms)": '"1,000","2,500.0"',
    "begin,stop": "00:01.0,00:02.5",
    "start,end": '"1,000","2,5"',
}
APLOSE_TABLE = (
    "dataset,filename,start_time,end_time,start_frequency,end_frequency,annotation,annotator,"
    "start_datetime\n" + "sea,c,1,2.5,0,900,Tug,{},2020-01-01T00:00:01\n" * 2
)
CROWSETTA_TABLE = (
    "label,onset_s,offset_s,notated_path,annot_path,sequence,annotation\nTug,1,2.5,Tug/c.wav,x,0,0"
)
ORCASOUND_TABLE = (
    "dataset\twav_filename\tstart_time_s\tduration_s\tdate\tlabel\nsea\tc.wav\t1\t1.5\t2019\tTug"
)


@pytest.mark.parametrize(
    "contents",
    [
        *(
            f"path,label,{headings}\nTug/c.wav,Tug,{cells}"
            for headings, cells in TIME_CELLS_BY_HEADINGS.items()
        ),
        APLOSE_TABLE,
        CROWSETTA_TABLE,
        ORCASOUND_TABLE,
    ],
)
def test_time_heading_aliases_parse_to_identical_interval(tmp_path, contents):
    clips = load_manifest(tmp_path, contents).clips
    actual = [(clip.path, clip.label, clip.start_s, clip.end_s) for clip in clips]
    assert actual == [("Tug/c.wav", "Tug", 1, 2.5)]


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        ("name,kind\na,b\n", "candidates are name, kind"),
        ("path,label,t_from,t_to\nTug/c.wav,Tug,1,2\n", "start_s. The candidates are t_from"),
        ("path,label,start,offset_s\nTug/c.wav,Tug,1,2\n", "end_s. The candidates are offset_s"),
        ("path,label,fold\nTug/c.wav,Tug,1\n", "split. The candidates are fold"),
        ("path,label,use\nTug/c.wav,Tug,test\nCargo/b.wav,Cargo,train", "candidates are use"),
    ],
)
def test_unmapped_role_error_lists_candidate_columns(tmp_path, contents, expected_message):
    with pytest.raises(UatrError, match=expected_message):
        load_manifest(tmp_path, contents)


def test_column_mapping_applies_overrides_and_reports_unused_columns(tmp_path):
    write_recording(tmp_path, "a.wav")
    (tmp_path / "manifest.csv").write_text("clip,kind,t_from,t_to,fold,who\na.wav,tug,1,2,3,me")
    overrides = ["path=clip", "label=kind", "start_s=t_from", "end_s=t_to", "split=none"]
    clip_table = load_clip_table(tmp_path, columns=overrides)
    assert [(clip.label, clip.start_s, clip.end_s) for clip in clip_table.clips] == [("tug", 1, 2)]
    assert "not used: fold, who" in format_diagnostics(clip_table.diagnostics)[0]
