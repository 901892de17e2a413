"""Parsing of non-negative numbers and times with either decimal separator."""

import math
import re
from collections.abc import Iterable

from uatr_keras.errors import UatrError

# One separator before exactly three digits is either a thousands or a decimal separator.
_AMBIGUOUS_PATTERN = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_THOUSANDS_PATTERN = re.compile(
    r"[1-9]\d{0,2}([.,'\u2019 \xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?"
)
_LAST_SEPARATOR_PATTERN = re.compile(r"([.,])[^.,]*$")
_TIME_DESCRIPTION = "a time in seconds, h:mm:ss or m:ss.0"
_SEXAGESIMAL_BASE = 60


class NumberParser:
    """Parser for the numbers of one table, such as `12.5`, `12,5`, `1,200.5` and `0:00:12.5`.

    Args:
        cells: All numeric cells of the table. The unambiguous ones determine whether the separator
            in `1,200` or `1.200` is a decimal separator.
        separator: Field separator of the table. In a comma-separated table, a point is the decimal
            separator unless `cells` contradict that.
        expected_format: Description of a valid cell, for error messages.
    """

    def __init__(
        self, cells: Iterable[str], separator: str = "\t", expected_format: str = _TIME_DESCRIPTION
    ) -> None:
        self._expected_format = expected_format
        self._is_decimal_by_separator = _infer_decimal_separators(cells, separator)

    def __call__(self, cell: str, source_location: str) -> float:
        """Parse one cell.

        Args:
            cell: A number, or a time as h:mm:ss or m:ss.0.
            source_location: File and row of `cell`, for error messages.

        Returns:
            The value, in seconds if `cell` is a time.

        Raises:
            UatrError: If `cell` is ambiguous, negative, not finite or not a number.
        """
        text = _strip_thousands_separator(cell)
        if ambiguous_match := _AMBIGUOUS_PATTERN.fullmatch(cell):
            is_decimal = self._is_decimal_by_separator.get(ambiguous_match[1])
            if is_decimal is None:
                raise UatrError(
                    f"{source_location}: {cell!r} could be {text} or {cell.replace(',', '.')}0. "
                    "Replace the ambiguous cell with one of these two values."
                )
            if is_decimal:
                text = cell
        try:
            components = [float(field) for field in text.replace(",", ".").split(":")]
        except ValueError:
            components = []
        # Without a fraction, 1:30 could be hours and minutes or minutes and seconds.
        has_fraction = "." in text or "," in text
        valid_lengths = (1, 2, 3) if has_fraction else (1, 3)
        is_in_range = all(0 <= component < math.inf for component in components)
        if len(components) not in valid_lengths or not is_in_range:
            raise UatrError(f"{source_location}: {cell!r} is not {self._expected_format}.")
        return sum(
            component * _SEXAGESIMAL_BASE**power
            for power, component in enumerate(reversed(components))
        )


def _infer_decimal_separators(cells: Iterable[str], field_separator: str) -> dict[str, bool]:
    """Map "." and "," to whether each is decimal. Omit one that `cells` leave undetermined."""
    unambiguous_cells = [
        _strip_thousands_separator(cell) for cell in cells if not _AMBIGUOUS_PATTERN.fullmatch(cell)
    ]
    matches = map(_LAST_SEPARATOR_PATTERN.search, unambiguous_cells)
    decimal_separators = {match[1] for match in matches if match}
    if len(decimal_separators) == 1:
        return {separator: separator in decimal_separators for separator in ".,"}
    has_integers = any(cell.isdecimal() and int(cell) for cell in unambiguous_cells)
    if decimal_separators or field_separator == "," or not has_integers:
        return {".": True}
    return {}


def _strip_thousands_separator(cell: str) -> str:
    """Return `cell` without separators between groups of three digits."""
    match = _THOUSANDS_PATTERN.fullmatch(cell)
    return cell.replace(match[1], "") if match else cell
