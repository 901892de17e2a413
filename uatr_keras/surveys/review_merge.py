"""Merging of review decisions with a survey's transits and labels."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from uatr_keras.surveys.recorder import FileInterval
from uatr_keras.surveys.results import SurveyResults
from uatr_keras.surveys.review_log import Decision
from uatr_keras.surveys.transits import BACKGROUND_LABEL, SOURCE_REVIEW, TrainingLabel, Transit
from uatr_keras.utils.diagnostics import Category, Diagnostics, diagnose_items
from uatr_keras.utils.intervals import compute_cumulative_coverage, merge_intervals

# Times that differ by no more than this are equal, apart from rounding.
_TIME_TOLERANCE_S = 0.01


@dataclass(frozen=True, kw_only=True)
class ReviewedResults:
    """A survey's transits and labels with the review decisions applied.

    Attributes:
        transits: All transits, including rejected ones, sorted by recorder and start.
        detection_indices: For each transit, its index in `SurveyResults.transits`, or None if no
            detection corresponds to it.
        labels: The labels from AIS and from the review, sorted by recorder and start.
        unmatched_decisions: Decisions whose file is not in the survey. They apply again if the
            file is added back.
    """

    transits: tuple[Transit, ...]
    detection_indices: tuple[int | None, ...]
    labels: tuple[TrainingLabel, ...]
    unmatched_decisions: tuple[Decision, ...]

    @property
    def vessel_transits(self) -> tuple[Transit, ...]:
        """The transits that the reviewer has not rejected."""
        return tuple(transit for transit in self.transits if transit.is_vessel)

    @property
    def diagnostics(self) -> Diagnostics:
        """A warning that lists the files of `unmatched_decisions`, if there are any."""
        return diagnose_items(
            Category.EXCLUDED_INPUT,
            "Review decisions are not applied, because their files are not in the survey",
            sorted({decision.file_name for decision in self.unmatched_decisions}),
            remedy="Survey those files again to apply the decisions.",
        )


@dataclass(frozen=True, kw_only=True)
class _ResolvedDecision:
    """A decision converted to its recorder's time axis.

    Attributes:
        decision: The stored decision.
        transit: The reviewed transit, with the bounds that the reviewer confirmed or set.
        matching_indices: Indices of the detected transits that the decision replaces.
        detection_index: The element of `matching_indices` whose peak is nearest the anchor, or
            None.
        extent: The smallest interval that contains the decision's reviewed and detected bounds.
    """

    decision: Decision
    transit: Transit
    matching_indices: np.ndarray
    detection_index: int | None
    extent: tuple[float, float]


def apply_reviews(results: SurveyResults, decisions: Mapping[str, Decision]) -> ReviewedResults:
    """Replace the detected transits and AIS labels that review decisions override.

    Args:
        results: The survey before review.
        decisions: The decision for each transit identifier, as in `ReviewLog.decisions`.

    Returns:
        The merged transits and labels.
    """
    resolved_decisions, unmatched_decisions = _resolve_decisions(results, decisions)
    decision_counts = np.zeros(len(results.transits), int)
    for resolved_decision in resolved_decisions:
        decision_counts[resolved_decision.matching_indices] += 1
    indexed_transits: list[tuple[Transit, int | None]] = [
        (results.transits[index], index) for index in np.flatnonzero(decision_counts == 0).tolist()
    ]
    for resolved_decision in resolved_decisions:
        index = resolved_decision.detection_index
        if index is not None and (decision_counts[resolved_decision.matching_indices] == 1).all():
            transits = _merge_with_detection(resolved_decision, results.transits[index])
        else:
            transits = [resolved_decision.transit]
        indexed_transits += [(transit, index) for transit in transits]
    indexed_transits.sort(key=lambda pair: (pair[0].recorder, pair[0].start))
    return ReviewedResults(
        transits=tuple(transit for transit, _ in indexed_transits),
        detection_indices=tuple(index for _, index in indexed_transits),
        labels=_merge_labels(results.labels, resolved_decisions),
        unmatched_decisions=tuple(unmatched_decisions),
    )


def _resolve_decisions(
    results: SurveyResults, decisions: Mapping[str, Decision]
) -> tuple[list[_ResolvedDecision], list[Decision]]:
    """Return the resolved `decisions`, and those whose file is not in `results`."""
    bursts_by_file_id = _group_bursts_by_file_id(results)
    recorder_indices, starts, peaks, ends = np.reshape(
        [
            (transit.recorder, transit.start, transit.peak, transit.end)
            for transit in results.transits
        ],
        (-1, 4),
    ).T
    resolved_decisions = []
    unmatched_decisions = []
    for review_id, decision in decisions.items():
        file_id = decision.file_id
        if file_id not in bursts_by_file_id:
            file_id = results.metadata.replacement_file_ids.get(file_id, file_id)
        if file_id not in bursts_by_file_id:
            unmatched_decisions.append(decision)
            continue
        recorder_index, bursts = bursts_by_file_id[file_id]
        anchor_time = _convert_offset_to_time(bursts, decision.anchor_offset_s)
        bounds = anchor_time + np.array([*decision.bounds_s, *(decision.detected_bounds_s or ())])
        extent = (float(bounds.min()), float(bounds.max()))
        is_match = (extent[0] <= peaks) & (peaks <= extent[1])
        if decision.detected_bounds_s is not None:
            is_match |= (starts <= anchor_time) & (anchor_time <= ends)
        matching_indices = np.flatnonzero(is_match & (recorder_indices == recorder_index))
        detection_index = None
        base_transit = Transit(recorder_index, anchor_time, anchor_time, anchor_time)
        if len(matching_indices):
            peak_distances_s = np.abs(peaks[matching_indices] - anchor_time)
            detection_index = int(matching_indices[peak_distances_s.argmin()])
            base_transit = results.transits[detection_index]
        start, end = bounds[:2].round(3).tolist()
        transit = replace(
            base_transit,
            start=start,
            peak=min(max(base_transit.peak, start), end),
            end=end,
            review_id=review_id,
            reviewed_class=decision.class_name,
            is_vessel=decision.is_vessel,
            reviewed_name=decision.vessel_name,
        )
        resolved_decisions.append(
            _ResolvedDecision(
                decision=decision,
                transit=transit,
                matching_indices=matching_indices,
                detection_index=detection_index,
                extent=extent,
            )
        )
    return resolved_decisions, unmatched_decisions


def _group_bursts_by_file_id(results: SurveyResults) -> dict[str, tuple[int, list[FileInterval]]]:
    """Return the recorder index and the bursts of each file in `results`."""
    bursts_by_file_id = {}
    for recorder_index, recorder in enumerate(results.recorders):
        bursts_by_file_index = collections.defaultdict(list)
        for burst in recorder.bursts:
            bursts_by_file_index[burst.file_index].append(burst)
        for file_index, file in enumerate(recorder.files):
            bursts_by_file_id[file.file_id] = (recorder_index, bursts_by_file_index[file_index])
    return bursts_by_file_id


def _convert_offset_to_time(bursts: Sequence[FileInterval], offset_s: float) -> float:
    """Convert `offset_s` into the file that consists of `bursts` to its recorder's time axis."""
    burst = next((burst for burst in reversed(bursts) if burst.offset_s <= offset_s), bursts[0])
    return burst.start + offset_s - burst.offset_s


