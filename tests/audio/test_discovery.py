import os

import pytest

import uatr_keras
from tests.datasets.helpers import load_clip_table
from tests.support import write_recording
from uatr_keras.audio.discovery import find_audio_files, scan_directory
from uatr_keras.utils.diagnostics import Category, format_diagnostics


def test_scan_directory_visits_mutually_linked_directories_once(tmp_path):
    for name in "abc":
        write_recording(tmp_path, f"{name}/1.wav")
        for target_name in "abc":
            (tmp_path / name / f"to_{target_name}").symlink_to(tmp_path / target_name)
    assert scan_directory(tmp_path).audio_files == [tmp_path / name / "1.wav" for name in "abc"]
    assert len(scan_directory(tmp_path / "a").audio_files) == 3


def test_broken_directory_symlink_is_reported_as_bad_file(tmp_path):
    write_recording(tmp_path, "tug/1.wav")
    (tmp_path / "ferry").symlink_to(tmp_path / "unmounted")
    assert "ferry cannot be listed" in load_clip_table(tmp_path).bad_files[0]


def test_find_audio_files_reports_unsupported_files_but_not_sidecars(tmp_path):
    audio_names = ["a.m4a", "b.OPUS", "c.caf", "d.au", "e.ts"]
    for name in (*audio_names, "f.sud", "notes.txt", "README", "g"):
        (tmp_path / name).touch()
    timestamps, diagnostics = find_audio_files([tmp_path])
    assert [path.name for path in timestamps] == audio_names
    (message,) = format_diagnostics(diagnostics)
    assert message.endswith(f"audio format: {tmp_path}/f.sud, {tmp_path}/g.")
    assert diagnostics[0].category is Category.EXCLUDED_INPUT


@pytest.fixture
def partly_unreadable_directory(tmp_path, monkeypatch):
    """A directory with an unreadable subdirectory. Mocked, because root ignores permissions."""
    for name in ("a/1.wav", "locked/1.wav"):
        write_recording(tmp_path, name)
    original_scandir = os.scandir

    def mock_scandir(path):
        if str(path).endswith("locked"):
            raise PermissionError
        return original_scandir(path)

    monkeypatch.setattr(os, "scandir", mock_scandir)
    return tmp_path


def test_unreadable_directory_is_reported_as_error(model, partly_unreadable_directory):
    assert "locked cannot be listed" in load_clip_table(partly_unreadable_directory).bad_files[0]
    results = uatr_keras.predict(model, partly_unreadable_directory)
    assert [bool(result.error) for result in results] == [False, True]
