import hashlib
import shutil

import pytest

from tests.datasets.helpers import load_clip_table
from tests.support import REAL_DATA_DIRECTORY, read_csv_rows, requires_real_data, write_recording
from uatr_keras.datasets.sources import deepship_public
from uatr_keras.errors import UatrError
from uatr_keras.utils.diagnostics import format_diagnostics


@requires_real_data
def test_public_file_table_matches_reference_metadata():
    rows = read_csv_rows(REAL_DATA_DIRECTORY / "metadata/deepship_public_vessels.csv")
    expected = {row["file"]: (row["vessel"], float(row["duration_s"])) for row in rows}
    actual = {
        f"{label}/{recording_number}.wav": metadata
        for (label, recording_number), metadata in deepship_public.PUBLIC_FILES.items()
    }
    assert actual == expected
    clip_table = load_clip_table(REAL_DATA_DIRECTORY / "deepship_public")
    expected_vessels = [expected[clip.path][0] for clip in clip_table.clips]
    assert [clip.vessel for clip in clip_table.clips] == expected_vessels
    assert format_diagnostics(clip_table.diagnostics) == [
        "Classes missing from this copy of the dataset: Cargo, Tug."
    ]


@requires_real_data
def test_checksums_match_published_files():
    for name, checksum in deepship_public.CHECKSUMS.items():
        contents = (REAL_DATA_DIRECTORY / "deepship_public" / name).read_bytes()
        assert hashlib.sha256(contents).hexdigest().startswith(checksum)


def test_public_files_are_downloaded_once(mock_server_root):
    with pytest.raises(UatrError, match="could not be downloaded"):
        load_clip_table(None, dataset="deepship")
    for (label, recording_number), (_, duration_s) in deepship_public.PUBLIC_FILES.items():
        write_recording(
            mock_server_root, f"{label}/{recording_number}.wav", duration_s, sample_rate=500
        )
    clip_table = load_clip_table(None, dataset="deepship")
    shutil.rmtree(mock_server_root / "Tug")
    assert len(clip_table.clips) == 63
    assert all(clip.vessel for clip in clip_table.clips)
    assert load_clip_table(None, dataset="deepship") == clip_table


def test_download_with_wrong_duration_or_checksum_is_discarded(
    mock_server_root, isolated_cache, monkeypatch
):
    monkeypatch.setattr(deepship_public, "PUBLIC_FILES", {("Tug", 9): ("A", 20)})
    write_recording(mock_server_root, "Tug/9.wav", 10)
    with pytest.raises(UatrError, match="not the published file"):
        deepship_public.download_audio()

    write_recording(mock_server_root, "Tug/9.wav", 20)
    monkeypatch.setattr(deepship_public, "CHECKSUMS", {"Tug/9.wav": "0123abcd"})
    with pytest.raises(UatrError, match="not the published file"):
        deepship_public.download_audio()
    assert not list(isolated_cache.rglob("*.wav"))
