"""The AIS stage of a survey: clock alignment, transit matching and label generation."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from uatr_keras.ais.position_reports import AisLog
from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.datasets.clips import Clip
from uatr_keras.datasets.provenance import UNKNOWN_TRAINING_DATA_MESSAGE, TrainingProvenance
from uatr_keras.surveys.aggregation import RecorderSummary
from uatr_keras.surveys.ais_labeling import generate_ais_labels
from uatr_keras.surveys.ais_matching import align_recorder_clock, match_transits
from uatr_keras.surveys.clock_alignment import ClockAlignment
from uatr_keras.surveys.recorder import CLOCK_UTC
from uatr_keras.surveys.settings import SurveySettings
from uatr_keras.surveys.transits import TrainingLabel
from uatr_keras.surveys.vessel_traffic import VesselTraffic
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics, diagnose_items
from uatr_keras.utils.intervals import Intervals, merge_intervals


@dataclass(frozen=True)
class AisStageResult:
    """The result of `apply_ais`. The defaults describe a survey without AIS.

    Attributes:
        summaries: The input summaries, with clock messages and matched transits.
        labels: The training labels of all recorders whose clock is aligned with AIS time.
        diagnostics: Warnings about clocks, vessel types and the model's training data.
        utc_offset_diagnostic: The first of `diagnostics` that reports a wrong `--utc-offset`.
    """

    summaries: tuple[RecorderSummary, ...]
    labels: tuple[TrainingLabel, ...] = ()
    diagnostics: Diagnostics = ()
    utc_offset_diagnostic: Diagnostic | None = None


def apply_ais(
    summaries: Sequence[RecorderSummary],
    ais_log: AisLog,
    settings: SurveySettings,
    model_metadata: ModelMetadata | None,
) -> AisStageResult:
    """Apply `ais_log` to each recorder that has a clock.

    Args:
        summaries: All recorders of the survey, in order.
        ais_log: The merged position reports around the hydrophone.
        settings: The survey's settings.
        model_metadata: The metadata of `settings.model`, or None without a model. With a model,
            each vessel label records its prediction, and whether it was trained on the vessel.

    Returns:
        Copies of `summaries` with matched transits, the training labels and the warnings.
    """
    traffic = VesselTraffic.from_log(ais_log, settings)
    updated_summaries = list(summaries)
    labels: list[TrainingLabel] = []
    diagnostics: list[Diagnostic] = []
    utc_offset_diagnostic = None
    for index, summary in enumerate(summaries):
        if not summary.recorder.has_clock:
            continue
        alignment = align_recorder_clock(summary.recorder, summary.transits, traffic)
        if alignment.clock_model is None:
            diagnostic = _diagnose_misalignment(summary, alignment, settings.utc_offset)
            diagnostics.append(diagnostic)
            if alignment.utc_offset_correction_h is not None:
                utc_offset_diagnostic = utc_offset_diagnostic or diagnostic
            recorder = replace(summary.recorder, clock_message=str(diagnostic))
            updated_summaries[index] = dataclasses.replace(summary, recorder=recorder)
            continue

        clock_message = f"{alignment.description}."
        recorder = replace(summary.recorder, clock=CLOCK_UTC, clock_message=clock_message)
        aligned_traffic = traffic.to_recorder_time(alignment.clock_model)
        transits = match_transits(recorder, summary.transits, aligned_traffic, settings)
        updated_summaries[index] = dataclasses.replace(
            summary, recorder=recorder, transits=transits
        )
        vessel_intervals = _find_vessel_window_intervals(summary)
        recorder_labels = generate_ais_labels(
            index, recorder, transits, vessel_intervals, aligned_traffic, settings
        )
        if model_metadata:
            recorder_labels = _add_model_classes(recorder_labels, summary, model_metadata)
        labels += recorder_labels

    if labels and model_metadata:
        labels = _mark_training_vessels(labels, ais_log, model_metadata)
        if not model_metadata.training_data_known:
            diagnostics.append(Diagnostic(Category.LEAKAGE, UNKNOWN_TRAINING_DATA_MESSAGE))
    diagnostics += _diagnose_unmapped_vessel_types(updated_summaries)
    return AisStageResult(
        tuple(updated_summaries), tuple(labels), tuple(diagnostics), utc_offset_diagnostic
    )


def _diagnose_misalignment(
    summary: RecorderSummary, alignment: ClockAlignment, utc_offset_h: float | None
) -> Diagnostic:
    """Report that the recorder's transit times, with `utc_offset_h`, do not match AIS."""
    name = summary.recorder.name
    if alignment.utc_offset_correction_h is None:
        return Diagnostic(
            Category.CLOCK,
            f"The transit times of {name} do not match AIS: {alignment.description}",
            remedy="No labels were generated for this recorder. Check --position, and that "
            "the AIS logs cover the recorded period. If there are few vessels, survey more audio.",
        )
    if utc_offset_h is None:
        start_time = summary.recordings[0].timestamp.start
        zone_offset = start_time.utcoffset() if start_time else None
        utc_offset_h = zone_offset.total_seconds() / 3600 if zone_offset else 0
    corrected_offset_h = utc_offset_h + alignment.utc_offset_correction_h
    return Diagnostic(
        Category.CLOCK,
        f"The transit times of {name} do not match AIS at the UTC offset in use, "
        f"{utc_offset_h:g} h. They match only with --utc-offset {corrected_offset_h:g}: "
        f"{alignment.description}",
        remedy="No labels were generated for this recorder.",
    )


