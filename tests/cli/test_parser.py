import sys
from pathlib import Path

import pytest

from uatr_keras.cli.parser import parse_command
from uatr_keras.errors import UatrError


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("train", {}),
        ("train --batch-size 16 --no-balance", {"batch_size": 16, "balance": False}),
        ("train --preset=paper --num_heads 64", {"preset": "paper", "num_heads": 64}),
        ("train --group-by -part(.)", {"group_by": "-part(.)"}),
        ("train --data evaluate", {"data": (Path("evaluate").resolve(),)}),
        ("compare --vary a=1 --snr 0 -5 --vary=b=2", {"vary": ("a=1", "b=2"), "snr": (0, -5)}),
        ("predict M a.wav --report", {"report": ()}),
        (
            "survey --out site --position -48.5,-123.2 --sensitivity -176",
            {"out": Path("site"), "position": "-48.5,-123.2", "sensitivity": "-176"},
        ),
    ],
)
def test_parse_command_returns_only_explicit_flags(command_line, expected):
    _, actual = parse_command(command_line.split())
    assert actual == expected


def test_parse_command_accepts_flags_between_positionals():
    command, _ = parse_command(["predict", "--no-unknown", "M", "a", "--hop-s", "1", "b"])
    assert command.model == Path("M")
    assert command.audio == (Path("a"), Path("b"))


def test_help_shows_defaults_of_selected_preset(capsys):
    with pytest.raises(SystemExit):
        parse_command(["train", "--preset", "paper", "--help"])
    assert "192)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command_line", "expected_status"),
    [("", 0), ("--help", 0), ("trian", 2), ("train --epoch 3", 2), ("train --preset slow", 2)],
)
def test_parse_command_exits_with_expected_status_for_help_or_usage_error(
    command_line, expected_status
):
    with pytest.raises(SystemExit) as exit_info:
        parse_command(command_line.split())
    assert exit_info.value.code == expected_status


def test_prepare_command_does_not_override_beam_of_config(tmp_path, monkeypatch):
    config_path = tmp_path / "config.toml"
    config_path.write_text('beam = ["--direct_num_workers=2"]')
    monkeypatch.setitem(sys.modules, "apache_beam", None)
    command, explicit_arguments = parse_command(["prepare", "--config", str(config_path)])
    with pytest.raises(UatrError, match="--beam"):
        command.execute(explicit_arguments)
