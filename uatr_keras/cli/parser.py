"""Parsing a command line with tyro, with one subcommand per class in `COMMANDS`."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Annotated, Any, Union

import tyro

from uatr_keras.cli.argv_normalization import is_flag, normalize_arguments, parse_flag_name
from uatr_keras.cli.commands import COMMANDS
from uatr_keras.cli.commands.base import Command
from uatr_keras.settings.presets import PRESETS


def parse_command(arguments: Sequence[str]) -> tuple[Command, dict[str, Any]]:
    """Parse `arguments`, a command line without the program name.

    Returns:
        The command, and the values of the flags that appear in `arguments`, by name. Defaults are
        omitted from the latter, so that they do not override `--config` or a stored run or survey.

    Raises:
        SystemExit: tyro printed help or a usage error.
        UatrError: A setting is invalid.
    """
    command_name, *command_arguments = arguments or ["--help"]
    defaults = {}
    if command_class := COMMANDS.get(command_name):
        command_arguments = normalize_arguments(command_class, command_arguments)
        defaults[command_name] = _build_preset_defaults(command_class, command_arguments)
    subcommands = tuple(
        Annotated[
            subcommand_class,
            tyro.conf.subcommand(name, default=defaults.get(name, tyro.MISSING_NONPROP)),
        ]
        for name, subcommand_class in COMMANDS.items()
    )
    command_union: Any = Union[subcommands]  # noqa: UP007
    command = tyro.cli(
        command_union,
        args=[command_name, *command_arguments],
        prog="uatr",
        description="Classify vessels from hydrophone audio.",
        config=(tyro.conf.OmitArgPrefixes,),
    )
    # tyro does not report which flags were specified.
    flag_names = {parse_flag_name(argument) for argument in command_arguments if is_flag(argument)}
    values = _flatten_fields(command)
    return command, {name: value for name, value in values.items() if name in flag_names}


def _build_preset_defaults(command_class: Any, arguments: Sequence[str]) -> Any:
    """Return `command_class` with the settings of the preset that normalized `arguments` selects.

    `--help` shows these defaults, and flags are validated against them. A command without
    `--preset` gives `tyro.MISSING_NONPROP`, which selects the defaults of its fields.
    """
    if not hasattr(command_class, "preset"):
        return tyro.MISSING_NONPROP
    match = re.search(r"--preset[= ](\S+)", " ".join(arguments))
    # An unknown preset is left for tyro to report.
    preset_name = match[1] if match and match[1] in PRESETS else command_class.preset
    groups_by_type = {type(group): group for group in vars(PRESETS[preset_name]).values()}
    return command_class(
        **{
            field.name: groups_by_type[field.type]
            for field in dataclasses.fields(command_class)
            if field.type in groups_by_type
        }
    )


def _flatten_fields(command: Command) -> dict[str, Any]:
    """Return the fields of `command` and of its nested settings dataclasses, by name."""
    values: dict[str, Any] = {}
    for name, value in vars(command).items():
        values |= vars(value) if dataclasses.is_dataclass(value) else {name: value}
    return values
