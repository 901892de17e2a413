"""Reordering of a command line, for the cases that tyro would reject or silently misparse.

- Positional arguments may be separated by flags: `predict MODEL a.wav --out x.csv b.wav`.
- A repeated list flag accumulates its values. tyro keeps only the last occurrence, and its
  `UseAppendAction` allows only one value per occurrence.
- `--report`, `--data` and `--custom-layers` do not consume the positional arguments after them.
- The value of a flag may start with a dash: `--group-by -part`.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_origin, get_type_hints


def is_flag(argument: str) -> bool:
    """Return whether `argument` is a flag. Negative numbers and "-" are not."""
    return argument.startswith("--") or argument == "-h"


def parse_flag_name(argument: str) -> str:
    """Return the field that `argument` sets: "--hop-s=1" gives "hop_s", "--no-x" gives "x"."""
    return argument.partition("=")[0].lstrip("-").replace("-", "_").removeprefix("no_")


def normalize_arguments(command_class: type, arguments: Sequence[str]) -> list[str]:
    """Move the positional arguments to the front, and merge repeated flags.

    Args:
        command_class: The dataclass that declares the flags.
        arguments: The command line after the name of the command.

    Returns:
        The positional arguments, then each flag once with its values. A list flag has the values
        of all its occurrences, and any other flag has the values of its last occurrence.
    """
    annotations = dict(_iter_field_annotations(command_class))
    positionals: list[str] = []
    tokens_by_name: dict[str, list[str]] = {}
    flag_tokens: list[str] = []  # The current flag, followed by its values.
    remaining_value_count: float = 0
    is_list = False
    for argument in arguments:
        if is_flag(argument):
            name = parse_flag_name(argument)
            flag, separator, inline_value = argument.partition("=")
            # An unknown flag keeps all its values, for tyro to report.
            annotation = annotations.get(name, tuple)
            is_list = (get_origin(annotation) or annotation) is tuple
            remaining_value_count = _get_max_value_count(name, annotation, is_list)
            if is_list:
                flag_tokens = tokens_by_name.setdefault(name, [flag])
            else:
                flag_tokens = tokens_by_name[name] = [argument]
            if separator:
                remaining_value_count -= 1
                if is_list:
                    flag_tokens.append(inline_value)
        elif remaining_value_count > 0 and not _is_positional(Path(argument), flag_tokens):
            if argument.startswith("-") and not is_list:
                flag_tokens[0] += f"={argument}"
            else:
                flag_tokens.append(argument)
            remaining_value_count -= 1
        else:
            positionals.append(argument)
            remaining_value_count = 0
    return [*positionals, *(token for tokens in tokens_by_name.values() for token in tokens)]


def _get_max_value_count(name: str, annotation: Any, is_list: bool) -> float:
    """Return the number of values that one occurrence of the flag `name` may consume."""
    if annotation is bool:
        return 0
    # --custom-layers takes one module per occurrence, so that MODEL may follow it.
    return math.inf if is_list and name != "custom_layers" else 1


def _is_positional(path: Path, flag_tokens: Sequence[str]) -> bool:
    """Return whether `path` is a positional argument, although the preceding flag accepts a value.

    `flag_tokens` is that flag with its values so far. The value of `--report` is optional, and the
    values of `--data` may be followed by a run.
    """
    flag, *values = flag_tokens
    if flag == "--data" and values:
        return path.suffix == ".keras" or (path / "run.json").is_file()
    if flag == "--report":
        from uatr_keras.audio.discovery import is_audio_path

        return is_audio_path(path) or path.is_dir() or path.suffix == ".keras"
    return False


def _iter_field_annotations(dataclass_type: Any) -> Iterator[tuple[str, Any]]:
    """Yield the name and type of each field of `dataclass_type`, flattening nested dataclasses."""
    for name, annotation in get_type_hints(dataclass_type).items():
        if dataclasses.is_dataclass(annotation):
            yield from _iter_field_annotations(annotation)
        else:
            yield name, annotation
