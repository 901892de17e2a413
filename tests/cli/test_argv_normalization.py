import pytest

from uatr_keras.cli.argv_normalization import normalize_arguments
from uatr_keras.cli.commands import COMMANDS


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("predict M a.wav --report r.html b.wav", "M a.wav b.wav --report r.html"),
        ("predict M --report a.wav b.wav", "M a.wav b.wav --report"),
        (
            "predict --no-unknown M a --out=x b --hop-s 1 c",
            "M a b c --no-unknown --out=x --hop-s 1",
        ),
        ("predict M a --report=r.html b", "M a b --report=r.html"),
        ("predict --custom-layers m --custom-layers=n M a", "M a --custom-layers m n"),
        ("evaluate --data a b m.keras --snr 1", "m.keras --data a b --snr 1"),
        ("compare --vary a=1 --snr 0 -5 --vary=b=2", "--vary a=1 b=2 --snr 0 -5"),
        ("train --balance --epochs 1 --no-balance --epochs 2", "--no-balance --epochs 2"),
    ],
)
def test_argv_normalization_moves_positionals_first_and_merges_flags(command_line, expected):
    command_name, *arguments = command_line.split()
    assert normalize_arguments(COMMANDS[command_name], arguments) == expected.split()
