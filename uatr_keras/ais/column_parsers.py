"""Vectorized conversion of the Arrow string columns of an AIS table to numbers and Unix times."""

from typing import Any

import numpy as np

from uatr_keras.errors import UatrError
from uatr_keras.utils.validation import require

_NUMBER_REGEX = r"^[-+]?\d*\.?\d+([eE][-+]?\d+)?$"
_ROUNDED_MMSI_REGEX = r"^\s*\d([.,]\d{0,5})?[eE]\+?0?8\s*$"
# The start of a time in the basic format of ISO 8601, such as 20240513T12.
_COMPACT_DATE_REGEX = r"^(\d{4})(\d\d)(\d\d)[T _]?(\d\d)"
_DATETIME_REGEX = (
    r"^(?P<date_1>\d{1,4})[-/.]?(?P<date_2>\d{1,2})[-/.]?(?P<date_3>\d{1,4})[T _]+"
    r"(?P<hour>\d{1,2}):?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<meridiem>[AP]M)? ?(?:Z|UTC|(?P<zone_hours>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?$"
)
_MAX_DAY = 31
_MAX_MONTH = 12
_HALF_DAY_S = 12 * 3600
# Dates before 1991 predate AIS.
_MIN_DATE_S = np.datetime64("1991-01-01", "s").astype(float)
# A number is accepted as Unix time from 1989 to 2096.
_MIN_UNIX_TIME_S = 6e8
_MAX_UNIX_TIME_S = 4e9
# A larger number is Unix time in milliseconds.
MILLISECONDS_THRESHOLD = 1e11


def parse_numbers(cells: Any) -> np.ndarray:
    """Convert `cells` to float64, accepting decimal commas. An invalid cell becomes NaN."""
    import pyarrow as pa
    import pyarrow.compute as pc

    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        cells = pc.ascii_trim_whitespace(cells)
        cells = pc.replace_substring(cells, ",", ".")
        cells = pc.replace_substring(cells, "\u2212", "-")
        is_number = pc.match_substring_regex(cells, _NUMBER_REGEX)
        return np.asarray(pc.if_else(is_number, cells, "nan").cast(pa.float64()))


def parse_mmsis(cells: Any) -> np.ndarray:
    """Convert `cells` to float64 MMSIs, ignoring digit grouping. An invalid cell becomes NaN.

    Raises:
        UatrError: An MMSI was rounded to scientific notation.
    """
    import pyarrow.compute as pc

    is_rounded = pc.match_substring_regex(cells, _ROUNDED_MMSI_REGEX)
    require(
        not pc.any(is_rounded).as_py(),
        "The MMSIs are rounded, as in 3.16E+08, so vessels cannot be identified. Use the "
        "original log, not a copy that a spreadsheet saved.",
    )
    return parse_numbers(pc.replace_substring_regex(cells, "[ ,']", ""))


