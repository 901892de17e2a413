"""The workflow of `evaluate`. It runs the saved model on audio, without the feature cache."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from uatr_keras.artifacts.model_metadata import ModelMetadata
from uatr_keras.artifacts.run_directory import Run, resolve_model_path
from uatr_keras.datasets.bias import diagnose_missing_bands
from uatr_keras.datasets.clips import Clip, ClipTable
from uatr_keras.datasets.loader import list_clips
from uatr_keras.datasets.merge import normalize_class_names
from uatr_keras.datasets.provenance import (
    AMBIGUOUS_NAME_MATCH_MESSAGE,
    UNKNOWN_TRAINING_DATA_MESSAGE,
    TrainingProvenance,
)
from uatr_keras.datasets.segments import Segment
from uatr_keras.datasets.splitting.groups import group_by_vessel
from uatr_keras.evaluation import clip_selection
from uatr_keras.evaluation.conditions import (
    EvaluationConditions,
    compute_robustness_metrics,
    validate_noise_options,
)
from uatr_keras.evaluation.degradations import CONVERTERS
from uatr_keras.evaluation.metrics import compute_metrics, compute_summary_metrics
from uatr_keras.evaluation.predictions import SegmentPredictions
from uatr_keras.experiments.clip_predictor import ClipPredictor, SegmentOutputs
from uatr_keras.experiments.evaluation_outputs import write_evaluation_outputs
from uatr_keras.experiments.run_inputs import diagnose_skipped_files
from uatr_keras.inference.model_loader import load_compiled_model
from uatr_keras.runtime.initialization import initialize_runtime
from uatr_keras.settings import LABEL_PARSING_SETTINGS, Backend, Settings
from uatr_keras.storage.overwrite_guard import require_empty_directory
from uatr_keras.utils.diagnostics import (
    Category,
    Diagnostic,
    Diagnostics,
    diagnose_items,
    format_diagnostics,
    join_sentences,
)
from uatr_keras.utils.formatting import format_flag, format_truncated_list, replace_surrogates
from uatr_keras.utils.validation import require

logger = logging.getLogger(__name__)

# The entries of a run's `metrics.json` that are copied instead of recomputed.
_COPIED_METRIC_KEYS = (
    "split",
    "leaks",
    "shared_vessels",
    "shared_recordings",
    "simulated",
    "notes",
    "linear",
)


@dataclass(frozen=True)
class _Evaluation:
    """The results of running a model on test data.

    Attributes:
        outputs: The model outputs under all conditions.
        predictions: The predictions for the clean audio.
        test_metadata: The entries of `metrics.json` that describe the test data.
    """

    outputs: SegmentOutputs
    predictions: SegmentPredictions
    test_metadata: Mapping[str, Any]


def evaluate_run(
    run: str | Path,
    data: Sequence[Path] | str | Path | None = None,
    *,
    snr: Sequence[float] = (),
    noise: str | Path | None = None,
    recorders: bool = False,
    out: str | Path | None = None,
    backend: Backend | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Evaluate a saved model on the test split of its run, or on other labeled data.

    Args:
        run: A run directory or, with `data`, a `.keras` file.
        data: Other labeled audio, or None for the test split of `run`.
        snr: Signal-to-noise ratios in dB at which to evaluate with added noise.
        noise: A directory of ambient recordings, or None for white noise.
        recorders: Whether to also evaluate with each of `CONVERTERS`.
        out: A new or empty output directory, or None to write nothing.
        backend: The Keras backend, or None for the default.
        **settings: Fields of `Source`.

    Returns:
        The contents of `metrics.json`.

    Raises:
        UatrError: If an argument is invalid, the test audio has changed since training, or no
            segment is left to evaluate.
    """
    validate_noise_options(snr, noise)
    require(
        Path(run).exists(), f"The run {run} does not exist. Pass a run directory or a .keras file."
    )
    if out is not None:
        require_empty_directory(Path(out))
    has_external_data = data is not None or "dataset" in settings
    if has_external_data:
        source = Settings().replace_fields(data=data, **settings).source
        test_labels = None
    else:
        _validate_test_split_options(Path(run), settings)
        source = Run(Path(run)).settings.replace_fields(**settings).source
        test_labels = clip_selection.read_test_labels(Run(Path(run)))
    conditions = EvaluationConditions(
        snrs_db=tuple(snr),
        noise_directory=Path(noise) if noise else None,
        converter_names=tuple(CONVERTERS) if recorders else (),
    )

    initialize_runtime(backend)
    model_metadata, forward = load_compiled_model(
        resolve_model_path(run), ["probabilities", "network_logits"]
    )
    predictor = ClipPredictor(model_metadata, forward, source, conditions)
    clip_table = normalize_class_names(
        list_clips(source, model_metadata.front_end.segment_s),
        model_metadata.class_names,
        model_metadata.background,
    )
    if test_labels is None:
        evaluation = _evaluate_external_data(predictor, clip_table)
    else:
        evaluation = _evaluate_test_split(predictor, clip_table, Run(Path(run)), test_labels)

    metrics = _assemble_metrics(evaluation, model_metadata, conditions)
    for warning_message in metrics["notes"]:
        logger.warning("%s", warning_message)
    if out is not None:
        write_evaluation_outputs(Path(out), metrics, evaluation.predictions)
    return metrics


