"""The AIS passages around a hydrophone, as used for matching and labeling."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from uatr_keras.ais.position_reports import AisLog
from uatr_keras.ais.ship_types import parse_ship_type_classes
from uatr_keras.ais.tracks import (
    TRACK_STEP_S,
    Passage,
    extract_passages,
    find_reception_intervals,
    find_track_gaps,
)
from uatr_keras.surveys.clock_alignment import ClockModel
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.utils.intervals import Intervals, merge_intervals, subtract_intervals

# Lower MMSIs identify base stations, and higher ones aids to navigation such as buoys.
_MIN_VESSEL_MMSI = 100_000_000
_MIN_NAVIGATION_AID_MMSI = 990_000_000


@dataclass(frozen=True, kw_only=True)
class VesselTraffic:
    """The vessels under way around the hydrophone. Times are UTC until `to_recorder_time`.

    Attributes:
        ais_log: The source of the vessels' names and type codes.
        passages: The passages within `--empty-km`, sorted by start.
        approach_steps: For each passage, the indices into its `distances_m` of its closest
            approaches within `--alone-km`.
        reception_intervals: Times at which AIS was received and no nearby track was interrupted,
            shape `(intervals, 2)`.
        class_by_type_code: The parsed `--ship-types`.
    """

    ais_log: AisLog
    passages: tuple[Passage, ...]
    approach_steps: tuple[tuple[int, ...], ...]
    reception_intervals: Intervals
    class_by_type_code: dict[int, str]

    @classmethod
    def from_log(cls, ais_log: AisLog, settings: SurveySettings) -> Self:
        """Extract the passages from `ais_log`, with the distances and classes in `settings`."""
        radius_m = 1000 * settings.empty_km
        passages = extract_passages(ais_log, radius_m)
        track_gaps = merge_intervals(find_track_gaps(passages, radius_m))
        return cls(
            ais_log=ais_log,
            passages=tuple(passages),
            approach_steps=tuple(
                tuple(passage.find_closest_approaches(1000 * settings.alone_km))
                for passage in passages
            ),
            reception_intervals=subtract_intervals(find_reception_intervals(ais_log), track_gaps),
            class_by_type_code=parse_ship_type_classes(settings.ship_types),
        )

    @property
    def approach_times(self) -> np.ndarray:
        """The sorted times of all closest approaches, shape `(approaches,)`."""
        return np.sort(
            [
                passage.start_s + TRACK_STEP_S * step
                for passage, steps in zip(self.passages, self.approach_steps, strict=True)
                for step in steps
            ]
        )

    def to_recorder_time(self, clock_model: ClockModel) -> Self:
        """Return a copy whose times are on the time axis of the recorder with `clock_model`."""
        starts = clock_model.to_recorder_time(
            np.array([passage.start_s for passage in self.passages])
        )
        return dataclasses.replace(
            self,
            passages=tuple(
                dataclasses.replace(passage, start_s=round(start))
                for passage, start in zip(self.passages, starts, strict=True)
            ),
            reception_intervals=clock_model.to_recorder_time(self.reception_intervals),
        )

    def get_vessel_class(self, mmsi: int) -> str:
        """Return the class of all type codes that `mmsi` reported.

        The result is empty if the codes have no common class, or if `mmsi` is not a vessel.
        """
        type_codes = self.ais_log.type_codes_by_mmsi.get(mmsi, ())
        class_names = {self.class_by_type_code.get(type_code, "") for type_code in type_codes}
        is_vessel = _MIN_VESSEL_MMSI <= mmsi < _MIN_NAVIGATION_AID_MMSI
        return class_names.pop() if is_vessel and len(class_names) == 1 else ""
