"""Hydrophone sensitivity, as a constant or as a function of frequency."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from uatr_keras.storage.hashing import hash_json
from uatr_keras.tabular.number_parser import NumberParser
from uatr_keras.tabular.parser import read_text
from uatr_keras.utils.validation import require

_MIN_FULL_SCALE_DB = 60
_MAX_FULL_SCALE_DB = 260
# The frequency that is assigned to a constant sensitivity.
_REFERENCE_HZ = 1000.0
# Interpolation is over log frequency, so lower frequencies are clamped to this value.
_MIN_FREQUENCY_HZ = 1e-3
_FILTER_DURATION_S = 0.5

# Data sheets also use the Unicode minus sign and the en dash.
_SIGN_CHARACTERS = "-+\u2212\u2013"
_NUMBER_PATTERN = re.compile(rf"[{_SIGN_CHARACTERS}]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_SEPARATORS = "\t;|,"
_COMMA_CELL_PATTERN = re.compile(r'"([^"]*)"|([^,"]+)')
# "kHz" as a unit in a heading, and not after a number as in the title "Calibrated at 96 kHz".
_KHZ_HEADING_PATTERN = re.compile(r"(?<![\d ]) ?khz|^khz")


@dataclass(frozen=True)
class Sensitivity:
    """The sound pressure level that produces a full-scale sample, for each frequency.

    Attributes:
        frequencies_hz: Frequencies in ascending order.
        full_scale_db: Level at each frequency in dB re 1 µPa. Manufacturers state it with either
            sign, so this is the absolute value.

    Raises:
        UatrError: A level is outside 60 to 260 dB.
    """

    frequencies_hz: tuple[float, ...]
    full_scale_db: tuple[float, ...]

    def __post_init__(self) -> None:
        for level_db in self.full_scale_db:
            require(
                _MIN_FULL_SCALE_DB <= level_db <= _MAX_FULL_SCALE_DB,
                f"--sensitivity must be {_MIN_FULL_SCALE_DB} to {_MAX_FULL_SCALE_DB} dB re 1 µPa "
                f"at full scale (either sign), got {level_db:g}. Specify the end-to-end "
                "sensitivity of the recorder, such as -176.",
            )

    @classmethod
    def from_setting(cls, setting: float | str | Path) -> "Sensitivity":
        """Parse the value of `--sensitivity`.

        Args:
            setting: A level in dB, or the path of a table of frequencies and levels.

        Returns:
            The curve in the table, or a flat response for a single level.

        Raises:
            UatrError: `setting` is neither a number nor a valid table, or a level is out of range.
        """
        text = str(setting)
        path = Path(text)
        if path.is_file():
            frequencies_hz, levels_db = zip(*sorted(_read_curve(path)), strict=True)
            return cls(frequencies_hz, levels_db)
        require(
            bool(_NUMBER_PATTERN.fullmatch(text)),
            f"--sensitivity must be a number or an existing file, got {text}.",
        )
        level_db = float(text.replace(",", ".").lstrip(_SIGN_CHARACTERS))
        return cls((_REFERENCE_HZ,), (level_db,))

    @property
    def response_hash(self) -> str | None:
        """A hash of the frequency response that ignores gain, or None if the response is flat."""
        relative_db = np.round(np.array(self.full_scale_db) - self.full_scale_db[0], 2).tolist()
        return hash_json([self.frequencies_hz, relative_db]) if any(relative_db) else None

    def interpolate_db(self, frequencies_hz: np.ndarray) -> np.ndarray:
        """Return the full-scale level at `frequencies_hz`, constant beyond the curve's ends."""
        log_frequencies = np.log(np.maximum(frequencies_hz, _MIN_FREQUENCY_HZ))
        return np.interp(log_frequencies, np.log(self.frequencies_hz), self.full_scale_db)

    def design_flattening_filter(self, sample_rate: int) -> np.ndarray:
        """Design a zero-phase FIR filter that equalizes the frequency response.

        Args:
            sample_rate: Sample rate of the audio to filter, in Hz.

        Returns:
            An odd number of symmetric float32 taps for `filter_stream`, with a median gain of 0 dB.
        """
        fft_size = 2 * round(_FILTER_DURATION_S * sample_rate / 2)
        levels_db = self.interpolate_db(np.fft.rfftfreq(fft_size, 1 / sample_rate))
        gains = 10 ** ((levels_db - np.median(levels_db)) / 20)
        taps = np.fft.fftshift(np.fft.irfft(gains))
        return (np.r_[taps, taps[0]] * np.hanning(fft_size + 1)).astype(np.float32)


