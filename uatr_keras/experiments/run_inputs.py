"""Loading the inputs of a run: the `init` model, the network and the dataset."""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from uatr_keras.artifacts.run_directory import Run
from uatr_keras.datasets.loader import list_clips
from uatr_keras.datasets.replay import add_replay_data
from uatr_keras.errors import UatrError
from uatr_keras.settings import Settings, Source, TrainingSettings
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics, join_sentences
from uatr_keras.utils.formatting import format_flag, format_truncated_list
from uatr_keras.utils.validation import require

if TYPE_CHECKING:
    from uatr_keras.datasets.features.cache import CachedFeatures
    from uatr_keras.layers import ShipClassifier
    from uatr_keras.models.network_factory import NetworkFactory

# A user's function from the scaled spectrogram to features.
NetworkFunction = Callable[..., Any]
# Datasets that are already open, by the settings that determine their segments.
DatasetCache = dict[tuple, "CachedFeatures"]

# An externally built network receives unscaled spectrograms, in which the mask value 0 would
# represent a high power level.
_EXTERNAL_NETWORK_DEFAULTS = {
    "band_mask": 0,
    "frame_mask": 0,
    "shuffle_frames": False,
    "with_linear": False,
}


def get_model_name(model: str | NetworkFunction) -> str:
    """Return the stored name of `model`: the string itself, or `MODULE:FUNCTION` for a function.

    Raises:
        UatrError: `model` is neither a string nor callable.
    """
    if not callable(model):
        require(isinstance(model, str), f"model must be a name or a function, got {model!r}.")
        return model
    function = model.func if isinstance(model, functools.partial) else model
    return f"{function.__module__}:{getattr(function, '__name__', type(function).__name__)}"


def normalize_model_override(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `overrides` in which `model`, if present, is a name."""
    if "model" not in overrides:
        return dict(overrides)
    return {**overrides, "model": get_model_name(overrides["model"])}


def load_parent_model(path: Path) -> "ShipClassifier":
    """Load the `init` model from `path`, converting an external network to the standard layout."""
    from uatr_keras.models.custom_networks import convert_to_standard_layout
    from uatr_keras.models.loading import load_model

    parent = load_model(path)
    return convert_to_standard_layout(parent) if parent.record.architecture is None else parent


def add_parent_settings(overrides: Mapping[str, Any], parent: "ShipClassifier") -> dict[str, Any]:
    """Return `overrides` with the front end and architecture settings of `parent`.

    Raises:
        UatrError: `overrides` gives one of those settings a different value.
    """
    from uatr_keras.models.custom_networks import EXTERNAL_ARCHITECTURE

    parent_settings = {**vars(parent.front_end), **vars(parent.record.architecture)}
    conflicts = [
        f"{format_flag(name)} {value}"
        for name, value in parent_settings.items()
        if overrides.get(name, value) != value
    ]
    require(
        not conflicts,
        f"The --init model has {format_truncated_list(conflicts)}, which cannot change. "
        "Omit the conflicting flags.",
    )
    is_external = parent_settings["model"] == EXTERNAL_ARCHITECTURE
    defaults = _EXTERNAL_NETWORK_DEFAULTS if is_external else {}
    return {**defaults, **overrides, **parent_settings}


def make_network_factory(
    settings: Settings,
    parent: "ShipClassifier | None",
    network_function: NetworkFunction | None,
    resumed_run: Run | None = None,
) -> tuple["NetworkFactory", NetworkFunction | None]:
    """Create the factory of the initial network.

    Args:
        settings: The run's settings.
        parent: The `init` model, which takes precedence over the other sources.
        network_function: The user's function. If None, a `MODULE:FUNCTION` name is imported.
        resumed_run: A run whose saved custom network is used instead of the user's function.

    Returns:
        The factory, and the user's function if it was called to build the network.

    Raises:
        UatrError: The architecture is unknown, or the custom network cannot be built or loaded.
    """
    from uatr_keras.models.custom_networks import build_body, import_function
    from uatr_keras.models.loading import load_keras_file
    from uatr_keras.models.network_factory import NetworkFactory
    from uatr_keras.models.registry import ARCHITECTURES, get_architecture

    model_name = settings.architecture.model
    if parent is not None:
        is_custom = model_name not in ARCHITECTURES
        body = parent.get_layer("network").get_layer("body") if is_custom else None
        return NetworkFactory(settings, body, parent), None
    if ":" not in model_name:
        get_architecture(model_name)  # Reject an unknown name before any audio is read.
        return NetworkFactory(settings), None
    if resumed_run is not None:
        network_path = resumed_run.custom_network_path
        require(
            network_path.is_file(),
            f"{network_path} is missing. To rebuild it, add --model {model_name}.",
        )
        return NetworkFactory(settings, load_keras_file(network_path)), None
    network_function = network_function or import_function(model_name)
    return NetworkFactory(settings, build_body(network_function, settings)), network_function


def list_parent_sources(training_settings: TrainingSettings) -> list[Source]:
    """Return the data sources recorded in the run of `training_settings.init`.

    The list is empty without `init`, with `forget`, or if the model is outside its run directory.
    """
    init_path = training_settings.init
    if init_path is None or training_settings.forget:
        return []
    parent_run = Run(init_path.parent if init_path.name == "model.keras" else init_path)
    return list(dict.fromkeys(parent_run.sources)) if parent_run.is_started else []


def open_dataset(
    settings: Settings, parent: "ShipClassifier | None", dataset_cache: DatasetCache
) -> "CachedFeatures":
    """Open the segments and features of the run's data, computing the features if necessary.

    Args:
        settings: The run's settings.
        parent: The `init` model. Its training data is added unless `forget` is set.
        dataset_cache: Datasets opened by previous calls. The result is added to it.

    Returns:
        All segments, with their cached spectrograms.

    Raises:
        UatrError: A file is unreadable and `skip_bad_files` is off, or there are fewer than two
            classes.
    """
    from uatr_keras.datasets.features.cache import open_features

    source = settings.source
    training_settings = settings.recipe
    cache_key = (source, settings.front_end, training_settings.init, training_settings.forget)
    if cache_key not in dataset_cache:
        clip_table = list_clips(source, settings.front_end.segment_s)
        if parent is not None and not training_settings.forget:
            parent_sources = list_parent_sources(training_settings)
            clip_table = add_replay_data(clip_table, parent.record, parent_sources)
        dataset_cache[cache_key] = open_features(clip_table, source, settings.front_end)
    segments = dataset_cache[cache_key]
    if not source.skip_bad_files:
        segments.require_readable()
    class_names = segments.class_names
    if len(class_names) < 2:
        dataset_description = (
            f"only one class, {class_names[0]}"
            if class_names
            else "no decodable, non-silent segment"
        )
        message = (
            f"{segments.clip_table.root} has {dataset_description}; "
            "training needs at least two classes."
        )
        raise UatrError(join_sentences([message, *segments.diagnostics]))
    return segments


def diagnose_skipped_files(error_messages: Iterable[str]) -> Diagnostics:
    """Return one warning for each of `error_messages`, the errors of the unreadable files."""
    return tuple(
        Diagnostic(Category.UNREADABLE_INPUT, f"Skipped: {error_message}")
        for error_message in error_messages
    )
