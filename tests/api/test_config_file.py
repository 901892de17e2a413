import json
import os

import numpy as np
import pytest

import uatr_keras
from tests.support import TINY_SETTINGS
from uatr_keras import UatrError
from uatr_keras.api.config_file import read_config
from uatr_keras.artifacts.run_directory import Run
from uatr_keras.cli import main


def test_flags_override_toml_config_with_relative_paths(dataset_directory, tmp_path, capsys):
    config = {
        "data": os.path.relpath(dataset_directory, tmp_path),
        "out": "run",
        "model": "linear",
        "repeats": 2,
        **TINY_SETTINGS,
    }
    lines = [f"{name.replace('_', '-')} = {json.dumps(value)}" for name, value in config.items()]
    config_path = tmp_path / "config.toml"
    config_path.write_text("\r\n".join([*lines, "[splitting]", "seed = 4"]), "utf-8-sig")
    assert main(["train", "--config", str(config_path), "--epochs", "2", "--calibrate"]) == 0
    actual = Run(tmp_path / "run").settings.to_flat_dict()
    expected = {
        **TINY_SETTINGS,
        "data": str(dataset_directory),
        "model": "linear",
        "seed": 4,
        "epochs": 2,
        "calibrate": True,
    }
    assert expected.items() <= actual.items()
    assert "train does not use these settings" in capsys.readouterr().out


def test_run_json_as_config_reproduces_run(run, tmp_path):
    repeated_run = uatr_keras.train(config=run.folder / "run.json", out=tmp_path)
    assert repeated_run.settings == run.settings
    np.testing.assert_equal(
        uatr_keras.load_model(repeated_run.folder).get_weights(),
        uatr_keras.load_model(run.folder).get_weights(),
    )
    assert read_config(run.folder).keys() == {"preset", "data", *TINY_SETTINGS}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch = 3", r"Unknown setting epoch \(in .*config.toml\). Did you mean epochs"),
        ("epochs: 3", "not valid TOML.*line 1"),
        ("epochs = 3\n[recipe]\nepochs = 4", "sets epochs twice"),
        ('balance = "off"', "config.toml: balance must be true or false"),
    ],
)
def test_invalid_config_file_raises_uatr_error(tmp_path, text, message):
    config_path = tmp_path / "config.toml"
    config_path.write_text(text)
    with pytest.raises(UatrError, match=message):
        uatr_keras.train(config=config_path, out=tmp_path / "run")
