import pytest

from uatr_keras.artifacts.run_directory import Run
from uatr_keras.errors import UatrError


def write_finished_run(run):
    """Create the files that mark `run` as finished, and a checkpoint."""
    for filename in ("run.json", "metrics.json", "checkpoint.npz"):
        (run.folder / filename).touch()


def test_hold_lock_deletes_checkpoint_when_run_finishes(tmp_path):
    run = Run(tmp_path)
    with run.hold_lock():
        write_finished_run(run)
    assert {path.name for path in tmp_path.iterdir()} == {"run.json", "metrics.json"}


def test_hold_lock_preserves_files_of_previously_finished_run(tmp_path):
    run = Run(tmp_path)
    write_finished_run(run)
    with pytest.raises(UatrError, match="never overwritten"), run.hold_lock():
        run.require_unused()
    assert run.checkpoint_path.exists()


def test_hold_lock_refuses_to_truncate_user_file(tmp_path):
    (tmp_path / ".lock").write_text("user data")
    with pytest.raises(UatrError, match=r"\.lock already exists"), Run(tmp_path).hold_lock():
        pass
    assert (tmp_path / ".lock").read_text() == "user data"