def _merge_with_detection(
    resolved_decision: _ResolvedDecision, detection: Transit
) -> list[Transit]:
    """Update a reviewed transit with the current `detection`, which later audio may have extended.

    The training label is not extended: it covers only the audio that was reviewed.
    """
    transit = resolved_decision.transit
    decision = resolved_decision.decision
    if decision.detected_bounds_s is None:
        return [transit]
    if not decision.is_vessel:
        # If the peak is now outside the rejected interval, the remainder needs its own review.
        extent_start, extent_end = resolved_decision.extent
        if detection.peak > extent_end:
            return [transit, replace(detection, start=extent_end)]
        if detection.peak < extent_start:
            return [transit, replace(detection, end=extent_start)]
        return [transit]
    is_start_unedited, is_end_unedited = np.isclose(
        decision.bounds_s, decision.detected_bounds_s, rtol=0, atol=_TIME_TOLERANCE_S
    )
    start = min(transit.start, detection.start) if is_start_unedited else transit.start
    end = max(transit.end, detection.end) if is_end_unedited else transit.end
    return [replace(transit, start=start, peak=min(max(detection.peak, start), end), end=end)]


def _merge_labels(
    ais_labels: Sequence[TrainingLabel], resolved_decisions: Sequence[_ResolvedDecision]
) -> tuple[TrainingLabel, ...]:
    """Return the reviewer's labels, plus the `ais_labels` that no decision overrides.

    A decided transit overrides all labels of each passage that it overlaps. Any reviewed transit
    overrides the background labels that it overlaps.
    """
    final_decisions = [
        resolved_decision
        for resolved_decision in resolved_decisions
        if resolved_decision.transit.is_decided
    ]
    overlaps_final_decision = _compute_overlap_mask(ais_labels, final_decisions)
    overlaps_any_decision = _compute_overlap_mask(ais_labels, resolved_decisions)
    overridden_passages = {
        (label.recorder_index, label.recording)
        for label, has_overlap in zip(ais_labels, overlaps_final_decision, strict=True)
        if label.mmsi and has_overlap
    }
    labels = []
    for label, has_overlap in zip(ais_labels, overlaps_any_decision, strict=True):
        passage_key = (label.recorder_index, label.recording)
        is_overridden = passage_key in overridden_passages if label.mmsi else has_overlap
        if not is_overridden:
            labels.append(label)
    labels += _make_review_labels(
        [resolved_decision.transit for resolved_decision in final_decisions]
    )
    return tuple(sorted(labels, key=lambda label: (label.recorder_index, label.start)))