def _read_curve(path: Path) -> list[tuple[float, float]]:
    """Read `(frequency_hz, level_db)` rows from `path`. The last header line may specify kHz."""
    text = read_text(path)
    last_line = text.strip().rpartition("\n")[2]
    separator = next((candidate for candidate in _SEPARATORS if candidate in last_line), None)
    headings: list[str] = []
    cells_by_location: dict[str, tuple[str, str]] = {}
    for line_number, line in enumerate(text.splitlines(), start=1):
        cells = _split_cells(line, separator)
        if not cells:
            continue
        if not cells_by_location and not any(map(_NUMBER_PATTERN.fullmatch, cells)):
            headings = [cell.lower().replace("_", " ") for cell in cells]
            continue
        location = f"{path}, row {line_number}"
        frequency_cell, level_cell = _select_curve_cells(cells, headings, location)
        cells_by_location[location] = (frequency_cell, level_cell.lstrip(_SIGN_CHARACTERS))
    require(
        len(cells_by_location) >= 2,
        f"{path} must have at least 2 rows with a frequency and a level in dB, got "
        f"{len(cells_by_location)}.",
    )
    numeric_cells = (cell for row_cells in cells_by_location.values() for cell in row_cells)
    parse_number = NumberParser(numeric_cells, separator or " ", "a number")
    unit_hz = 1000 if any(map(_KHZ_HEADING_PATTERN.search, headings)) else 1
    curve = []
    levels_by_frequency: dict[float, float] = {}
    for location, (frequency_cell, level_cell) in cells_by_location.items():
        frequency_hz = max(unit_hz * parse_number(frequency_cell, location), _MIN_FREQUENCY_HZ)
        level_db = parse_number(level_cell, location)
        require(
            levels_by_frequency.setdefault(frequency_hz, level_db) == level_db,
            f"{location}: {frequency_hz:g} Hz is listed with two different levels. Remove one row.",
        )
        curve.append((frequency_hz, level_db))
    return curve


def _split_cells(line: str, separator: str | None) -> list[str]:
    """Return the non-empty, unquoted cells of `line`. A `separator` of None means whitespace."""
    matches = _COMMA_CELL_PATTERN.findall(line) if separator == "," else []
    raw_cells = ["".join(groups) for groups in matches] or line.split(separator)
    cells = (cell.strip().strip('"') for cell in raw_cells)
    return [cell for cell in cells if cell]


def _select_curve_cells(cells: list[str], headings: list[str], location: str) -> tuple[str, str]:
    """Return the frequency and level cells: by `headings` if unambiguous, otherwise by position."""
    frequency_indices = _find_columns(headings, "hz|freq")
    level_indices = _find_columns(headings, r"\bdb|sens")
    is_unambiguous = len(frequency_indices) == len(level_indices) == 1
    if is_unambiguous and frequency_indices != level_indices and len(cells) == len(headings):
        return cells[frequency_indices[0]], cells[level_indices[0]]
    require(
        len(cells) == 2,
        f"{location}: expected 2 cells, a frequency and a level in dB, got {len(cells)}.",
    )
    return cells[0], cells[1]


def _find_columns(headings: list[str], regex: str) -> list[int]:
    return [index for index, heading in enumerate(headings) if re.search(regex, heading)]
