"""The definition of an experiment, and its construction from the arguments of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from uatr_keras.experiments.run_inputs import NetworkFunction, get_model_name
from uatr_keras.reports.comparison_report import Panel, PublishedResult
from uatr_keras.settings import BASELINE_MODEL, SETTING_TYPES, Architecture, Source, Split
from uatr_keras.settings.presets import PresetName
from uatr_keras.utils.diagnostics import Diagnostics
from uatr_keras.utils.formatting import format_flag
from uatr_keras.utils.validation import parse_value, require, require_known_setting

ModelChoice = str | NetworkFunction
# The settings that each variant overrides, by variant name.
Variants = dict[str, dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """The variants to train on identical splits, and the layout of their report.

    Attributes:
        title: The report's title.
        variants: Each variant's overrides of the common settings. The baseline is always added.
        panels: The groups of variants that the report shows together.
        split_methods: The values of `split` to run every variant with. If empty, the `split` of the
            common settings is used.
        published_results: Results from the literature to show beside the measured results.
        diagnostics: Warnings to include in the report.
    """

    title: str
    variants: Mapping[str, Mapping[str, Any]]
    panels: tuple[Panel, ...]
    split_methods: tuple[str, ...] = ()
    published_results: tuple[PublishedResult, ...] = ()
    diagnostics: Diagnostics = ()


def build_comparison(
    leading_models: Sequence[ModelChoice],
    models: Mapping[str, ModelChoice] | Sequence[ModelChoice],
    variations: Sequence[str],
) -> Experiment:
    """Build the experiment of `uatr_keras.compare`.

    Args:
        leading_models: Models that precede `models`, from the `model` setting.
        models: Architecture names or network functions, optionally by title. If there are no
            models at all, the default architecture is used.
        variations: Strings `NAME=VALUE,VALUE`. Each value adds a variant of the first model.

    Returns:
        An experiment with one panel of all variants.

    Raises:
        UatrError: A title is reserved, or an element of `variations` is invalid.
    """
    variants: Variants = {}
    for title, model in _list_titled_models(leading_models, models):
        require(
            title != BASELINE_MODEL or model == BASELINE_MODEL,
            f"The title {title!r} in models is reserved for the baseline. Choose another title.",
        )
        unique_title = f"{title} ({len(variants) + 1})" if title in variants else title
        variants[unique_title] = {"model": model}
    base_overrides = next(iter(variants.values()))
    for variation in variations:
        for name, overrides in _parse_variation(variation).items():
            variants[name] = base_overrides | overrides
    panel = Panel("Scores", {name: name for name in variants})
    return Experiment(title="Comparison", variants=variants, panels=(panel,))


def _list_titled_models(
    leading_models: Sequence[ModelChoice], models: Mapping[str, ModelChoice] | Sequence[ModelChoice]
) -> list[tuple[str, ModelChoice]]:
    """Return `(title, model)` pairs. Untitled models are deduplicated and titled by name."""
    if isinstance(models, Mapping):
        untitled_models = list(leading_models)
        titled_models = list(models.items())
    else:
        untitled_models = [*leading_models, *models]
        titled_models = []
    if not untitled_models and not titled_models:
        untitled_models = [Architecture().model]
    named_models = [(get_model_name(model), model) for model in dict.fromkeys(untitled_models)]
    return [*named_models, *titled_models]


def _parse_variation(variation: str) -> Variants:
    """Parse `variation`, of the form `NAME=VALUE,VALUE`, into one variant per value."""
    flag_name, _, values_text = variation.lstrip("-").partition("=")
    setting_name = flag_name.strip().replace("-", "_")
    require(bool(values_text), f"--vary must have the form NAME=VALUE,VALUE, got {variation!r}.")
    setting_types = {**SETTING_TYPES, "preset": PresetName}
    require_known_setting(setting_name, setting_types, " to vary")
    require(
        setting_name not in {*vars(Source()), *vars(Split())},
        f"{format_flag(setting_name)} cannot vary, because all variants use the same data and "
        "splits. Run one comparison for each value.",
    )
    value_type = setting_types[setting_name]
    return {
        f"{setting_name}={value}": {setting_name: parse_value(value, value_type, setting_name)}
        for value in map(str.strip, values_text.split(","))
    }