def _validate_test_split_options(run_path: Path, settings: Mapping[str, Any]) -> None:
    """Raise a `UatrError` if `run_path` or `settings` is valid only with `--data`."""
    invalid_flags = [format_flag(name) for name in settings if name not in LABEL_PARSING_SETTINGS]
    require(
        not invalid_flags, f"{format_truncated_list(invalid_flags)} can only be used with --data."
    )
    require(
        run_path.is_dir(),
        f"{run_path} is not a run directory, so it has no test split. Add --data.",
    )


def _evaluate_test_split(
    predictor: ClipPredictor,
    clip_table: ClipTable,
    run: Run,
    test_labels: clip_selection.LabelsBySegment,
) -> _Evaluation:
    """Evaluate the segments in `test_labels`, and verify that they match the audio `run` tested."""

    def is_test_segment(segment: Segment) -> bool:
        return (replace_surrogates(segment.clip.path), segment.start_s) in test_labels

    test_table = clip_selection.select_test_clips(clip_table, test_labels)
    outputs = predictor.predict_clips(test_table, is_test_segment)
    stored_metrics = run.metrics
    require(
        outputs.segments.hash_segments(outputs.segment_indices)
        == stored_metrics["test_fingerprint"],
        f"The test audio has changed since {run.folder} was trained. "
        "Add --data to evaluate the current files.",
    )
    # The bootstrap depends on the group ids, so reusing the stored ones reproduces its intervals.
    stored_groups = SegmentPredictions.read_csv(run.folder / "predictions.csv").groups
    predictions = replace(
        _build_predictions(outputs, predictor.model_metadata), groups=stored_groups
    )
    test_metadata = {key: stored_metrics[key] for key in _COPIED_METRIC_KEYS}
    return _Evaluation(outputs, predictions, test_metadata)


