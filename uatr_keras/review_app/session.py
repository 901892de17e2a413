"""The server-side state of a survey under review."""

import threading
from pathlib import Path
from typing import Any

import numpy as np

from uatr_keras.artifacts.model_metadata import find_background_class
from uatr_keras.errors import UatrError
from uatr_keras.review_app.output_refresher import OutputRefresher
from uatr_keras.review_app.schema import (
    MAX_NAME_LENGTH,
    TransitEdit,
    serialize_recorder,
    serialize_transit,
)
from uatr_keras.storage.hashing import get_file_signature
from uatr_keras.surveys.review_log import Decision, ReviewLog
from uatr_keras.surveys.review_merge import ReviewedResults, apply_reviews
from uatr_keras.surveys.survey_directory import SurveyDirectory
from uatr_keras.surveys.transits import UNCLASSIFIED_LABEL, Transit
from uatr_keras.surveys.writers.manifest import write_manifest
from uatr_keras.tabular.name_normalization import normalize_name
from uatr_keras.utils.validation import require

_RESERVED_CLASS_NAMES = (UNCLASSIFIED_LABEL, "unknown", "not a vessel")


class EditConflictError(UatrError):
    """An edit is based on an outdated version of the transit or of the survey's results."""


class ReviewSession:
    """The reviewed transits of one survey, kept in sync with its files.

    It is thread-safe. Several pages may share a session, and several sessions may share a survey.

    Args:
        directory: A finished survey.

    Attributes:
        results: The survey's results before review. They are reloaded when their file changes.
        output_refresher: Rewrites the tables and the report. The caller must close it.
    """

    def __init__(self, directory: SurveyDirectory) -> None:
        self._directory = directory
        self._lock = threading.RLock()
        self._manifest_error_message = ""
        self._load_survey()
        self.output_refresher = OutputRefresher(directory)

    def get_state(self, results_version: str = "", since_line: int = -1) -> dict[str, Any]:
        """Return the changes since a previous state, as a JSON object.

        Args:
            results_version: `results_version` of the previous state. If it is not the current one,
                the state is complete and includes `survey_name` and `recorders`.
            since_line: `line_count` of the previous state.

        Returns:
            The changed transits, the removed identifiers, the versions and the class names.
        """
        with self._lock:
            self._sync_with_files()
            is_complete = results_version != self._results_version
            changed_ids = [
                transit_id
                for transit_id, line_number in self._change_line_by_id.items()
                if is_complete or line_number > since_line
            ]
            decisions = self._review_log.decisions
            state = {
                "results_version": self._results_version,
                "line_count": self._review_log.line_count,
                "class_names": self._list_class_names(),
                "transits": [
                    serialize_transit(
                        transit_id, self._transit_by_id[transit_id], decisions.get(transit_id)
                    )
                    for transit_id in changed_ids
                    if transit_id in self._transit_by_id
                ],
                "removed_ids": [
                    transit_id
                    for transit_id in changed_ids
                    if transit_id not in self._transit_by_id
                ],
                "transit_versions": {
                    transit_id: version
                    for transit_id, version in self._review_log.versions.items()
                    if is_complete or version > since_line
                },
                "unmatched_decision_count": self._unmatched_decision_count,
                "error_message": (
                    self._manifest_error_message or self.output_refresher.error_message
                ),
            }
            if is_complete:
                state["survey_name"] = self._directory.path.resolve().name
                state["recorders"] = list(map(serialize_recorder, self.results.recorders))
            return state

    def compute_similarity(self, transit_id: str) -> dict[str, float]:
        """Compare the embedding of `transit_id` with that of every detected transit.

        Returns:
            The cosine similarity of the mean-centered embeddings, for each transit identifier.

        Raises:
            UatrError: If `transit_id` is not a detected transit.
        """
        with self._lock:
            query_index = self._detection_index_by_id.get(transit_id)
            require(
                query_index is not None,
                "This transit was added manually, so it has no embedding. "
                "Select a detected transit.",
            )
            embeddings = np.nan_to_num(self.results.arrays.embeddings.astype(np.float32))
            embeddings -= embeddings.mean(axis=0)
            embeddings /= np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True), 1e-9)
            similarities = (embeddings @ embeddings[query_index]).tolist()
            return {
                candidate_id: round(similarities[index], 3)
                for candidate_id, index in self._detection_index_by_id.items()
                if index is not None
            }

    def add_class(self, class_name: str) -> None:
        """Add `class_name`, with its whitespace collapsed, to the selectable classes.

        Raises:
            UatrError: If `class_name` is empty, too long, reserved or a duplicate.
        """
        class_name = _collapse_whitespace(class_name)
        normalized_name = normalize_name(class_name)
        require(
            bool(normalized_name) and len(class_name) <= MAX_NAME_LENGTH,
            f"A class name must contain a letter or digit and have at most {MAX_NAME_LENGTH} "
            f"characters, got {class_name!r}.",
        )
        is_reserved = normalized_name in map(normalize_name, _RESERVED_CLASS_NAMES)
        require(
            not is_reserved and not find_background_class([class_name]),
            f"{class_name} cannot be a class name, because it is reserved. For audio without a "
            "vessel, choose “Not a vessel”.",
        )
        with self._lock, self._directory.get_write_lock("reviews"):
            self._sync_with_files()
            for existing_name in self._list_class_names():
                require(
                    normalize_name(existing_name) != normalized_name,
                    f"The class {existing_name} already exists.",
                )
            self._review_log.append_class(class_name)

    def save_decision(self, results_version: str, edit: TransitEdit) -> None:
        """Append a decision to the review log, rewrite the manifest and schedule other outputs.

        A failure to write the manifest is not raised, but reported in the state's `error_message`.

        Args:
            results_version: `results_version` of the state that `edit` is based on.
            edit: The decision to save.

        Raises:
            EditConflictError: If the results or the transit changed after that state.
            UatrError: If `edit` has an unknown class or recorder, or covers no recorded audio.
            OSError: If the review log cannot be written. The decision is then not saved.
        """
        with self._lock:
            with self._directory.get_write_lock("reviews"):
                self._sync_with_files()
                self._require_no_conflict(results_version, edit)
                decision = None if edit.clear else self._make_decision(edit)
                self._review_log.append_decision(edit.transit_id, decision)
                self._read_new_events()
            try:
                reviewed_results, _ = write_manifest(self._directory, self.results)
                self._manifest_error_message = ""
            except OSError as error:
                self._manifest_error_message = (
                    f"The decision is saved, but manifest.csv could not be written: {error}"
                )
                reviewed_results = apply_reviews(self.results, self._review_log.decisions)
            self._update_transits(reviewed_results)
            self.output_refresher.schedule_refresh()

    def _load_survey(self) -> None:
        """Read the results and the whole review log, and reset all derived state."""
        # Read before the results, so that a concurrent rewrite triggers another reload.
        results_version = self._read_results_version()
        results = self._directory.load_results()
        self._review_log = ReviewLog.from_directory(self._directory)
        self.results = results
        self._results_version = results_version
        self._detection_ids = list(map(self._make_detection_id, results.transits))
        self._transit_by_id: dict[str, Transit] = {}
        # The log's line count when each transit was last added, changed or removed.
        self._change_line_by_id: dict[str, int] = {}
        self._update_transits(apply_reviews(results, self._review_log.decisions))

    def _read_results_version(self) -> str:
        return str(get_file_signature(self._directory.results_path))

    def _sync_with_files(self) -> None:
        """Load any changes that a survey run or another session has written."""
        if self._read_results_version() != self._results_version:
            self._load_survey()
        elif self._read_new_events():
            self._update_transits(apply_reviews(self.results, self._review_log.decisions))

    def _read_new_events(self) -> list[str]:
        """Read the new lines of the review log, and return the changed transit identifiers."""
        changed_ids = self._review_log.read_new_events()
        self._change_line_by_id |= dict.fromkeys(changed_ids, self._review_log.line_count)
        return changed_ids

    def _make_detection_id(self, transit: Transit) -> str:
        """Derive an identifier for a detected `transit` from the file position of its peak."""
        recorder = self.results.recorders[transit.recorder]
        file_index, offset_s = recorder.locate_time(transit.peak)
        return f"{recorder.files[file_index].file_id}-{transit.recorder}-{offset_s:.0f}"

    def _update_transits(self, reviewed_results: ReviewedResults) -> None:
        """Replace the transits with those of `reviewed_results`, and record the changed IDs."""
        previous_transit_by_id = self._transit_by_id
        self._transit_by_id = {}
        self._detection_index_by_id: dict[str, int | None] = {}
        for transit, detection_index in zip(
            reviewed_results.transits, reviewed_results.detection_indices, strict=True
        ):
            # A transit without a review always has a detection index.
            transit_id = transit.review_id or self._detection_ids[detection_index or 0]
            self._transit_by_id[transit_id] = transit
            self._detection_index_by_id[transit_id] = detection_index
        self._unmatched_decision_count = len(reviewed_results.unmatched_decisions)
        for transit_id in previous_transit_by_id.keys() | self._transit_by_id.keys():
            if previous_transit_by_id.get(transit_id) != self._transit_by_id.get(transit_id):
                self._change_line_by_id[transit_id] = self._review_log.line_count

    def _list_class_names(self) -> list[str]:
        """Return the selectable classes. Added classes are last, to keep key bindings stable."""
        metadata = self.results.metadata
        ais_classes = {transit.ais_class for transit in self.results.transits}
        class_names = [
            *sorted({*metadata.class_names, *ais_classes}),
            *self._review_log.added_classes,
            *(decision.class_name for decision in self._review_log.decisions.values()),
        ]
        return [
            class_name
            for class_name in dict.fromkeys(class_names)
            if class_name and class_name != metadata.background_class
        ]

    def _require_no_conflict(self, results_version: str, edit: TransitEdit) -> None:
        """Raise `EditConflictError` unless `results_version` and `edit.version` are current."""
        if results_version != self._results_version:
            raise EditConflictError(
                "The survey was run again after this page loaded it. Repeat the decision."
            )
        transit_id = edit.transit_id
        is_merged_detection = (
            transit_id in self._change_line_by_id
            and transit_id not in self._transit_by_id
            and transit_id in self._detection_ids
        )
        if is_merged_detection or edit.version != self._review_log.versions.get(transit_id, 0):
            raise EditConflictError(
                "Another page has changed this transit. The decision from that page is kept."
            )

    def _make_decision(self, edit: TransitEdit) -> Decision:
        """Validate `edit`, and anchor it to the detected peak, or else to its first file."""
        require(
            not edit.class_name or edit.class_name in self._list_class_names(),
            f"The class {edit.class_name} does not exist. Add the class before assigning it.",
        )
        recorder_count = len(self.results.recorders)
        require(
            0 <= edit.recorder_index < recorder_count,
            f"recorder_index must be between 0 and {recorder_count - 1}, "
            f"got {edit.recorder_index}.",
        )
        recorder = self.results.recorders[edit.recorder_index]
        intervals = list(recorder.iter_file_intervals(edit.start, edit.end))
        require(
            bool(intervals),
            f"{recorder.name} has no audio between the transit's start and end. Move the start or "
            "the end so that the transit overlaps recorded audio.",
        )
        previous_decision = self._review_log.decisions.get(edit.transit_id)
        detection_index = self._detection_index_by_id.get(edit.transit_id)
        is_manually_added = previous_decision and previous_decision.detected_bounds_s is None
        if detection_index is None or is_manually_added:
            anchor_time = intervals[0].start + intervals[0].duration_s / 2
            detected_bounds_s = None
            model_class = ""
        else:
            detection = self.results.transits[detection_index]
            anchor_time = detection.peak
            detected_bounds_s = (detection.start - anchor_time, detection.end - anchor_time)
            model_class = detection.model_class
        file_index, anchor_offset_s = recorder.locate_time(anchor_time)
        file = recorder.files[file_index]
        return Decision(
            file_id=file.file_id,
            file_name=Path(file.path).name,
            anchor_offset_s=anchor_offset_s,
            bounds_s=(edit.start - anchor_time, edit.end - anchor_time),
            detected_bounds_s=detected_bounds_s,
            is_vessel=edit.is_vessel,
            class_name=edit.class_name if edit.is_vessel else "",
            vessel_name=_collapse_whitespace(edit.vessel_name),
            model_class=previous_decision.model_class if previous_decision else model_class,
        )


def _collapse_whitespace(text: str) -> str:
    return " ".join(text.split())
