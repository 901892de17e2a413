"""The settings of a survey. They are stored as the defaults of later runs."""

from dataclasses import dataclass
from pathlib import Path

from uatr_keras.ais.ship_types import parse_ship_type_classes
from uatr_keras.errors import UatrError
from uatr_keras.settings import MAX_CHANNELS
from uatr_keras.utils.validation import require, validate_fields


@dataclass(frozen=True, kw_only=True)
class SurveySettings:
    """Each setting also applies to later runs with the same --out, until it is passed again."""

    model: Path | None = None
    """A run directory or a .keras file, used to classify each transit."""
    sensitivity: str | None = None
    """The full-scale level in dB re 1 µPa, such as -176 (either sign), or a file with that level
    for each frequency."""
    ais: tuple[Path, ...] = ()
    """AIS log files, or directories of them. They are added to those of previous runs."""
    position: str | None = None
    """The hydrophone's latitude and longitude in degrees, as in 48.56,-123.17."""
    utc_offset: float | None = None
    """The recorder's clock minus UTC, in hours; by default the zone in the file names, or 0."""
    time_format: str | None = None
    """The format of timestamps in file names, if it is not detected, as in %d%m%Y-%H%M%S."""
    channel: int = 1
    """The one-based index of the channel to read."""
    smooth_s: float = 60.0
    """The smoothing window of the level, in seconds. Minima of that level separate transits."""
    near_km: float = 2.0
    """Audio is labeled with a vessel's class while the vessel is within this distance."""
    alone_km: float = 4.0
    """A label requires that no other vessel is under way within this distance. It is also the
    maximum distance of a vessel that is matched with a transit."""
    empty_km: float = 8.0
    """A background label requires that no vessel is under way within this distance."""
    background_minutes: float = 10.0
    """The maximum duration of background labels in each hour."""
    ship_types: tuple[str, ...] = (
        "Cargo=70-79",
        "Passengership=60-69",
        "Tanker=80-89",
        "Tug=31,32,52",
        "Fishing=30",
        "Dredger=33",
        "Sailing=36",
        "Pleasure=37",
        "Pilot=50",
    )
    """The class of each AIS ship type code. Vessels with other codes are not labeled."""

    def __post_init__(self) -> None:
        validate_fields(
            self,
            utc_offset=(-24, 24),
            channel=(1, MAX_CHANNELS),
            smooth_s=(0, 86_400),
            near_km=(0.01, 100),
            alone_km=(0.01, 100),
            empty_km=(0.01, 100),
            background_minutes=(0, 60),
        )
        require(
            self.near_km <= self.alone_km <= self.empty_km,
            "The distances must satisfy --near-km <= --alone-km <= --empty-km, got "
            f"{self.near_km:g}, {self.alone_km:g} and {self.empty_km:g}.",
        )
        parse_ship_type_classes(self.ship_types)
        if self.position is not None:
            self.parse_position()

    def parse_position(self) -> tuple[float, float]:
        """Return the latitude and longitude in `position`, in degrees.

        Raises:
            UatrError: If `position` is missing, malformed or out of range.
        """
        try:
            latitude, longitude = map(float, (self.position or "").strip("()[] ").split(","))
            if abs(latitude) <= 90 and abs(longitude) <= 360:
                return latitude, longitude
        except ValueError:
            pass
        raise UatrError(
            "--position must be LAT,LON in degrees (latitude within ±90, longitude within ±360), "
            f"as in 48.56,-123.17, got {self.position}."
        )
