"""The rules for resuming a started run, or for reusing a finished one."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from uatr_keras.artifacts.run_directory import Run
from uatr_keras.experiments.run_inputs import normalize_model_override
from uatr_keras.experiments.run_spec import RunSpec
from uatr_keras.settings import LABEL_PARSING_SETTINGS, RuntimeSettings, Settings, Source
from uatr_keras.utils.formatting import format_flag, format_truncated_list
from uatr_keras.utils.validation import require

# These settings may change on resumption, because the data is verified by its fingerprint.
_DATA_ACCESS_SETTINGS = ("data", *LABEL_PARSING_SETTINGS)


def require_resumable(
    run: Run, preset: str | None, overrides: Mapping[str, Any], runtime_settings: RuntimeSettings
) -> None:
    """Check that the arguments of `train --resume` match the stored settings of `run`.

    Args:
        run: The run to resume. If it is unfinished, its data may have moved.
        preset: The requested preset, or None.
        overrides: The requested settings.
        runtime_settings: The requested backend.

    Raises:
        UatrError: An argument differs from the stored value.
    """
    run_metadata = run.metadata
    stored_settings = run.settings.to_flat_dict()
    requested_settings = run.settings.replace_fields(**normalize_model_override(overrides))
    changeable_names = () if run.is_finished else _DATA_ACCESS_SETTINGS
    conflicts = [
        f"{format_flag(name)} {stored_settings[name]}"
        for name, value in requested_settings.to_flat_dict().items()
        if name not in changeable_names and value != stored_settings[name]
    ]
    if preset not in (None, run_metadata["preset"]):
        conflicts.append(f"--preset {run_metadata['preset']}")
    if runtime_settings.backend not in (None, run_metadata["backend"]):
        conflicts.append(f"--backend {run_metadata['backend']}")
    require(
        not conflicts,
        f"{run.folder} was started with {format_truncated_list(conflicts)}, "
        "which --resume cannot change. Omit the conflicting flags, or choose another --out.",
    )


def restore_run_spec(
    run: Run, overrides: Mapping[str, Any], runtime_settings: RuntimeSettings
) -> RunSpec:
    """Rebuild the specification of the started `run` from its `run.json`.

    Args:
        run: The run to resume.
        overrides: Settings accepted by `require_resumable`, such as a new `data` path. Without
            `model`, a custom network is loaded from the run directory.
        runtime_settings: The hosts, and a precision that replaces the stored one unless `auto`.

    Returns:
        The specification, with the stored preset and backend.
    """
    run_metadata = run.metadata
    precision = runtime_settings.precision
    if precision == "auto":
        precision = run_metadata["precision"]
    return RunSpec.from_preset(
        run_metadata["preset"],
        {**run.settings.to_flat_dict(), **overrides},
        dataclasses.replace(runtime_settings, backend=run_metadata["backend"], precision=precision),
        resumed_run=None if "model" in overrides else run,
    )


def find_run_mismatch(run: Run, run_spec: RunSpec) -> str | None:
    """Compare `run_spec` with the started `run`, ignoring where the data is stored.

    Returns:
        A phrase for the first difference, such as "different data", or None if they match.
    """
    from uatr_keras.models.custom_networks import are_signatures_close

    stored_hashes = run.metadata["data"]
    current_hashes = run_spec.fingerprints
    if stored_hashes["fingerprint"] != current_hashes["fingerprint"]:
        return "different data"
    if _reset_data_access_settings(run.settings) != _reset_data_access_settings(run_spec.settings):
        return "different settings"
    # Release 0.1.0 did not store `init`. Unfinished runs of that release can be resumed,
    # but finished ones are not reused.
    default_init_hash = None if run.is_finished else current_hashes.get("init")
    if stored_hashes.get("init", default_init_hash) != current_hashes.get("init"):
        return "a different --init model"
    if stored_hashes["split_fingerprint"] != current_hashes["split_fingerprint"]:
        return "a different split"
    if "network" in current_hashes and not (
        stored_hashes.get("network") == current_hashes["network"]
        and are_signatures_close(stored_hashes["behaviour"], current_hashes["behaviour"])
    ):
        return "a different network"
    return None


def _reset_data_access_settings(settings: Settings) -> Settings:
    """Return `settings` with the default for each of `_DATA_ACCESS_SETTINGS`."""
    defaults = {name: getattr(Source(), name) for name in _DATA_ACCESS_SETTINGS}
    return settings.replace_fields(**defaults)
