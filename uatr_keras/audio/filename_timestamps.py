"""Parsing of the timestamp in a file name, with built-in patterns or a `strptime` format."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

from uatr_keras.errors import UatrError

_DATE_REGEX = r"(?<!\d)(?P<year>(?:19|20)\d\d)[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d)"
_SHORT_DATE_REGEX = r"(?<![^._ -])(?P<short_year>\d\d)(?P<month>\d\d)(?P<day>\d\d)"
_MINUTE_REGEX = r"(?P<hour>\d\d)[-_.:h]?(?P<minute>\d\d)"
_SECOND_REGEX = r"[-_.:m]?(?P<second>\d\d)(?P<fraction>[.,]\d{1,9}|_?\d{3}|\d{6})?(?!\d)"
# A hyphen also precedes counters, so it is a UTC offset's sign only after an ISO 8601 time.
_SIGN_REGEX = r"(?:\+|(?<=T\d{6})-|(?<=T\d{6}\.\d{3})-|(?<=T\d\d[-:]\d\d[-:]\d\d)-)"
_OFFSET_REGEX = r"(?:1[0-4]|0\d)(?::?(?:00|30|45))?(?!\d)"
_ZONE_REGEX = (
    r"(?:[ _]?(?P<meridiem>[AP]M)(?![a-zA-Z]))?"
    rf"(?P<zone>Z|[ _]?UTC(?:[+-](?:{_OFFSET_REGEX}|\d(?!\d)))?|{_SIGN_REGEX}{_OFFSET_REGEX})?"
)
_DECIMAL_PATTERNS = (
    # 20190825T191712.774Z, 2021-10-11_13-11-09, 20170912$181500
    re.compile(rf"{_DATE_REGEX}[T_ $.-]{{0,2}}{_MINUTE_REGEX}{_SECOND_REGEX}{_ZONE_REGEX}"),
    # 67416073.210610033655 (SoundTrap), 220925_223450
    re.compile(rf"{_SHORT_DATE_REGEX}[_T-]?{_MINUTE_REGEX}{_SECOND_REGEX}{_ZONE_REGEX}"),
    # 20220103_1830
    re.compile(rf"{_DATE_REGEX}[T_ $.-]?{_MINUTE_REGEX}(?![-_.:]?\d\d(?!\d))(?!\d){_ZONE_REGEX}"),
    # Unix time, from 2008 to 2033
    re.compile(r"(?<!\d)(?P<unix_time>1[2-9]\d{8})(?P<fraction>\.\d{1,9}|\d{3})?(?!\d)"),
)
# AudioMoth writes Unix time in hexadecimal, with an uppercase suffix.
_HEXADECIMAL_PATTERN = re.compile(r"(?P<hex_time>[56][0-9A-F]{7})(?=\.WAV$|(?<!\d{8})\.\w+$)")
_REGEXES_BY_DIRECTIVE = {
    **dict.fromkeys("ymdHIMS", r"\d\d?"),
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "b": "[A-Za-z]{3}",
    "p": "[APap][Mm]",
    "%": "%",
    "z": r"(?:Z|[+-]\d\d:?\d\d)",
}
# Two-digit years denote 1970 to 2069.
_PIVOT_YEAR = 1970
_WILDCARD = "*"


@dataclass(frozen=True)
class FilenameTimestamp:
    """The timestamp in a file name.

    Attributes:
        name_template: The name with its timestamps masked. One recorder's files share it.
        time: The parsed time. It has a time zone only if the name specifies one.
        resolution_s: `time` is truncated to a multiple of this duration.
        fraction_text: The characters that were parsed as a fraction of a second.
    """

    name_template: str
    time: datetime
    resolution_s: float = 1
    fraction_text: str = ""


def parse_filename_timestamp(
    path: Path, time_format: str | None = None
) -> FilenameTimestamp | None:
    """Parse the first valid timestamp in the name of `path`.

    Args:
        path: File path. The file is not accessed.
        time_format: `strptime` format, or None for the built-in patterns. Each slash in it
            includes one more parent directory in the match.

    Returns:
        The timestamp, or None if the name has none.

    Raises:
        UatrError: `time_format` lacks the date, or has an unsupported directive.
    """
    if time_format:
        return _parse_custom_format(path, time_format)
    for pattern in (*_DECIMAL_PATTERNS, _HEXADECIMAL_PATTERN):
        is_hexadecimal = pattern is _HEXADECIMAL_PATTERN
        match_and_time = _search_time(
            pattern, path.name if is_hexadecimal else path.stem, _parse_match
        )
        if match_and_time is None:
            continue
        match, time = match_and_time
        fields = match.groupdict()
        name_template = _WILDCARD if is_hexadecimal else _mask_timestamps(pattern, path.stem)
        if time.tzinfo:
            # Times with and without a zone are not comparable, so their templates must differ.
            name_template += "Z"
        resolution_s = 60 if "minute" in fields and "second" not in fields else 1
        return FilenameTimestamp(name_template, time, resolution_s, fields.get("fraction") or "")
    return None


def _parse_custom_format(path: Path, time_format: str) -> FilenameTimestamp | None:
    pattern = _compile_time_format(time_format)
    component_count = 1 + time_format.count("/")
    text = "/".join(path.absolute().parts[-component_count:])
    match_and_time = _search_time(
        pattern, text, lambda match: datetime.strptime(match[0], time_format)
    )
    if match_and_time is None:
        return None
    _, time = match_and_time
    name_template = pattern.sub(_WILDCARD, text.removesuffix(path.suffix))
    resolution_s = 1 if "%S" in time_format else 60
    return FilenameTimestamp(name_template, time, resolution_s)


def _search_time(
    pattern: re.Pattern[str], text: str, parse_match: Callable[[re.Match[str]], datetime]
) -> tuple[re.Match[str], datetime] | None:
    """Return the first match of `pattern` in `text` that `parse_match` accepts, and its time."""
    for match in pattern.finditer(text):
        try:
            return match, parse_match(match)
        except ValueError:
            continue
    return None


def _mask_timestamps(pattern: re.Pattern[str], text: str) -> str:
    """Replace every valid timestamp in `text` with a wildcard, since some names have an end time.

    A serial number that matches `pattern` but is not a valid time is retained.
    """

    def mask_match(match: re.Match[str]) -> str:
        return _WILDCARD if _search_time(pattern, match[0], _parse_match) else match[0]

    return pattern.sub(mask_match, text)


def _parse_match(match: re.Match[str]) -> datetime:
    """Convert a `match` of a built-in pattern to a time. Raise `ValueError` if it is invalid."""
    fields = match.groupdict()
    fraction_digits = (fields.get("fraction") or "0").lstrip("._,")
    fraction = timedelta(seconds=float(f"0.{fraction_digits}"))
    if "hex_time" in fields:
        return datetime.fromtimestamp(int(fields["hex_time"], 16), UTC)
    if "unix_time" in fields:
        return datetime.fromtimestamp(int(fields["unix_time"]), UTC) + fraction
    if "year" in fields:
        year = int(fields["year"])
    else:
        year = _PIVOT_YEAR + (int(fields["short_year"]) - _PIVOT_YEAR) % 100
    month, day, hour, minute, second = (
        int(fields.get(name) or 0) for name in ("month", "day", "hour", "minute", "second")
    )
    if fields["meridiem"]:
        hour = hour % 12 + (12 if fields["meridiem"] == "PM" else 0)
    time_zone = _parse_time_zone(fields["zone"])
    return datetime(year, month, day, hour, minute, second, tzinfo=time_zone) + fraction


def _parse_time_zone(text: str | None) -> timezone | None:
    """Parse a zone such as "Z", "UTC+2" or "-0330". Return None if `text` is empty."""
    if not text:
        return None
    match = re.search(r"([+-])(\d\d?):?(\d\d)?", text)
    if not match:
        return UTC
    sign, hours, minutes = match.groups()
    utc_offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
    return timezone(-utc_offset if sign == "-" else utc_offset)


@functools.cache
def _compile_time_format(time_format: str) -> re.Pattern[str]:
    """Convert the `strptime` format `time_format` to a pattern that locates it in a name."""
    directives = set(re.findall("%(.?)", time_format))
    has_date = directives & {"Y", "y"} and directives & {"d", "j"}
    if not has_date or not directives <= _REGEXES_BY_DIRECTIVE.keys():
        supported_directives = " ".join(f"%{directive}" for directive in _REGEXES_BY_DIRECTIVE)
        raise UatrError(
            "--time-format must include the date, as in %Y%m%d_%H%M%S, and use only "
            f"{supported_directives}, got {time_format}."
        )
    tokens = re.split("(%.)", time_format)
    regex = "".join(
        _REGEXES_BY_DIRECTIVE[token[1]] if token.startswith("%") else re.escape(token)
        for token in tokens
    )
    # A directive at either end must not match part of a longer number.
    if not tokens[0]:
        regex = r"(?<!\d)" + regex
    if not tokens[-1]:
        regex += r"(?!\d)"
    return re.compile(regex)
