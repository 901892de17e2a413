"""Reading the settings of `--config` from a TOML file or from the `run.json` of a previous run."""

import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from uatr_keras.artifacts.run_directory import FORMAT_VERSION, parse_run_settings
from uatr_keras.errors import UatrError
from uatr_keras.settings.presets import get_preset_settings
from uatr_keras.storage.json_io import read_versioned_json
from uatr_keras.utils.validation import require

_PATH_SETTING_NAMES = ("data", "init", "out", "noise")


def read_config(path: Path, *, allow_custom_network: bool = False) -> dict[str, Any]:
    """Read the settings in a config file.

    Args:
        path: A TOML file, a `run.json`, or a run directory.
        allow_custom_network: Accept a `run.json` whose model is MODULE:FUNCTION. Set it only if
            the caller overrides or ignores the model, because a stored run must not select code to
            import.

    Returns:
        The values by setting name. Names and types are not validated.

    Raises:
        UatrError: The file is missing or malformed, or names a custom network that is not allowed.
    """
    if path.is_dir():
        path /= "run.json"
    require(path.is_file(), f"The config file {path} does not exist.")
    if path.suffix.lower() == ".json":
        return _read_run_config(path, allow_custom_network)
    return _read_toml_config(path)


def _read_toml_config(path: Path) -> dict[str, Any]:
    """Read the TOML file at `path`. Paths and modules are resolved relative to its directory."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise UatrError(f"{path} is not valid TOML: {error}.") from None
    settings = {}
    for key, value in _flatten_tables(document):
        name = key.replace("-", "_")
        require(name not in settings, f"{path} sets {name} twice. Remove one of the values.")
        settings[name] = _resolve_paths(name, value, path.parent)
    module_directory = str(path.parent.resolve())
    if _has_module_reference(settings) and module_directory not in sys.path:
        sys.path.append(module_directory)
    return settings


def _flatten_tables(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the key-value pairs of `document` and of its tables, whose names are ignored."""
    for key, value in document.items():
        if isinstance(value, dict):
            yield from value.items()
        else:
            yield key, value


def _resolve_paths(name: str, value: Any, base_directory: Path) -> Any:
    """Return `value` of the setting `name`, with any paths joined to `base_directory`."""
    if name == "data" and isinstance(value, list):
        return [base_directory / Path(str(item)).expanduser() for item in value]
    if not isinstance(value, str) or name not in (*_PATH_SETTING_NAMES, "split"):
        return value
    path = base_directory / Path(value).expanduser()
    # `split` is either the name of a split method or a list file.
    is_split_method = name == "split" and not (path.suffix and path.is_file())
    return value if is_split_method else path


def _has_module_reference(settings: dict[str, Any]) -> bool:
    """Return whether `settings` has custom layers, or a model of the form MODULE:FUNCTION."""
    has_custom_network = any(":" in str(settings.get(name)) for name in ("model", "models"))
    return has_custom_network or "custom_layers" in settings


def _read_run_config(path: Path, allow_custom_network: bool) -> dict[str, Any]:
    """Read the preset of the `run.json` at `path`, and the settings that differ from that preset.

    Settings that equal the preset's are omitted, so that a different `--preset` takes effect.
    """
    is_run_metadata = b'"split_fingerprint"' in path.read_bytes()
    require(is_run_metadata, f"--config must be a TOML file or the run.json of a run, got {path}.")
    run_metadata = read_versioned_json(path, FORMAT_VERSION)
    preset = run_metadata["preset"]
    settings = parse_run_settings(run_metadata).to_flat_dict()
    defaults = get_preset_settings(preset, run_metadata["data"]["dataset"]).to_flat_dict()
    has_custom_network = ":" in settings["model"] and not settings["init"]
    require(
        allow_custom_network or not has_custom_network,
        f"The run in {path} used a custom network, whose module is not imported automatically. "
        f"To use it again, add --model {settings['model']}.",
    )
    overrides = {name: value for name, value in settings.items() if value != defaults[name]}
    return {"preset": preset, **overrides}
