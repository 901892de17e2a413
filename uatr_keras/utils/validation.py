"""Type and range validation of settings, with error messages that name the flag and the value."""

import contextlib
import dataclasses
import difflib
import math
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import msgspec

from uatr_keras.errors import UatrError
from uatr_keras.utils.formatting import format_flag, replace_surrogates

_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "a string",
    Path: "a path",
}
_VALUE_BY_KEYWORD = {
    **dict.fromkeys(("true", "on", "yes"), True),
    **dict.fromkeys(("false", "off", "no"), False),
    **dict.fromkeys(("none", "null"), None),
}


def require(condition: bool, message: str) -> None:
    """Raise `UatrError(message)` if `condition` is false."""
    if not condition:
        raise UatrError(message)


def require_known_setting(name: str, valid_names: Collection[str], context: str = "") -> None:
    """Check that the setting `name` is in `valid_names`.

    Args:
        name: The setting name that the user specified.
        valid_names: All accepted names.
        context: Text that follows the name in the message, such as " for train".

    Raises:
        UatrError: `name` is unknown. The message suggests the closest valid name.
    """
    if name in valid_names:
        return
    close_matches = difflib.get_close_matches(name, valid_names, n=1)
    suggestion = f" Did you mean {close_matches[0]}?" if close_matches else ""
    raise UatrError(f"Unknown setting {name}{context}.{suggestion}")


def require_supported_version(version: int, max_version: int, subject: object) -> None:
    """Check that this release can read a stored format.

    Args:
        version: The stored `format_version`.
        max_version: The highest version that this release reads.
        subject: The path or description with which the message begins.

    Raises:
        UatrError: `version` is greater than `max_version`.
    """
    require(
        version <= max_version,
        f"{subject} was saved by a newer uatr-keras: its format_version is {version}, and this "
        f"release reads up to {max_version}. Upgrade uatr-keras to open it.",
    )


def require_in_range(value: float, name: str, low: float, high: float = math.inf) -> None:
    """Check that `value` of the setting `name` is finite and `low <= value <= high`.

    Args:
        value: The value to check.
        name: The name of the setting. The error message shows it as a flag.
        low: Inclusive lower bound.
        high: Inclusive upper bound.

    Raises:
        UatrError: `value` is out of range, infinite or NaN.
    """
    if math.isfinite(value) and low <= value <= high:
        return
    bounds = f"at least {low:.10g}" if high == math.inf else f"between {low:.10g} and {high:.10g}"
    raise UatrError(f"{format_flag(name)} must be {bounds}, got {value:.10g}.")


def convert_value(value: Any, annotation: Any, name: str) -> Any:
    """Convert `value` to the type `annotation`.

    NumPy scalars become Python scalars, and numbers convert where that is lossless (5 and 5.0).
    Strings and paths convert to each other, but a string is never parsed as a number or a boolean.
    A single value is accepted for a sequence.

    Args:
        value: The value that the user specified.
        annotation: The type annotation of the setting.
        name: The name of the setting, for the error message.

    Returns:
        The converted value. Sequences are returned as tuples.

    Raises:
        UatrError: `value` does not convert to `annotation`.
    """
    try:
        return _convert_to_type(value, annotation)
    except msgspec.ValidationError:
        raise UatrError(
            f"{format_flag(name)} must be {_describe_type(annotation)}, got {value!r}."
        ) from None


def parse_value(text: str, annotation: Any, name: str) -> Any:
    """Parse `text` as a keyword (such as "off" or "none"), a number or a string, in that order.

    Args:
        text: A value from the command line.
        annotation: The type annotation of the setting.
        name: The name of the setting, for the error message.

    Returns:
        The first interpretation that converts to `annotation`.

    Raises:
        UatrError: No interpretation converts to `annotation`.
    """
    with contextlib.suppress(KeyError, msgspec.ValidationError):
        return _convert_to_type(_VALUE_BY_KEYWORD[text.lower()], annotation)
    with contextlib.suppress(ValueError, msgspec.ValidationError):
        return _convert_to_type(float(text), annotation)
    return convert_value(text, annotation, name)


def validate_fields(settings: Any, **ranges: tuple[float, float]) -> None:
    """Convert each field of `settings` to its annotated type, in place, and check its range.

    Paths become absolute, and a tuple of paths is deduplicated.

    Args:
        settings: A frozen dataclass instance, from its `__post_init__`.
        **ranges: Inclusive `(low, high)` bounds by field name. None values are not checked.

    Raises:
        UatrError: A field has the wrong type or is out of range.
    """
    for field in dataclasses.fields(settings):
        value = convert_value(getattr(settings, field.name), field.type, field.name)
        if field.name in ranges and value is not None:
            require_in_range(value, field.name, *ranges[field.name])
        if isinstance(value, Path):
            value = value.expanduser().resolve()
        elif field.type == tuple[Path, ...]:
            value = tuple(dict.fromkeys(path.expanduser().resolve() for path in value))
        object.__setattr__(settings, field.name, value)


def _convert_to_type(value: Any, annotation: Any) -> Any:
    """Convert `value` to `annotation`, or raise `msgspec.ValidationError`.

    Unions and sequences are unpacked here, because msgspec supports neither a union that contains
    `Path` nor a single value in place of a sequence.
    """
    if getattr(value, "ndim", None) == 0:  # A NumPy scalar.
        value = value.item()
    if annotation is Any or type(value) is annotation:
        return value
    origin = get_origin(annotation)
    if origin in (Union, UnionType):
        return _convert_to_union(value, get_args(annotation))
    if origin in (Sequence, tuple):
        is_sequence = isinstance(value, Iterable) and not isinstance(value, str)
        items = value if is_sequence else [value]
        return tuple(_convert_to_type(item, get_args(annotation)[0]) for item in items)
    if annotation in (str, Path):
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        return annotation(msgspec.convert(text, str))
    if isinstance(value, str):
        value = replace_surrogates(value)  # msgspec raises UnicodeEncodeError on surrogates.
    elif isinstance(value, float):
        # msgspec rejects float subclasses, and matches no `bool` or integer `Literal` to a float.
        value = int(value) if value.is_integer() else float(value)
    # Lax mode accepts 0 and 1 as booleans. It would also parse strings, so those stay strict.
    return msgspec.convert(value, annotation, strict=not isinstance(value, int))


def _convert_to_union(value: Any, member_types: tuple[Any, ...]) -> Any:
    """Convert `value` to the first of `member_types` that accepts it, preferring its exact type."""
    if type(value) in member_types:
        return value
    for member_type in member_types:
        with contextlib.suppress(msgspec.ValidationError):
            return _convert_to_type(value, member_type)
    raise msgspec.ValidationError(f"Expected one of {member_types}, got {type(value)}.")


def _describe_type(annotation: Any) -> str:
    """Describe `annotation` in English, for an error message."""
    origin = get_origin(annotation)
    type_arguments = get_args(annotation)
    if origin in (Union, UnionType):
        member_types = (member for member in type_arguments if member is not NoneType)
        return " or ".join(map(_describe_type, member_types))
    if origin is Literal:
        return f"one of {', '.join(map(str, type_arguments))}"
    if origin in (Sequence, tuple):
        return f"a list, each item {_describe_type(type_arguments[0])}"
    return _TYPE_DESCRIPTIONS.get(annotation) or f"a {annotation.__name__}"
