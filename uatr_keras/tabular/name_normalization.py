"""Normalization of class, vessel and file names, so that equivalent spellings compare equal.

Models store hashes of the results of `clean_name`, `normalize_name` and `normalize_identifier`.
Changing a result would invalidate the training data hashes in saved models.
"""

import collections
import re
import unicodedata
from collections.abc import Iterable

from uatr_keras.utils.formatting import replace_surrogates

_MISSING_VALUE_PLACEHOLDERS = {"", "-", "?", "n/a", "#n/a", "na", "nan", "none", "null", "unknown"}
# pandas writes an integer column that has a missing value as floats, such as 316001234.0.
_INTEGRAL_FLOAT_PATTERN = re.compile(r"\d+\.0+")
_MMSI_PATTERN = re.compile(r"'?(\d{1,3})[,.' ]?(\d{3})[,.' ]?(\d{3})(?:[.,]0{1,2})?")
_SCIENTIFIC_NOTATION_PATTERN = re.compile(r"\d[.,](?P<decimals>\d+)e\+?0?(?P<exponent>[5-9])")
_MOTOR_VESSEL_PREFIX_PATTERN = re.compile(r"^m[./]?v\.? ")
# Spreadsheets round to at most five decimals. A longer mantissa has lost only trailing zeros.
_MIN_UNROUNDED_DECIMALS = 6


def clean_name(name: str) -> str:
    """Return `name` in Unicode NFC form, with whitespace collapsed and NUL characters removed."""
    tokens = replace_surrogates(name).replace("\0", "").split()
    return unicodedata.normalize("NFC", " ".join(tokens))


def normalize_name(name: str) -> str:
    """Return a comparison key for `name`.

    The key ignores letter case, extra whitespace, the Unicode form, a final period, and the ".0"
    of an integer.
    """
    key = unicodedata.normalize("NFKC", clean_name(name)).casefold()
    if key.strip("."):
        key = key.removesuffix(".")
    return key.partition(".")[0] if _INTEGRAL_FLOAT_PATTERN.fullmatch(key) else key


def normalize_identifier(name: str) -> str:
    """Return a comparison key for the vessel or recording identifier `name`.

    The key ignores what `normalize_name` ignores, an "MV" prefix, and the number format of an MMSI.
    """
    key = _MOTOR_VESSEL_PREFIX_PATTERN.sub("", normalize_name(name))
    if _SCIENTIFIC_NOTATION_PATTERN.fullmatch(key):
        return f"{float(key.replace(',', '.')):.0f}"
    if mmsi_match := _MMSI_PATTERN.fullmatch(key):
        return str(int("".join(mmsi_match.groups())))
    return key


def is_rounded_identifier(name: str) -> bool:
    """Return whether `name` is a long integer that a spreadsheet has rounded, such as 3.16E+08."""
    match = _SCIENTIFIC_NOTATION_PATTERN.fullmatch(normalize_name(name))
    if match is None:
        return False
    return len(match["decimals"]) < min(int(match["exponent"]), _MIN_UNROUNDED_DECIMALS)


def parse_optional_name(cell: str) -> str:
    """Return the cleaned `cell`, or an empty string if it is a placeholder such as "N/A"."""
    return "" if normalize_name(cell) in _MISSING_VALUE_PLACEHOLDERS else clean_name(cell)


def find_canonical_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to its most frequent spelling, so that "Cargo" and "cargo " merge.

    Args:
        names: Every occurrence of each name. Repetitions determine the frequency.

    Returns:
        The cleaned canonical spelling by original name. Ties are resolved by the shortest
        spelling, and then by capitalization.
    """
    name_counts = collections.Counter(names)
    ranked_names = sorted(
        name_counts, key=lambda name: (name_counts[name], -len(name), name.swapcase())
    )
    spelling_by_key = {normalize_name(name): clean_name(name) for name in ranked_names}
    return {name: spelling_by_key[normalize_name(name)] for name in name_counts}
