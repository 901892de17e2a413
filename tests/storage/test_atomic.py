import pytest

from uatr_keras.errors import UatrError
from uatr_keras.storage.atomic import remove_temporary_files, write_atomically


@pytest.mark.parametrize("create_method", ["mkdir", "touch"])
@pytest.mark.parametrize("entry_names", [[], [".git"], ["notes.txt"]])
def test_write_atomically_never_replaces_existing_directory(tmp_path, create_method, entry_names):
    (directory := tmp_path / "output").mkdir()
    for name in entry_names:
        (directory / name).touch()
    with pytest.raises(UatrError, match="existing directory"), write_atomically(directory) as path:
        getattr(path, create_method)()
    assert list(tmp_path.iterdir()) == [directory]
    assert [path.name for path in directory.iterdir()] == entry_names


def test_write_atomically_replaces_directory_on_request(tmp_path):
    (directory := tmp_path / "output").mkdir()
    (directory / "old").touch()
    with write_atomically(directory, replace_directory=True) as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "new").touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["output", "new"]


def test_remove_temporary_files_preserves_user_directories(tmp_path):
    (user_directory := tmp_path / ".backup.2024.tmp").mkdir()
    interrupted_write = write_atomically(tmp_path / "output")
    interrupted_write.__enter__().touch()
    remove_temporary_files(tmp_path)
    assert list(tmp_path.iterdir()) == [user_directory]


def test_write_atomically_preserves_directory_if_block_writes_nothing(tmp_path):
    (directory := tmp_path / "output").mkdir()
    (directory / "old").touch()
    with pytest.raises(FileNotFoundError), write_atomically(directory, replace_directory=True):
        pass
    assert [path.name for path in tmp_path.rglob("*")] == ["output", "old"]
