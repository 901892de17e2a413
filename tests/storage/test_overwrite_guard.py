import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import uatr_keras
from tests.support import run_python, write_recording
from uatr_keras import UatrError
from uatr_keras.storage.overwrite_guard import back_up_if_modified


def write_output(run, audio_path, output_path, **options):
    """Write `output_path` with the public function that produces files with its suffix."""
    match output_path.suffix:
        case ".csv":
            uatr_keras.predict(run.folder, audio_path, out=output_path, **options)
        case ".txt":
            uatr_keras.predict(run.folder, audio_path, out=output_path, format="raven", **options)
        case ".html":
            uatr_keras.predict(run.folder, audio_path, report=output_path, **options)
        case ".npz":
            uatr_keras.embed(run.folder, audio_path, out=output_path, **options)
        case ".png":
            uatr_keras.explain(run.folder, audio_path, out=output_path, **options)
        case ".json":
            model_path = output_path.with_suffix("")
            uatr_keras.export(run.folder, format="keras", out=model_path, **options)


@pytest.mark.parametrize(
    "filename",
    [
        "a.csv",
        *(
            pytest.param(filename, marks=pytest.mark.slow)
            for filename in ("a.txt", "a.html", "a.npz", "a.png", "a.keras.json")
        ),
    ],
)
def test_modified_output_is_replaced_only_with_overwrite(
    run, dataset_directory, tmp_path, filename
):
    audio_path = dataset_directory / "tug/0.wav"
    output_path = tmp_path / filename
    for _ in range(2):
        write_output(run, audio_path, output_path)
    edited_contents = output_path.read_bytes() + b"edited"
    output_path.write_bytes(edited_contents)
    with pytest.raises(UatrError, match="--overwrite"):
        write_output(run, audio_path, output_path)
    assert output_path.read_bytes() == edited_contents
    write_output(run, audio_path, output_path, overwrite=True)
    assert not output_path.read_bytes().endswith(b"edited")


def test_predict_refuses_to_replace_manifest_or_run_file(run, dataset_directory):
    for output_path in (dataset_directory / "manifest.csv", run.folder / "predictions.csv"):
        with pytest.raises(UatrError, match="--overwrite"):
            uatr_keras.predict(run.folder, dataset_directory, out=output_path)


def test_predict_into_directory_updates_labels_and_preserves_edited_files(model, tmp_path, caplog):
    for relative_path in ("day1/a.wav", "day1/b.wav"):
        write_recording(tmp_path, relative_path, 3, "tug")
    options = {"out": tmp_path, "format": "audacity", "unknown": False}
    uatr_keras.predict(model, tmp_path, **options)
    (tmp_path / "day1/a.txt").write_text("edited")
    write_recording(tmp_path, "day1/b.wav", 3, "ferry")
    write_recording(tmp_path, "day2/c.wav", 3, "cargo")
    uatr_keras.predict(model, tmp_path, **options)
    label_tracks = [path.read_text() for path in sorted(tmp_path.rglob("*.txt"))]
    labels = [label_track.split("\t")[-1].split()[0] for label_track in label_tracks]
    assert labels == ["edited", "ferry", "cargo"]
    assert "a.txt" in caplog.text


def test_predict_writes_through_pipe_and_symlink(run, dataset_directory, tmp_path):
    audio_path = dataset_directory / "tug/0.wav"
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)
    with ThreadPoolExecutor() as pool:
        pipe_contents = pool.submit(pipe_path.read_text)
        uatr_keras.predict(run.folder, audio_path, out=pipe_path)
    assert pipe_path.is_fifo()
    link_path = tmp_path / "link.csv"
    link_path.symlink_to(tmp_path / "target.csv")
    uatr_keras.predict(run.folder, audio_path, out=link_path)
    assert link_path.is_symlink()
    assert pipe_contents.result() == (tmp_path / "target.csv").read_text()


@pytest.mark.slow
def test_predict_writes_to_standard_output(run, dataset_directory):
    arguments = ["predict", run.folder, dataset_directory / "tug/0.wav", "--out", "/dev/stdout"]
    assert "\npath,start_s," in run_python("-m", "uatr_keras", *arguments)


def test_back_up_if_modified_renames_only_edited_file(tmp_path):
    path = tmp_path / "results.md"
    for text in ("first", "second"):
        with back_up_if_modified(path):
            path.write_text(text)
    path.write_text("edited")
    with back_up_if_modified(path):
        path.write_text("third")
    assert {entry.name for entry in tmp_path.glob("*.md")} == {"results-earlier-1.md", "results.md"}


def test_backup_does_not_replace_dangling_symlink(tmp_path):
    link_path = tmp_path / "results-earlier-1.md"
    link_path.symlink_to(tmp_path / "missing")
    (tmp_path / "results.md").write_text("edited")
    with back_up_if_modified(tmp_path / "results.md") as path:
        path.write_text("generated")
    assert link_path.is_symlink()
    assert (tmp_path / "results-earlier-2.md").read_text() == "edited"


def test_checksums_remain_valid_in_copied_directory(tmp_path, monkeypatch):
    original_directory = tmp_path / "original"
    original_directory.mkdir()
    with back_up_if_modified(original_directory / "results.md") as path:
        path.write_text("first")
    monkeypatch.setenv("UATR_CACHE", str(tmp_path / "empty_cache"))
    copied_directory = shutil.copytree(original_directory, tmp_path / "copy")
    with back_up_if_modified(copied_directory / "results.md") as path:
        path.write_text("second")
    assert list(copied_directory.glob("*.md")) == [path]
