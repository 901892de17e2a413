"""AIS ship type codes, and their mapping to class names."""

import re
from collections.abc import Sequence

from uatr_keras.errors import UatrError

# Some logs, such as the Danish Maritime Authority's, name the type in place of its code.
_TYPE_CODES_BY_PREFIX = {
    "fishing": 30,
    "towing": 31,
    "dredg": 33,
    "diving": 34,
    "military": 35,
    "sailing": 36,
    "pleasure": 37,
    "hsc": 40,
    "pilot": 50,
    "sar": 51,
    "tug": 52,
    "port tender": 53,
    "law": 55,
    "passenger": 60,
    "cargo": 70,
    "tanker": 80,
    "other": 90,
}
_ENTRY_PATTERN = re.compile(r"([^=]+)=(\d{1,4}(?:[-,]\d{1,4})*)")


def parse_type_code(cell: str) -> int | None:
    """Return the type code in `cell`, which is a number or a type name, or None if unrecognized."""
    text = cell.strip().lower()
    if match := re.fullmatch(r"(\d+)([.,]0+)?", text):
        return int(match[1])
    for prefix, type_code in _TYPE_CODES_BY_PREFIX.items():
        if text.startswith(prefix):
            return type_code
    return None


def parse_ship_type_classes(entries: Sequence[str]) -> dict[int, str]:
    """Parse the value of `--ship-types`.

    Args:
        entries: Strings such as `Tug=31,32,52` and `Cargo=70-79`.

    Returns:
        The class name of each type code. Code 0, "not available", is never included.

    Raises:
        UatrError: An entry is malformed.
    """
    class_names_by_code: dict[int, str] = {}
    for entry in entries:
        match = _ENTRY_PATTERN.fullmatch(entry.strip())
        if match is None:
            raise UatrError(
                f"--ship-types entries must be CLASS=CODES, as in Cargo=70-79, got {entry!r}."
            )
        class_name = match[1].strip()
        for code_range in match[2].split(","):
            bounds = [int(bound) for bound in code_range.split("-")]
            type_codes = range(max(bounds[0], 1), bounds[-1] + 1)
            class_names_by_code |= dict.fromkeys(type_codes, class_name)
    return class_names_by_code
