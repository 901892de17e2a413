import pytest

from tests.datasets.helpers import load_clip_table
from tests.datasets.sources.helpers import (
    VALID_MANIFEST,
    VALID_MANIFEST_CLIPS,
    load_manifest,
    write_raven_table,
)
from tests.support import write_recording
from uatr_keras.errors import UatrError


@pytest.mark.parametrize(
    "contents",
    [VALID_MANIFEST.replace("/", "\\"), VALID_MANIFEST.replace("\nTug/", "\nD:\\survey\\tug\\")],
)
def test_windows_paths_resolve_to_local_files(tmp_path, contents):
    clips = load_manifest(tmp_path, contents).clips
    assert [(clip.path, clip.label, clip.vessel) for clip in clips] == VALID_MANIFEST_CLIPS


@pytest.mark.parametrize(
    ("contents", "expected_message"),
    [
        (VALID_MANIFEST + "Tug/gone.wav,Tug,\n", "row 5: the file Tug/gone.wav"),
        (
            VALID_MANIFEST + "/mnt/gone/north/Tug/c.wav,Tug,\n",
            "row 5: .* cannot be distinguished from",
        ),
        ("path,label\n/mnt/gone/Tug/b.wav,Tug\n", "does not exist"),
    ],
)
def test_path_resolver_rejects_unresolvable_path(tmp_path, contents, expected_message):
    with pytest.raises(UatrError, match=expected_message):
        load_manifest(tmp_path, contents)


def test_wav_path_resolves_to_flac_file(tmp_path):
    write_recording(tmp_path, "x.flac", 4)
    write_raven_table(tmp_path, "Annotation\tBegin File", "tug\tx.wav")
    assert [clip.path for clip in load_clip_table(tmp_path).clips] == ["x.flac"]


def test_begin_path_of_another_site_resolves_only_to_that_site(tmp_path):
    write_recording(tmp_path, "site1/0001.wav", 4)
    row = "tug\tD:\\sea\\site2\\0001.wav"
    write_raven_table(tmp_path, "Annotation\tBegin Path", row, name="site1/all.txt")
    with pytest.raises(UatrError, match=r"site2/0001\.wav does not exist"):
        load_clip_table(tmp_path)

    write_recording(tmp_path, "site2/0001.wav", 5)
    assert [clip.path for clip in load_clip_table(tmp_path).clips] == ["site2/0001.wav"]


def test_manifest_row_of_another_site_is_rejected(tmp_path):
    write_recording(tmp_path, "site1/REC0.wav")
    (tmp_path / "site1/manifest.csv").write_text("path,label\n/mnt/gone/site2/REC0.wav,tug")
    with pytest.raises(UatrError, match="does not exist"):
        load_clip_table(tmp_path / "site1")


def test_repeated_file_name_resolves_only_in_mirrored_directory(tmp_path):
    for site in ("site1", "site2"):
        write_recording(tmp_path, f"{site}/0001.wav", 4)
    headings = "Annotation\tBegin File"
    write_raven_table(tmp_path, headings, "tug\t0001.wav", name="tables/site2/all.txt")
    assert [clip.path for clip in load_clip_table(tmp_path).clips] == ["site2/0001.wav"]

    write_raven_table(tmp_path, headings, "tug\t0001.wav", name="tables/all.txt")
    with pytest.raises(UatrError, match=r"matches several files: site1/0001\.wav, site2/0001\.wav"):
        load_clip_table(tmp_path)


def test_missing_file_does_not_resolve_to_shorter_stem(tmp_path):
    for name in ("site1/x.wav", "site2/x.left.wav", "site3/x.left.wav"):
        write_recording(tmp_path, name, 4)
    write_raven_table(tmp_path, "Annotation\tBegin File", "tug\tx.left.wav", name="site1/all.txt")
    with pytest.raises(UatrError, match=r"x\.left\.wav matches several files"):
        load_clip_table(tmp_path)
