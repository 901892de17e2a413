"""The experiments and published results of the UATR-Transformer paper."""

from collections.abc import Mapping, Sequence
from typing import Any

from uatr_keras.datasets.loader import list_clips
from uatr_keras.experiments.run_spec import extract_runtime_settings
from uatr_keras.experiments.variants import Experiment, Variants
from uatr_keras.reports.comparison_report import Panel, PublishedResult
from uatr_keras.settings import Architecture, Settings
from uatr_keras.settings.presets import get_preset_settings
from uatr_keras.utils.diagnostics import Category, Diagnostic, Diagnostics, diagnose_items

_PAPER_MODEL = "uatr-transformer"
# The panel title and the models of each experiment that compares architectures.
_MODEL_COMPARISONS = {
    "ablation": (
        "Tokenizer and classifier",
        (_PAPER_MODEL, "uatr-transformer-mlp", "ast-tp", "ast"),
    ),
    "cnns": ("Comparison with CNNs", (_PAPER_MODEL, "efficientnet-b0", "mobilenet-v2", "crnn")),
}
# The setting and values of each sweep. The paper states only the best of these values.
_SWEEPS = {
    "width": ("hidden_dim", (96, 192, 384)),
    "heads": ("num_heads", (1, 3, 6)),
    "depth": ("num_layers", (3, 6, 9, 12)),
}
_PUBLISHED_RESULTS_BY_DATASET = {
    "shipsear": PublishedResult(_PAPER_MODEL, "segment", accuracy=0.969, kappa=0.959),
    "deepship": PublishedResult(_PAPER_MODEL, "segment", accuracy=0.953, kappa=0.937),
}
# The paper evaluates only ShipsEar's five-class task.
_PUBLISHED_TASK = 5
_PUBLISHED_CONCLUSIONS = {
    "cnns": "the UATR-Transformer is the most accurate and the fastest, and EfficientNet-B0 the "
    "largest and slowest (13.4 ms on an RTX 3090)",
    "width": "a width of 192 is best",
    "heads": "the number of heads has little effect",
    "depth": "a depth of 9 is best",
}
_MAX_LISTED_SETTINGS = 30


def build_paper_experiment(
    experiment_names: Sequence[str], preset: str, settings: Mapping[str, Any]
) -> Experiment:
    """Build the experiment of `uatr_keras.reproduce`.

    Args:
        experiment_names: The paper's experiments to include, or empty for all.
        preset: The name of the preset to start from.
        settings: The user's settings, including `data`. Without `split`, both the paper's segment
            split and, if the data has vessel identities, the vessel split are run.

    Returns:
        An experiment with one panel for each of the paper's experiments.

    Raises:
        UatrError: A setting or the data is invalid.
    """
    selected_names = [
        name
        for name in (*_MODEL_COMPARISONS, *_SWEEPS)
        if not experiment_names or name in experiment_names
    ]
    _, overrides = extract_runtime_settings(settings)
    base_settings = get_preset_settings(preset).replace_fields(**overrides)
    clip_table = list_clips(base_settings.source, base_settings.front_end.segment_s)
    variants, panels = _build_variants(selected_names, base_settings.architecture)
    split_methods: tuple[str, ...] = ("segment", "vessel")
    split_diagnostics: Diagnostics = ()
    if "split" in settings:
        split_methods = (base_settings.splitting.split,)
    elif clip_table.ungroupable_reason:
        split_methods = ("segment",)
        summary = (
            "The vessel split is skipped, so there is no score on unseen vessels. "
            f"{clip_table.ungroupable_reason}"
        )
        split_diagnostics = (Diagnostic(Category.LEAKAGE, summary),)
    published_result = _PUBLISHED_RESULTS_BY_DATASET.get(clip_table.dataset)
    is_published_task = base_settings.source.task == _PUBLISHED_TASK
    dataset_settings = get_preset_settings(preset, clip_table.dataset).replace_fields(**overrides)
    return Experiment(
        title="The paper's experiments",
        variants=variants,
        panels=panels,
        split_methods=split_methods,
        published_results=(published_result,) if published_result and is_published_task else (),
        diagnostics=(
            *split_diagnostics,
            *_describe_published_conclusions(selected_names),
            *_diagnose_changed_settings(dataset_settings, clip_table.dataset),
        ),
    )


def _build_variants(
    experiment_names: Sequence[str], base_architecture: Architecture
) -> tuple[Variants, tuple[Panel, ...]]:
    """Return the variants and panels. The base model is in every panel, but is trained once."""
    variants: Variants = {_PAPER_MODEL: {"model": _PAPER_MODEL}}
    panels = []
    for experiment_name in experiment_names:
        if experiment_name in _MODEL_COMPARISONS:
            title, model_names = _MODEL_COMPARISONS[experiment_name]
            variants |= {name: {"model": name} for name in model_names}
            panels.append(Panel(title, {name: name for name in model_names}))
            continue
        setting_name, values = _SWEEPS[experiment_name]
        base_value = getattr(base_architecture, setting_name)
        variant_by_row = {}
        for value in sorted({*values, base_value}):
            variant_name = _PAPER_MODEL
            if value != base_value:
                variant_name = f"{setting_name}={value}"
                variants[variant_name] = {"model": _PAPER_MODEL, setting_name: value}
            variant_by_row[str(value)] = variant_name
        panels.append(Panel(f"Sweep of {experiment_name}", variant_by_row, setting_name))
    return variants, tuple(panels)


def _describe_published_conclusions(experiment_names: Sequence[str]) -> Diagnostics:
    conclusions = [
        _PUBLISHED_CONCLUSIONS[name] for name in experiment_names if name in _PUBLISHED_CONCLUSIONS
    ]
    if not conclusions:
        return ()
    return (Diagnostic(Category.INFORMATION, f"The paper states that {'; '.join(conclusions)}"),)


def _diagnose_changed_settings(settings: Settings, dataset_name: str) -> Diagnostics:
    """List the `settings`, other than data and split, that differ from the paper's."""
    paper_values = get_preset_settings("paper", dataset_name).to_flat_dict()
    ignored_names = {*vars(settings.source), *vars(settings.splitting)}
    changed_settings = [
        f"{name} {value}"
        for name, value in settings.to_flat_dict().items()
        if name not in ignored_names and value != paper_values[name]
    ]
    return diagnose_items(
        Category.INFORMATION,
        "These settings differ from the paper's",
        changed_settings,
        max_listed=_MAX_LISTED_SETTINGS,
    )
