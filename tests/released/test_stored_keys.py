"""The stored keys equal the keys of release 0.2.0, independently of Python field names."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

from tests.released.make import write_fixtures

# File names and dictionary keys that are hashes of paths or of audio.
HASH_PATTERN = re.compile(r"[0-9a-f]{8,}")


def collect_json_keys(value, prefix=""):
    """Return the path of every key in a JSON value, including JSON nested in strings."""
    if isinstance(value, str) and value.startswith('{"'):
        value = json.loads(value)
    if isinstance(value, list):
        return {key for item in value for key in collect_json_keys(item, prefix)}
    if not isinstance(value, dict):
        return set()
    paths = {f"{prefix}/{HASH_PATTERN.sub('#', key)}": item for key, item in value.items()}
    return set(paths).union(*(collect_json_keys(item, path) for path, item in paths.items()))


def collect_file_keys(path):
    """Return the keys, array names or column names of one stored file."""
    if path.suffix == ".json":
        return collect_json_keys(json.loads(path.read_text()))
    if path.suffix == ".jsonl":
        return collect_json_keys([json.loads(line) for line in path.read_text().splitlines()])
    if path.suffix == ".csv":
        return set(path.read_text().splitlines()[0].split(","))
    if path.suffix == ".keras":
        with zipfile.ZipFile(path) as archive:
            return collect_json_keys(json.loads(archive.read("config.json"))["config"]["record"])
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            headers = [
                arrays[name].item() if arrays[name].ndim == 0 else arrays[name].tobytes()
                for name in {"plain", "header"} & set(arrays.files)
            ]
            return set(arrays.files) | collect_json_keys([json.loads(text) for text in headers])
    return set()


def collect_keys_by_file(root):
    keys_by_file = {}
    for path in filter(Path.is_file, root.rglob("*")):
        name = HASH_PATTERN.sub("#", path.relative_to(root).as_posix())
        keys_by_file.setdefault(name, set()).update(collect_file_keys(path))
    del keys_by_file["probabilities.json"]
    return keys_by_file


@pytest.mark.slow
def test_stored_keys_match_released_keys(tmp_path):
    write_fixtures(tmp_path)
    assert collect_keys_by_file(tmp_path) == collect_keys_by_file(Path(__file__).with_name("0.2.0"))
