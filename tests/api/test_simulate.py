import pytest

import uatr_keras


def test_simulate_preserves_hidden_files_in_output_directory(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / ".git/HEAD").write_text("ref: refs/heads/main")
    uatr_keras.simulate(tmp_path, hours=1, sample_rate=1000)
    assert (tmp_path / ".git/HEAD").read_text() == "ref: refs/heads/main"
    assert sorted(path.name for path in tmp_path.iterdir()) == [".git", "ais.csv", "audio"]
    assert len(list(tmp_path.glob("audio/*.flac"))) == 6


def test_simulate_rejects_directory_with_visible_files(tmp_path):
    (tmp_path / "ais.csv").write_text("the user's log")
    with pytest.raises(uatr_keras.UatrError, match="is not an empty directory"):
        uatr_keras.simulate(tmp_path, hours=1, sample_rate=1000)
    assert (tmp_path / "ais.csv").read_text() == "the user's log"
