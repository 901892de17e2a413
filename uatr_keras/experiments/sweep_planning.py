"""Expanding an experiment into runs, and matching them with existing run directories."""

import dataclasses
import functools
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uatr_keras.artifacts.run_directory import Run
from uatr_keras.experiments.run_inputs import DatasetCache
from uatr_keras.experiments.run_resumption import find_run_mismatch
from uatr_keras.experiments.run_spec import RunSpec, extract_runtime_settings
from uatr_keras.experiments.variants import Experiment
from uatr_keras.settings import BASELINE_MODEL, RuntimeSettings, Split
from uatr_keras.storage.hashing import hash_json
from uatr_keras.utils.formatting import format_flag
from uatr_keras.utils.validation import require

_DIRECTORY_HASH_LENGTH = 8


@dataclass(frozen=True)
class PlannedRun:
    """One training of an experiment.

    Attributes:
        run: The run directory, which may be new, unfinished or finished.
        run_spec: The run's settings, network, data and partition.
    """

    run: Run
    run_spec: RunSpec


# The runs for every seed and fold, by split method and then by variant name.
SweepPlan = dict[str, dict[str, tuple[PlannedRun, ...]]]


def plan_runs(
    experiment: Experiment,
    common_settings: Mapping[str, Any],
    output_directory: Path,
    repeat_count: int,
) -> SweepPlan:
    """Specify and validate every run of `experiment`, without writing to `output_directory`.

    Args:
        experiment: The variants and split methods.
        common_settings: `preset`, `data` and the other settings of every variant.
        output_directory: The comparison's directory.
        repeat_count: The number of consecutive seeds, starting at the `seed` setting.

    Returns:
        The runs of every variant and of the baseline.

    Raises:
        UatrError: A setting or the data is invalid for one of the runs.
    """
    runtime_settings, overrides = extract_runtime_settings(common_settings)
    require(
        runtime_settings.num_hosts == 1,
        f"compare requires --num-hosts 1, got {runtime_settings.num_hosts}.",
    )
    base_split = Split(**{name: overrides[name] for name in vars(Split()) if name in overrides})
    require(
        base_split.split != "none",
        "compare requires a test split, got --split none. Use, for example, --split vessel.",
    )
    split_methods = experiment.split_methods or (base_split.split,)
    base_specs = _build_variant_specs(
        experiment, {**overrides, "split": split_methods[0]}, runtime_settings
    )
    # No variant is tested on the training data of any `init` model, so all get the same splits.
    excluded_from_test = functools.reduce(
        operator.or_, (run_spec.excluded_from_test for run_spec in base_specs.values())
    )
    plan: SweepPlan = {split_method: {} for split_method in split_methods}
    for variant_name, base_spec in base_specs.items():
        variant_directory = output_directory / "runs" / re.sub(r"[^\w.=-]", "_", variant_name)
        for split_method in split_methods:
            run_specs = [
                base_spec.replace_split(split_settings, excluded_from_test)
                for split_settings in _list_split_settings(base_split, split_method, repeat_count)
            ]
            plan[split_method][variant_name] = tuple(
                PlannedRun(_resolve_run(run_spec, variant_directory), run_spec)
                for run_spec in run_specs
            )
    return plan


def _list_split_settings(base_split: Split, split_method: str, repeat_count: int) -> list[Split]:
    """Return a copy of `base_split` with `split_method` for each seed and fold."""
    return [
        dataclasses.replace(base_split, split=split_method, seed=seed, fold=fold)
        for seed in range(base_split.seed, base_split.seed + repeat_count)
        for fold in range(base_split.folds or 1)
    ]


def _build_variant_specs(
    experiment: Experiment, common_overrides: Mapping[str, Any], runtime_settings: RuntimeSettings
) -> dict[str, RunSpec]:
    """Return one specification for each variant of `experiment`, and one for the baseline."""
    variants = {**experiment.variants, BASELINE_MODEL: {"model": BASELINE_MODEL}}
    init_path = common_overrides.get("init")
    dataset_cache: DatasetCache = {}
    run_specs = {}
    for variant_name, variant_overrides in variants.items():
        overrides = {**common_overrides, **variant_overrides}
        if variant_name == BASELINE_MODEL and init_path:
            overrides |= _make_baseline_overrides(init_path)
        preset = overrides.pop("preset")
        run_spec = RunSpec.from_preset(
            preset, overrides, runtime_settings, dataset_cache=dataset_cache
        )
        _require_effective_overrides(variant_overrides, run_spec.settings.architecture.model)
        run_specs[variant_name] = run_spec
    return run_specs


def _make_baseline_overrides(init_path: Path) -> dict[str, Any]:
    """Return settings that train from scratch on the features of the model at `init_path`."""
    from uatr_keras.models.loading import load_model

    model_metadata = load_model(init_path).record
    architecture = model_metadata.architecture
    return {
        "init": None,
        "head_only": False,
        "forget": False,
        **vars(model_metadata.front_end),
        "missing_bands": architecture is not None and architecture.missing_bands,
    }


def _require_effective_overrides(variant_overrides: Mapping[str, Any], model_name: str) -> None:
    """Reject `variant_overrides` of transformer settings if `model_name` is not a transformer."""
    from uatr_keras.models.registry import TRANSFORMER_SETTINGS, TRANSFORMERS

    for name in variant_overrides.keys() & TRANSFORMER_SETTINGS:
        require(
            model_name in TRANSFORMERS,
            f"{format_flag(name)} cannot vary: it has no effect on {model_name}. "
            "List a transformer first in --models.",
        )


def _resolve_run(run_spec: RunSpec, variant_directory: Path) -> Run:
    """Return the started run in `variant_directory` that matches `run_spec`, or else a new run."""
    import keras

    backend = keras.backend.backend()
    precision = run_spec.runtime_settings.precision
    split_settings = run_spec.settings.splitting
    prefix = f"{run_spec.partition.name}-seed{split_settings.seed}-fold{split_settings.fold}-"
    for run in map(Run, sorted(variant_directory.glob(f"{prefix}*"))):
        if not run.is_started or find_run_mismatch(run, run_spec):
            continue
        run_metadata = run.metadata
        precisions = (run_metadata["precision"], run_metadata.get("precision_setting", "auto"))
        if run_metadata["backend"] == backend and precision in precisions:
            return run
    spec_hash = hash_json(
        [run_spec.settings.to_flat_dict(), run_spec.fingerprints, backend, precision]
    )
    return Run(variant_directory / f"{prefix}{spec_hash[:_DIRECTORY_HASH_LENGTH]}")
