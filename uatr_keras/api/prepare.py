"""`prepare`: compute and cache the features of a dataset, and summarize its classes and splits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from uatr_keras.api.arguments import public_api
from uatr_keras.datasets.preparation import PreparedDataset, prepare_dataset
from uatr_keras.runtime.extras import require_extra
from uatr_keras.settings import FrontEnd, Source, Split
from uatr_keras.settings.presets import PresetName, get_preset_settings


@public_api([*vars(Source()), *vars(FrontEnd()), *vars(Split())])
def prepare(
    data: Sequence[Path] | str | Path | None = None,
    *,
    preset: PresetName = "fast",
    config: str | Path | None = None,
    beam: Sequence[str] | None = None,
    **settings: Any,
) -> PreparedDataset:
    """Convert recordings to cached log-Mel segments. `train` does this automatically.

    Args:
        data: A manifest or a directory of labeled audio, or several. Defaults to simulated vessels.
        preset: The preset that provides the default front end.
        config: A TOML file or a previous `run.json`. Explicit arguments override it.
        beam: Apache Beam's command-line options, to build with Beam instead of threads.
        **settings: Any flag of `uatr prepare`, such as `segment_s=3`.

    Returns:
        The directory of the features, statistics for each class and split, and warnings. Data
        that the default method cannot split is reported under the split name "unsplit".

    Raises:
        UatrError: If a setting is invalid, the audio yields no segment, or an explicit `split`
            cannot be applied.

    Example:
        for row in uatr_keras.prepare("recordings").contents:
            print(row["class"], row["split"], row["segments"])
    """
    resolved_settings = get_preset_settings(preset).replace_fields(data=data, **settings)
    if beam is not None:
        require_extra("apache_beam", "beam", "--beam")
    return prepare_dataset(
        resolved_settings, beam_arguments=beam, allow_unsplit="split" not in settings
    )