def _evaluate_external_data(predictor: ClipPredictor, clip_table: ClipTable) -> _Evaluation:
    """Evaluate the clips of `clip_table` that are not part of the model's training data."""
    model_metadata = predictor.model_metadata
    provenance = TrainingProvenance.from_metadata(model_metadata)
    unseen_table, training_clips = clip_selection.select_unseen_clips(
        clip_table, model_metadata.class_names, provenance
    )
    # Excerpts of the training audio are identified by landmark hashes, which are available only
    # after segmentation.
    outputs, excerpt_clips = _exclude_training_excerpts(
        predictor.predict_clips(unseen_table), provenance
    )
    exclusion_diagnostics = clip_selection.diagnose_training_clips(
        (*training_clips, *excerpt_clips)
    )
    require(
        len(outputs.segment_indices) > 0,
        join_sentences([clip_selection.NO_SEGMENTS_MESSAGE, *exclusion_diagnostics]),
    )
    segments = outputs.segments
    if not predictor.source.skip_bad_files:
        segments.require_readable()

    test_clips = [
        segments.clip_table.clips[index]
        for index in np.unique(segments.clip_indices[outputs.segment_indices])
    ]
    ambiguous_paths = {clip.path for clip in test_clips if provenance.is_possible_match(clip)}
    diagnostics = (
        *diagnose_skipped_files(segments.bad_files),
        *segments.diagnostics,
        *exclusion_diagnostics,
        *diagnose_items(Category.LEAKAGE, AMBIGUOUS_NAME_MATCH_MESSAGE, sorted(ambiguous_paths)),
        *_diagnose_unnamed_vessels(test_clips),
        *diagnose_missing_bands(segments.clip_table, model_metadata.front_end),
    )
    test_metadata = {
        "split": "other",
        "leaks": None if ambiguous_paths else False,
        "simulated": segments.clip_table.dataset == "simulated",
        "notes": format_diagnostics(diagnostics),
    }
    return _Evaluation(outputs, _build_predictions(outputs, model_metadata), test_metadata)


def _exclude_training_excerpts(
    outputs: SegmentOutputs, provenance: TrainingProvenance
) -> tuple[SegmentOutputs, tuple[Clip, ...]]:
    """Return `outputs` without the clips that match `provenance`, and those clips."""
    clips = outputs.segments.clip_table.clips
    is_training_clip = clip_selection.match_training_groups(clips, provenance)
    unseen_mask = ~is_training_clip[outputs.segments.clip_indices[outputs.segment_indices]]
    unseen_outputs = replace(
        outputs,
        segment_indices=outputs.segment_indices[unseen_mask],
        probabilities=outputs.probabilities[unseen_mask],
        network_logits=outputs.network_logits[unseen_mask],
    )
    return unseen_outputs, tuple(itertools.compress(clips, is_training_clip))


def _diagnose_unnamed_vessels(clips: Sequence[Clip]) -> Diagnostics:
    if all(clip.vessel for clip in clips):
        return ()
    summary = "Some clips have no vessel name, so they may include vessels from the training data"
    return (Diagnostic(Category.LEAKAGE, summary),)


def _build_predictions(
    outputs: SegmentOutputs, model_metadata: ModelMetadata
) -> SegmentPredictions:
    """Combine the probabilities for the clean audio with the ground truth."""
    segments = outputs.segments
    vessel_groups = group_by_vessel(segments.clip_table.clips)[segments.clip_indices]
    return SegmentPredictions.from_segments(
        segments,
        outputs.segment_indices,
        list(model_metadata.class_names),
        vessel_groups,
        outputs.probabilities[:, 0],
    )


def _assemble_metrics(
    evaluation: _Evaluation, model_metadata: ModelMetadata, conditions: EvaluationConditions
) -> dict[str, Any]:
    """Return the contents of `metrics.json` for `evaluation`."""
    outputs = evaluation.outputs
    labels = evaluation.predictions.labels
    metrics = {
        **compute_metrics(evaluation.predictions),
        **evaluation.test_metadata,
        "labels_from": outputs.segments.clip_table.label_source,
    }
    if not model_metadata.training_data_known and not metrics["leaks"]:
        metrics["leaks"] = None
        metrics["notes"] = list(dict.fromkeys([UNKNOWN_TRAINING_DATA_MESSAGE, *metrics["notes"]]))
    if model_metadata.with_linear:
        network_labels = outputs.network_logits[:, 0].argmax(axis=1)
        metrics["network"] = compute_summary_metrics(labels, network_labels)
    return metrics | compute_robustness_metrics(labels, outputs.probabilities, conditions)