def _compute_overlap_mask(
    labels: Sequence[TrainingLabel], resolved_decisions: Sequence[_ResolvedDecision]
) -> np.ndarray:
    """Return whether each of `labels` overlaps the extent of a decision, shape `(labels,)`."""
    recorder_indices, starts, ends = np.reshape(
        [(label.recorder_index, label.start, label.end) for label in labels], (-1, 3)
    ).T
    overlap_mask = np.zeros(len(labels), bool)
    reviewed_recorder_indices = {
        resolved_decision.transit.recorder for resolved_decision in resolved_decisions
    }
    for recorder_index in reviewed_recorder_indices:
        extents = merge_intervals(
            resolved_decision.extent
            for resolved_decision in resolved_decisions
            if resolved_decision.transit.recorder == recorder_index
        )
        covered_at_start_s = compute_cumulative_coverage(extents, starts + _TIME_TOLERANCE_S)
        covered_at_end_s = compute_cumulative_coverage(extents, ends - _TIME_TOLERANCE_S)
        is_overlapped = covered_at_end_s > covered_at_start_s
        overlap_mask |= (recorder_indices == recorder_index) & is_overlapped
    return overlap_mask


def _make_review_labels(decided_transits: Sequence[Transit]) -> list[TrainingLabel]:
    """Return a label for each of `decided_transits` with a class. Overlaps stay unlabeled."""
    labels: list[TrainingLabel] = []
    latest_end_by_recorder: dict[int, float] = {}
    for transit in sorted(decided_transits, key=lambda transit: (transit.recorder, transit.start)):
        start = transit.start
        latest_end = latest_end_by_recorder.get(transit.recorder, -np.inf)
        if start < latest_end:
            has_recorder_label = bool(labels) and labels[-1].recorder_index == transit.recorder
            if has_recorder_label and labels[-1].end > start:
                labels[-1] = replace(labels[-1], end=max(start, labels[-1].start))
            start = latest_end
        latest_end_by_recorder[transit.recorder] = max(transit.end, start)
        class_name = transit.reviewed_class if transit.is_vessel else BACKGROUND_LABEL
        if class_name and transit.end > start:
            labels.append(
                TrainingLabel(
                    recorder_index=transit.recorder,
                    start=start,
                    end=transit.end,
                    class_name=class_name,
                    recording=f"review {transit.review_id}",
                    mmsi=transit.mmsi if transit.is_vessel else None,
                    reviewed_name=transit.reviewed_name if transit.is_vessel else "",
                    source=SOURCE_REVIEW,
                )
            )
    return labels