class TimeParser:
    """A parser for the time column of one log, which infers the date order from the values.

    Args:
        is_day_first: Whether the day precedes the month in dates that end with the year. If None,
            the first batch with an unambiguous date determines it.
    """

    def __init__(self, is_day_first: bool | None = None) -> None:
        self._is_day_first = is_day_first

    def parse_times(self, cells: Any) -> np.ndarray:
        """Convert a batch of cells to Unix time.

        Args:
            cells: Arrow strings. Each is a date with a time, in UTC unless it has an offset, or
                Unix time in seconds or milliseconds.

        Returns:
            Float64 seconds of shape `(cells,)`, with NaN for invalid cells.

        Raises:
            UatrError: The order of day and month is ambiguous.
        """
        import pyarrow.compute as pc

        cells = pc.ascii_trim_whitespace(cells)
        times_s = self._parse_datetimes(cells)
        is_unparsed = np.isnan(times_s)
        if is_unparsed.any():
            times_s[is_unparsed] = _parse_unix_times(cells.filter(is_unparsed))
        return times_s

    def _parse_datetimes(self, cells: Any) -> np.ndarray:
        """Return the Unix time of each cell that matches `_DATETIME_REGEX`, otherwise NaN."""
        import pyarrow.compute as pc

        expanded_cells = pc.replace_substring_regex(cells, _COMPACT_DATE_REGEX, r"\1-\2-\3 \4")
        matches = pc.extract_regex(expanded_cells, _DATETIME_REGEX)
        fields = {field.name: pc.struct_field(matches, field.name) for field in matches.type}
        year, month, day = self._order_date_fields(fields, cells)
        normalized_cells = pc.binary_join_element_wise(
            year, month, day, fields["hour"], fields["minute"], " "
        )
        # strptime has no directive for fractional seconds or optional fields, and its AM/PM
        # depends on the locale, so the remaining fields are added as offsets.
        local_times = pc.strptime(normalized_cells, "%Y %m %d %H %M", "s", error_is_null=True)
        local_times_s = np.asarray(local_times.cast("int64"), float)
        local_times_s = np.where(local_times_s >= _MIN_DATE_S, local_times_s, np.nan)
        local_times_s += _compute_meridiem_shifts_s(fields["hour"], fields["meridiem"])
        utc_offsets_s = _parse_utc_offsets_s(fields["zone_hours"], fields["zone_minutes"])
        return local_times_s - utc_offsets_s + _parse_optional_numbers(fields["second"])

    def _order_date_fields(self, fields: dict[str, Any], cells: Any) -> tuple[Any, Any, Any]:
        """Return the year, month and day strings of each date in `fields`."""
        import pyarrow.compute as pc

        first_field = fields["date_1"]
        second_field = fields["date_2"]
        third_field = fields["date_3"]
        first_values = parse_numbers(first_field)
        is_year_last = first_values <= _MAX_DAY
        if not is_year_last.any():
            return first_field, second_field, third_field
        if self._is_day_first is None:
            self._is_day_first = _infer_day_first(
                first_values[is_year_last],
                parse_numbers(second_field)[is_year_last],
                cells[int(is_year_last.argmax())].as_py(),
            )
        year_values = parse_numbers(third_field)
        full_years = np.where(year_values < 100, year_values + 2000, year_values)
        day_field = first_field if self._is_day_first else second_field
        month_field = second_field if self._is_day_first else first_field
        return (
            pc.if_else(is_year_last, pc.cast(full_years, "string"), first_field),
            pc.if_else(is_year_last, month_field, second_field),
            pc.if_else(is_year_last, day_field, third_field),
        )


def _infer_day_first(
    first_values: np.ndarray, second_values: np.ndarray, example_cell: str
) -> bool | None:
    """Infer whether the day precedes the month, from the first two fields of year-last dates.

    Returns:
        None if the two fields are equal in every date, so that their order is irrelevant.

    Raises:
        UatrError: The values support neither order, or both.
    """
    if "." in example_cell[:3]:  # Dates such as 13.05.2024 always start with the day.
        return True
    is_first_field_day = bool((first_values > _MAX_MONTH).any())
    is_second_field_day = bool((second_values > _MAX_MONTH).any())
    if is_first_field_day != is_second_field_day:
        return is_first_field_day
    if (first_values != second_values).any():
        raise UatrError(
            f'The order of day and month in "{example_cell}" is ambiguous. Convert the times to '
            "ISO 8601, as in 2024-05-01T12:00:00."
        )
    return None


def _parse_optional_numbers(cells: Any) -> np.ndarray:
    """Convert the cells of an optional regex group to float64. An absent value becomes 0."""
    import pyarrow.compute as pc

    return parse_numbers(pc.if_else(pc.equal(cells, ""), "0", cells))


def _compute_meridiem_shifts_s(hour_cells: Any, meridiem_cells: Any) -> np.ndarray:
    """Return the offsets that convert times with AM or PM to the 24-hour clock."""
    import pyarrow.compute as pc

    meridiem_cells = meridiem_cells.fill_null("")
    is_afternoon_hour = parse_numbers(hour_cells) >= 12
    shifts_s = np.zeros(len(hour_cells))
    shifts_s[np.asarray(pc.equal(meridiem_cells, "AM")) & is_afternoon_hour] = -_HALF_DAY_S
    shifts_s[np.asarray(pc.equal(meridiem_cells, "PM")) & ~is_afternoon_hour] = _HALF_DAY_S
    return shifts_s


def _parse_utc_offsets_s(hour_cells: Any, minute_cells: Any) -> np.ndarray:
    """Convert signed hours and unsigned minutes to seconds. An absent offset becomes 0."""
    hours = _parse_optional_numbers(hour_cells)
    minutes = _parse_optional_numbers(minute_cells)
    return 3600 * hours + np.copysign(60 * minutes, hours)


def _parse_unix_times(cells: Any) -> np.ndarray:
    """Convert Unix times in seconds or milliseconds to seconds. An invalid cell becomes NaN."""
    values = parse_numbers(cells)
    times_s = np.where(values > MILLISECONDS_THRESHOLD, values / 1000, values)
    return np.where((times_s > _MIN_UNIX_TIME_S) & (times_s < _MAX_UNIX_TIME_S), times_s, np.nan)
