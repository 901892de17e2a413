"""Parsing of NMEA logs with the time in a tag block, a Gatehouse line, a prefix or a last field."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from uatr_keras.ais.column_parsers import MILLISECONDS_THRESHOLD
from uatr_keras.ais.position_reports import AisLogBuilder
from uatr_keras.audio.filename_timestamps import parse_filename_timestamp
from uatr_keras.utils.validation import require

# The groups are the fragment count, fragment number, sequence ID, radio channel and payload.
SENTENCE_PATTERN = re.compile(r"![A-Z]{2}VD[MO],(\d),(\d),(\w?),(\w?),([^,]*),\d?\*[0-9A-Fa-f]{2}")
_PAYLOAD_FIELD_INDEX = 5
_TAG_BLOCK_PATTERN = re.compile(r"\\.*\\")
_TAG_TIME_PATTERN = re.compile(r"[\\,]c:(\d{9,13}(?:\.\d+)?)")
_TAG_GROUP_PATTERN = re.compile(r"[\\,]g:\d+-\d+-(\d+)")
_UNIX_TIME_PATTERN = re.compile(r"(?<![\w.])(\d{10}(?:\.\d+|\d{3})?)(?![\w.])")
_GATEHOUSE_PATTERN = re.compile(r"\$PGHP,1,(\d{4}),(\d+),(\d+),(\d+),(\d+),(\d+),")
# First payload character of message types 1-5, 18, 19, 21, 24 and 27: positions, names and types.
_DECODED_PAYLOAD_PREFIXES = "12345BCEHK"
_REPORT_FIELDS = ("mmsi", "lat", "lon", "speed")
_BATCH_SIZE = 50_000

# The Unix time of a message, if known, and its sentences.
_Message = tuple[float | None, list[str]]


def parse_nmea_log(lines: Iterable[str], builder: AisLogBuilder) -> None:
    """Parse the `lines` of an NMEA log into `builder`.

    Args:
        lines: The text lines of the log. Invalid lines are counted and skipped.
        builder: Receives the reports, the static data and the line counts.

    Raises:
        UatrError: The log has position reports, but none has a timestamp.
    """
    import pyais

    rows: list[list] = []
    timed_count = 0
    untimed_count = 0
    for time_s, sentences in _assemble_messages(lines, builder):
        payload = sentences[0].split(",")[_PAYLOAD_FIELD_INDEX]
        if payload[:1] not in _DECODED_PAYLOAD_PREFIXES:
            continue
        try:
            message = pyais.decode(*sentences, error_if_checksum_invalid=True)
        except (pyais.exceptions.AISBaseException, ValueError):
            builder.invalid_line_count += 1
            continue
        ship_type = getattr(message, "ship_type", None)
        type_code = int(ship_type) if ship_type else None
        builder.add_static_data(message.mmsi, type_code, getattr(message, "shipname", None))
        mmsi, latitude, longitude, speed_knots = (
            getattr(message, field_name, None) for field_name in _REPORT_FIELDS
        )
        if None in (mmsi, latitude, longitude):
            continue
        if time_s is None:
            untimed_count += 1
            continue
        timed_count += 1
        rows.append([time_s, mmsi, latitude, longitude, speed_knots])
        if len(rows) >= _BATCH_SIZE:
            _add_rows(rows, builder)
            rows = []
    _add_rows(rows, builder)
    builder.invalid_line_count += untimed_count
    require(
        timed_count > 0 or not untimed_count,
        f"None of the {untimed_count} position reports has a timestamp, and AIS messages contain "
        "only the second. Record the log with a timestamp on each line.",
    )


def _assemble_messages(lines: Iterable[str], builder: AisLogBuilder) -> Iterator[_Message]:
    """Yield each message once all its fragments have arrived, and count `lines` in `builder`."""
    incomplete_messages: dict[object, _Message] = {}
    gatehouse_time_s: float | None = None
    for line in filter(None, map(str.strip, lines)):
        builder.line_count += 1
        match = SENTENCE_PATTERN.search(line)
        if not match:
            gatehouse_time_s = _parse_gatehouse_time(line)
            if gatehouse_time_s is None and not line.startswith(("$", "#")):
                builder.invalid_line_count += 1
            continue
        fragment_count, fragment_number, sequence_id, radio_channel, _ = match.groups()
        time_s = _parse_line_time(line[: match.start()], line[match.end() :]) or gatehouse_time_s
        gatehouse_time_s = None
        group_match = _TAG_GROUP_PATTERN.search(line, 0, match.start())
        group_id = group_match[1] if group_match else None
        message_key = (group_id, sequence_id, radio_channel, fragment_count)
        sentences: list[str] = []
        if fragment_number != "1" and message_key in incomplete_messages:
            first_time_s, sentences = incomplete_messages.pop(message_key)
            time_s = first_time_s or time_s
        sentences.append(match[0])
        if len(sentences) != int(fragment_number):
            builder.invalid_line_count += 1
        elif fragment_number != fragment_count:
            incomplete_messages[message_key] = (time_s, sentences)
        else:
            yield time_s, sentences


def _add_rows(rows: list[list], builder: AisLogBuilder) -> None:
    """Add `rows`, each a Unix time followed by `_REPORT_FIELDS`, to `builder`."""
    columns = np.array(rows, float).reshape(-1, 1 + len(_REPORT_FIELDS)).T
    times_s, mmsis, latitudes, longitudes, speeds_knots = columns
    builder.add_reports(mmsis.astype(int), times_s, np.array([latitudes, longitudes]), speeds_knots)


def _parse_gatehouse_time(line: str) -> float | None:
    """Return the Unix time in a `$PGHP` line, which applies to the next sentence, or None."""
    match = _GATEHOUSE_PATTERN.match(line)
    if not match:
        return None
    year, month, day, hour, minute, second = map(int, match.groups())
    try:
        return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _parse_line_time(prefix: str, suffix: str) -> float | None:
    """Return the Unix time in the `prefix` or `suffix` of a sentence, or None if there is none."""
    # US Coast Guard lines end with the receiver's time and then the server's time, which is used.
    matches = (
        _TAG_TIME_PATTERN.findall(prefix)
        or _UNIX_TIME_PATTERN.findall(prefix)
        or _UNIX_TIME_PATTERN.findall(suffix)[-1:]
    )
    if matches:
        unix_time = float(matches[0])
        return unix_time / 1000 if unix_time > MILLISECONDS_THRESHOLD else unix_time
    text = _TAG_BLOCK_PATTERN.sub("", f"{prefix} {suffix}").replace("/", "-")
    if not text.strip():
        return None
    # Loggers write dates in the same formats as recorders use in file names.
    timestamp = parse_filename_timestamp(Path(f"{text}.log"))
    if timestamp is None:
        return None
    return timestamp.time.replace(tzinfo=timestamp.time.tzinfo or UTC).timestamp()
