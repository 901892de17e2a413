import msgspec
import numpy as np

from uatr_keras.storage.result_store import ResultStore


class ExampleHeader(msgspec.Struct):
    audio_path: str = msgspec.field(name="path")


def test_entry_round_trips_arrays_and_non_utf8_file_name(tmp_path):
    store = ResultStore(tmp_path / "store")
    expected_header = ExampleHeader(audio_path="caf\udce9.wav")
    store.write_entry("key", {"values": np.arange(3)}, expected_header)
    with store.open_entry("key") as entry:
        assert entry.read_header(ExampleHeader) == expected_header
        assert {name: array.tolist() for name, array in entry.items()} == {"values": [0, 1, 2]}
        assert entry.get("missing") is None


def test_store_lists_written_keys_until_removed(tmp_path):
    store = ResultStore(tmp_path / "store")
    assert store.list_keys() == []
    for key in ("b", "a"):
        store.write_entry(key, {"values": np.zeros(1)})
    assert store.list_keys() == ["a", "b"]
    store.remove_entry("a")
    assert "a" not in store
    assert "b" in store
