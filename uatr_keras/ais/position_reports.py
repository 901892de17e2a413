"""The position reports near a hydrophone, and the times at which the receiver was active."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from uatr_keras.storage.result_store import ResultStore
from uatr_keras.utils.validation import require

# Surveys store these field names. "time" is Unix time, and "x" and "y" are meters east and north
# of the hydrophone. "speed" is in knots, or NaN if it was not reported.
REPORT_DTYPE = np.dtype([("mmsi", "i8"), ("time", "f8"), ("x", "f4"), ("y", "f4"), ("speed", "f4")])
# A vessel below this speed is treated as stationary.
MIN_MOVING_KNOTS = 1.0
_EARTH_RADIUS_M = 6_371_000
# AIS reserves this speed and above for "out of range" and "not available".
_INVALID_SPEED_KNOTS = 102.2
_MOVING_REPORT_INTERVAL_S = 20
_STATIONARY_REPORT_INTERVAL_S = 300
_MAX_BUFFERED_BATCHES = 16
# AIS pads text fields with "@".
_NAME_PADDING = "@ "


class _StoredMetadata(msgspec.Struct, frozen=True):
    """The JSON in a saved `AisLog`. Mappings are lists of pairs, since their keys are integers."""

    nearest_distances_m: list[tuple[int, float]] = msgspec.field(name="nearest")
    type_codes: list[tuple[int, list[int]]] = msgspec.field(name="types")
    vessel_names: list[tuple[int, str]] = msgspec.field(name="names")
    total_and_invalid_line_counts: tuple[int, int] = msgspec.field(name="counts")


@dataclass(frozen=True)
class AisLog:
    """The data that a survey uses from one or more AIS logs.

    Attributes:
        reports: Downsampled reports near the hydrophone, as a `REPORT_DTYPE` array.
        nearest_distance_by_minute: For each Unix minute that has a report at any distance, the
            distance of the nearest one in meters.
        type_codes_by_mmsi: All ship type codes that each vessel reported.
        names_by_mmsi: The last name that was read for each vessel.
        line_count: Number of non-blank data lines.
        invalid_line_count: Number of those lines that could not be parsed.
    """

    reports: np.ndarray
    nearest_distance_by_minute: Mapping[int, float]
    type_codes_by_mmsi: Mapping[int, frozenset[int]]
    names_by_mmsi: Mapping[int, str]
    line_count: int
    invalid_line_count: int

    @classmethod
    def from_logs(cls, ais_logs: Sequence["AisLog"]) -> "AisLog":
        """Merge `ais_logs` into one. If names conflict, the last log takes precedence."""
        distances_by_minute: dict[int, float] = {}
        type_codes_by_mmsi: dict[int, frozenset[int]] = {}
        names_by_mmsi: dict[int, str] = {}
        for ais_log in ais_logs:
            _update_minima(distances_by_minute, ais_log.nearest_distance_by_minute.items())
            for mmsi, type_codes in ais_log.type_codes_by_mmsi.items():
                type_codes_by_mmsi[mmsi] = type_codes.union(type_codes_by_mmsi.get(mmsi, ()))
            names_by_mmsi.update(ais_log.names_by_mmsi)
        report_arrays = [ais_log.reports for ais_log in ais_logs]
        return cls(
            reports=np.concatenate([np.empty(0, REPORT_DTYPE), *report_arrays]),
            nearest_distance_by_minute=distances_by_minute,
            type_codes_by_mmsi=type_codes_by_mmsi,
            names_by_mmsi=names_by_mmsi,
            line_count=sum(ais_log.line_count for ais_log in ais_logs),
            invalid_line_count=sum(ais_log.invalid_line_count for ais_log in ais_logs),
        )

    def save(self, store: ResultStore, key: str) -> None:
        """Write the log to `store` as the entry `key`."""
        metadata = _StoredMetadata(
            nearest_distances_m=list(self.nearest_distance_by_minute.items()),
            type_codes=[(mmsi, sorted(codes)) for mmsi, codes in self.type_codes_by_mmsi.items()],
            vessel_names=list(self.names_by_mmsi.items()),
            total_and_invalid_line_counts=(self.line_count, self.invalid_line_count),
        )
        store.write_entry(key, {"reports": self.reports}, metadata)

    @classmethod
    def load(cls, store: ResultStore, key: str) -> "AisLog":
        """Read the log that `save` wrote to `store` as the entry `key`."""
        with store.open_entry(key) as entry:
            reports = entry["reports"]
            metadata = entry.read_header(_StoredMetadata)
        line_count, invalid_line_count = metadata.total_and_invalid_line_counts
        return cls(
            reports=reports,
            nearest_distance_by_minute=dict(metadata.nearest_distances_m),
            type_codes_by_mmsi={mmsi: frozenset(codes) for mmsi, codes in metadata.type_codes},
            names_by_mmsi=dict(metadata.vessel_names),
            line_count=line_count,
            invalid_line_count=invalid_line_count,
        )


class AisLogBuilder:
    """An accumulator that the parsers fill in batches, and that produces an `AisLog`.

    Args:
        position: Latitude and longitude of the hydrophone in degrees.
        radius_m: Reports from a greater distance only count as evidence of reception.

    Attributes:
        line_count: Number of non-blank data lines so far. The parsers increment it.
        invalid_line_count: Number of unparsable lines so far. The parsers increment it.
        position_count: Number of reports with a valid position so far, at any distance.
        first_error_message: A sentence that describes the first unparsable cell, or empty.
    """

    def __init__(self, position: tuple[float, float], radius_m: float) -> None:
        self.line_count = 0
        self.invalid_line_count = 0
        self.position_count = 0
        self.first_error_message = ""
        self._position_rad = np.radians(position)
        self._radius_m = radius_m
        self._report_batches = [np.empty(0, REPORT_DTYPE)]
        self._distances_by_minute: dict[int, float] = {}
        self._type_codes_by_mmsi: dict[int, set[int]] = {}
        self._names_by_mmsi: dict[int, str] = {}

    def add_reports(
        self,
        mmsis: np.ndarray,
        times_s: np.ndarray,
        coordinates: np.ndarray,
        speeds_knots: np.ndarray,
    ) -> None:
        """Add a batch of position reports.

        Args:
            mmsis: Vessel identifiers, with shape `(reports,)`.
            times_s: Unix times, with shape `(reports,)`.
            coordinates: Latitudes and longitudes in degrees, with shape `(2, reports)`. Reports at
                (0, 0), or with the "not available" values 91 or 181, are ignored.
            speeds_knots: Speeds over ground or NaN, with shape `(reports,)`.
        """
        is_in_range = (np.abs(coordinates[0]) <= 90) & (np.abs(coordinates[1]) <= 180)
        is_valid = is_in_range & coordinates.any(axis=0)
        east_m, north_m = self._project_coordinates(coordinates[:, is_valid])
        distances_m = np.hypot(east_m, north_m)
        times_s = times_s[is_valid]
        speeds_knots = speeds_knots[is_valid]
        speeds_knots = np.where(speeds_knots < _INVALID_SPEED_KNOTS, speeds_knots, np.nan)
        self.position_count += len(distances_m)
        self._record_reception((times_s // 60).astype(int), distances_m)

        is_near = distances_m <= self._radius_m
        columns = (mmsis[is_valid], times_s, east_m, north_m, speeds_knots)
        reports = np.rec.fromarrays([column[is_near] for column in columns], REPORT_DTYPE)
        self._report_batches.append(_downsample_reports(np.asarray(reports)))
        if len(self._report_batches) > _MAX_BUFFERED_BATCHES:
            self._report_batches = [_downsample_reports(np.concatenate(self._report_batches))]

    def add_static_data(self, mmsi: int, type_code: int | None, vessel_name: str | None) -> None:
        """Record the `type_code` and the `vessel_name` of `mmsi`, ignoring missing values."""
        if type_code:
            self._type_codes_by_mmsi.setdefault(mmsi, set()).add(type_code)
        if vessel_name and (stripped_name := vessel_name.strip(_NAME_PADDING)):
            self._names_by_mmsi[mmsi] = stripped_name

    def require_valid_lines(self, has_valid_lines: bool) -> None:
        """Raise a `UatrError` that describes the first parse error, unless `has_valid_lines`."""
        message = (
            f"None of the {self.line_count} lines has a valid MMSI, time and position. "
            f"{self.first_error_message}"
        )
        require(has_valid_lines, message.strip())

    def build_log(self) -> AisLog:
        """Return the accumulated data."""
        return AisLog(
            reports=_downsample_reports(np.concatenate(self._report_batches)),
            nearest_distance_by_minute=dict(self._distances_by_minute),
            type_codes_by_mmsi={
                mmsi: frozenset(type_codes) for mmsi, type_codes in self._type_codes_by_mmsi.items()
            },
            names_by_mmsi=dict(self._names_by_mmsi),
            line_count=self.line_count,
            invalid_line_count=self.invalid_line_count,
        )

    def _project_coordinates(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Convert `coordinates` to meters east and north of the hydrophone (equirectangular)."""
        latitudes_rad, longitudes_rad = np.radians(coordinates)
        origin_latitude_rad, origin_longitude_rad = self._position_rad
        east_rad = (longitudes_rad - origin_longitude_rad + np.pi) % (2 * np.pi) - np.pi
        east_m = _EARTH_RADIUS_M * east_rad * np.cos((latitudes_rad + origin_latitude_rad) / 2)
        north_m = _EARTH_RADIUS_M * (latitudes_rad - origin_latitude_rad)
        return east_m, north_m

    def _record_reception(self, minutes: np.ndarray, distances_m: np.ndarray) -> None:
        """Update the nearest distance of each Unix minute in `minutes`."""
        order = np.argsort(distances_m)
        unique_minutes, nearest_indices = np.unique(minutes[order], return_index=True)
        nearest_distances_m = distances_m[order][nearest_indices]
        pairs = zip(unique_minutes.tolist(), nearest_distances_m.tolist(), strict=True)
        _update_minima(self._distances_by_minute, pairs)


def _update_minima(minima: dict[int, float], pairs: Iterable[tuple[int, float]]) -> None:
    """Set each key of `pairs` in `minima` to the lesser of its current and its new value."""
    for key, value in pairs:
        minima[key] = min(value, minima.get(key, value))


def _downsample_reports(reports: np.ndarray) -> np.ndarray:
    """Keep one report per MMSI per 20 s (300 s if stationary), sorted by MMSI and time.

    The result does not depend on the order of `reports`.
    """
    reports = reports[np.lexsort((reports["time"], reports["mmsi"]))]
    is_stationary = reports["speed"] < MIN_MOVING_KNOTS
    intervals_s = np.where(is_stationary, _STATIONARY_REPORT_INTERVAL_S, _MOVING_REPORT_INTERVAL_S)
    bucket_keys = np.array([reports["mmsi"], reports["time"] // intervals_s, intervals_s])
    return reports[np.diff(bucket_keys, prepend=-1).any(axis=0)]
