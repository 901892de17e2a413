"""A survey's transits and training labels.

Every `field(name=...)` in this module is part of the stored format of `data/findings.npz`.

Times without a unit suffix (`start`, `peak`, `end`, `time`) are seconds on a recorder's time axis:
Unix time, or the offset into the file if the recorder has no clock.
"""

from msgspec import Struct, field

BACKGROUND_LABEL = "background"
UNCLASSIFIED_LABEL = "vessel"

# Values of `Transit.ais`.
AIS_MATCHED = "matched"
AIS_NO_VESSEL = "none"
AIS_NO_DATA = "no data"

# Values of `Transit.label_source` and `TrainingLabel.source`.
SOURCE_REVIEW = "review"
SOURCE_AIS = "ais"
SOURCE_MODEL = "model"


class Transit(Struct, frozen=True):
    """One detection of a vessel in a recorder's audio.

    Attributes:
        recorder: Index of the recorder.
        start: Start in seconds on the recorder's time axis; see `Recorder.iso`.
        peak: Time of the highest level.
        end: End in seconds on the recorder's time axis.
        vessel_score: The detector's score at `peak`; None if the reviewer added the transit.
        level_db: Highest one-minute level near `peak` minus the site's background level, or None if
            too few minutes were recorded.
        model_class: The model's predicted class; empty without a model.
        probabilities: The model's probability for each class name.
        ais: `AIS_MATCHED`; `AIS_NO_VESSEL` if AIS was received and no vessel matched;
            `AIS_NO_DATA` during an AIS outage; empty if AIS was not applied.
        mmsi: MMSI of the matched vessel.
        ais_name: Name that the matched vessel reported.
        ais_type_code: Lowest ship type code that the matched vessel reported.
        ais_class: Class that `--ship-types` assigns to the matched vessel, or empty.
        closest_m: Distance of the matched vessel at its closest approach.
        speed_knots: Speed of the matched vessel at its closest approach.
        review_id: Identifier of the review decision on this transit, or empty.
        reviewed_class: Class that the reviewer assigned, or empty.
        is_vessel: False if the reviewer rejected the detection.
        reviewed_name: Vessel name that the reviewer entered.
    """

    recorder: int = field(name="recorder")
    start: float = field(name="start")
    peak: float = field(name="peak")
    end: float = field(name="end")
    vessel_score: float | None = field(name="vessel_score", default=None)
    level_db: float | None = field(name="level_db", default=None)
    model_class: str = field(name="model_class", default="")
    probabilities: dict[str, float] = field(name="probabilities", default_factory=dict)
    ais: str = field(name="ais", default="")
    mmsi: int | None = field(name="mmsi", default=None)
    ais_name: str = field(name="name", default="")
    ais_type_code: int | None = field(name="ais_type", default=None)
    ais_class: str = field(name="ais_class", default="")
    closest_m: int | None = field(name="closest_m", default=None)
    speed_knots: float | None = field(name="speed_knots", default=None)
    review_id: str = field(name="review", default="")
    reviewed_class: str = field(name="reviewed_class", default="")
    is_vessel: bool = field(name="is_vessel", default=True)
    reviewed_name: str = field(name="vessel", default="")

    @property
    def is_decided(self) -> bool:
        """Whether a review determines the label.

        Editing only the vessel name or the bounds does not override a class from AIS or the model.
        """
        if not self.review_id:
            return False
        has_suggested_class = bool(self.ais_class or self.model_class)
        return not self.is_vessel or bool(self.reviewed_class) or not has_suggested_class

    @property
    def label(self) -> str:
        """The class from the review, else from AIS, else from the model, else "vessel"."""
        if self.is_decided:
            return self.reviewed_class or UNCLASSIFIED_LABEL
        return self.ais_class or self.model_class or UNCLASSIFIED_LABEL

    @property
    def label_source(self) -> str:
        """The source of `label`: "review", "ais", "model", or empty."""
        if self.is_decided:
            return SOURCE_REVIEW
        if self.ais_class:
            return SOURCE_AIS
        return SOURCE_MODEL if self.model_class else ""

    @property
    def score(self) -> float | None:
        """The model's probability for `model_class`, or None without a model."""
        return self.probabilities.get(self.model_class)


class TrainingLabel(Struct, frozen=True):
    """A labeled interval of one recorder's audio.

    Attributes:
        recorder_index: Index into `SurveyResults.recorders`.
        start: Start on the recorder's time axis.
        end: End in seconds on the recorder's time axis.
        class_name: A vessel class, or `BACKGROUND_LABEL`.
        recording: Identifier shared by the labels of one passage, or by one hour of background.
        mmsi: MMSI of the vessel; None for background and for vessels without AIS.
        reviewed_name: Vessel name that the reviewer entered.
        source: `SOURCE_AIS` or `SOURCE_REVIEW`.
        model_class: The model's predicted class for the passage, or empty.
        is_trained_on: Whether the model's training data includes this vessel.
    """

    recorder_index: int = field(name="recorder")
    start: float = field(name="start")
    end: float = field(name="end")
    class_name: str = field(name="label")
    recording: str = field(name="recording")
    mmsi: int | None = field(name="mmsi", default=None)
    reviewed_name: str = field(name="vessel", default="")
    source: str = field(name="source", default=SOURCE_AIS)
    model_class: str = field(name="model_class", default="")
    is_trained_on: bool = field(name="is_trained_on", default=False)