def _diagnose_unmapped_vessel_types(summaries: Sequence[RecorderSummary]) -> Diagnostics:
    mmsis = {
        str(transit.mmsi)
        for summary in summaries
        for transit in summary.transits
        if transit.mmsi and not transit.ais_class
    }
    return diagnose_items(
        Category.EXCLUDED_INPUT,
        "No labels were generated for vessels whose AIS type has no class in --ship-types",
        sorted(mmsis),
    )


def _find_vessel_window_intervals(summary: RecorderSummary) -> Intervals:
    """Return the windows in which a vessel was detected, on the recorder's time axis."""
    intervals_by_file = []
    for recording, start_time in zip(summary.recordings, summary.start_times, strict=True):
        window_intervals_s = np.column_stack([recording.start_s, recording.end_s])
        vessel_intervals_s = window_intervals_s[recording.reasons == ""]
        elapsed_s = recording.timestamp.compute_elapsed_s(vessel_intervals_s)
        intervals_by_file.append(merge_intervals(start_time + elapsed_s))
    return np.concatenate(intervals_by_file)


def _add_model_classes(
    labels: Sequence[TrainingLabel], summary: RecorderSummary, model_metadata: ModelMetadata
) -> tuple[TrainingLabel, ...]:
    """Set `model_class` to the most probable vessel class over each passage's labeled windows."""
    class_names = model_metadata.class_names
    sums_by_passage: dict[str, np.ndarray] = {}
    for label in labels:
        if not label.mmsi:
            continue
        probability_sums = sums_by_passage.setdefault(label.recording, np.zeros(len(class_names)))
        for interval in summary.recorder.iter_file_intervals(label.start, label.end):
            windows = summary.recordings[interval.file_index].windows
            center_s = windows.center_s - interval.offset_s
            is_labeled = (center_s >= 0) & (center_s < interval.duration_s)
            probability_sums += windows.probabilities[is_labeled].sum(axis=0)

    is_vessel_class = np.array(class_names) != model_metadata.background
    classes_by_passage = {
        passage_id: class_names[(probability_sums * is_vessel_class).argmax()]
        for passage_id, probability_sums in sums_by_passage.items()
        if probability_sums.any()
    }
    return tuple(
        replace(label, model_class=classes_by_passage.get(label.recording, "")) for label in labels
    )


def _mark_training_vessels(
    labels: Sequence[TrainingLabel], ais_log: AisLog, model_metadata: ModelMetadata
) -> list[TrainingLabel]:
    """Set `is_trained_on` for each vessel whose MMSI or name is in the model's training data."""
    mmsis = sorted({label.mmsi for label in labels if label.mmsi})
    query_clips = [
        Clip(
            path="",
            label="",
            recording="",
            vessel=str(mmsi),
            content_hash=str(mmsi),
            candidate_vessels=(ais_log.names_by_mmsi.get(mmsi, ""),),
        )
        for mmsi in mmsis
    ]
    is_match = TrainingProvenance.from_metadata(model_metadata).match_clips(query_clips)
    training_mmsis = set(itertools.compress(mmsis, is_match))
    return [replace(label, is_trained_on=label.mmsi in training_mmsis) for label in labels]
