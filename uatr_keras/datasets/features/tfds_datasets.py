"""The datasets that tfds opens by name. tfds derives each dataset name from its class name."""

from dataclasses import dataclass, replace
from pathlib import Path

import tensorflow_datasets as tfds

from uatr_keras.datasets.clips import ClipTable
from uatr_keras.datasets.features.builder import SegmentsBuilder
from uatr_keras.datasets.loader import list_clips
from uatr_keras.settings import FrontEnd, Source
from uatr_keras.settings.presets import PRESETS
from uatr_keras.utils.validation import require

# Config versions of the presets whose front end has changed since `SegmentsBuilder.VERSION`.
_VERSION_BY_PRESET = {"fast": "2.0.0"}


@dataclass(kw_only=True, eq=False)
class SegmentsConfig(tfds.core.BuilderConfig):
    """A builder config, named after the feature that its records contain.

    Attributes:
        front_end: Sets the segment duration and the log-Mel transform.
        source: Selects the dataset and its classes.
        feature_name: The representation of a segment: "log_mel" or "waveform".
    """

    front_end: FrontEnd
    source: Source
    feature_name: str = "log_mel"


def _make_configs(source: Source, name_suffix: str = "") -> tuple[SegmentsConfig, ...]:
    """Return a log-Mel config for each preset and one waveform config, all reading `source`."""
    log_mel_configs = [
        SegmentsConfig(
            name=f"mel{settings.front_end.num_bands}{name_suffix}",
            description=f"Log-Mel spectrograms from the front end of the {preset_name} preset.",
            front_end=settings.front_end,
            source=source,
            version=_VERSION_BY_PRESET.get(preset_name),
        )
        for preset_name, settings in PRESETS.items()
    ]
    waveform_config = SegmentsConfig(
        name=f"waveform{name_suffix}",
        description="The same segments and splits as 16 kHz waveforms, for custom features.",
        front_end=FrontEnd(),
        source=source,
        feature_name="waveform",
    )
    return (*log_mel_configs, waveform_config)


class _NamedDatasetBuilder(SegmentsBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Reads its audio from `manual_dir`, or else from `downloads/manual/NAME` in the data root."""

    def _list_clips(self, manual_directory: Path | None) -> ClipTable:
        if manual_directory is None:
            manual_root = Path(self.data_dir_root) / "downloads" / "manual"
            manual_directory = next(
                (path for path in manual_root.glob("*") if path.name.lower() == self.name), None
            )
        require(
            manual_directory is not None or self.source.dataset in ("deepship", "simulated"),
            f"{self.name}: {self.MANUAL_DOWNLOAD_INSTRUCTIONS}",
        )
        is_simulated = self.source.dataset == "simulated"
        data_paths = (manual_directory,) if manual_directory and not is_simulated else ()
        return list_clips(replace(self.source, data=data_paths), self.front_end.segment_s)


class Shipsear(_NamedDatasetBuilder):
    """The ShipsEar dataset, with 5, 9 or 12 classes."""

    BUILDER_CONFIGS = (
        *_make_configs(Source(dataset="shipsear")),
        *_make_configs(Source(dataset="shipsear", task=9), "_9class"),
        *_make_configs(Source(dataset="shipsear", task=12), "_12class"),
    )
    DESCRIPTION = (
        "90 recordings of vessels and ambient noise off northwestern Spain, as 5 s "
        "segments. No vessel is in two splits."
    )
    HOMEPAGE = "https://underwaternoise.atlanttic.uvigo.es/"
    CITATION = """@article{santosdominguez2016shipsear,
  title = {ShipsEar: An underwater vessel noise database},
  author = {Santos-Dom{\\'i}nguez, David and Torres-Guijarro, Soledad and
            Cardenal-L{\\'o}pez, Antonio and Pena-Gimenez, Antonio},
  journal = {Applied Acoustics}, volume = {113}, pages = {64--69}, year = {2016}
}"""
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Request the recordings from the authors of ShipsEar. Pass their directory as manual_dir, "
        "or move it to downloads/manual/shipsear in the tfds data directory."
    )


class Deepship(_NamedDatasetBuilder):
    """The DeepShip dataset, or its public subset."""

    BUILDER_CONFIGS = _make_configs(Source(dataset="deepship"))
    DESCRIPTION = (
        "Cargo ships, passenger ships, tankers and tugs in the Strait of Georgia, as 5 s "
        "segments. No vessel is in two splits."
    )
    HOMEPAGE = "https://github.com/irfankamboh/DeepShip"
    CITATION = """@article{irfan2021deepship,
  title = {DeepShip: An underwater acoustic benchmark dataset and a separable convolution
           based autoencoder for classification},
  author = {Irfan, Muhammad and Jiangbin, Zheng and Ali, Shahid and Iqbal, Muhammad and
            Masood, Zafar and Hamid, Umar},
  journal = {Expert Systems with Applications}, volume = {183}, pages = {115270}, year = {2021}
}"""
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Request the full 47 hours from the authors of DeepShip. Pass their directory as "
        "manual_dir, or move it to downloads/manual/deepship in the tfds data directory. "
        "Otherwise the 63 public files are downloaded."
    )


class ShipRecordings(_NamedDatasetBuilder):
    """The user's labeled recordings."""

    BUILDER_CONFIGS = _make_configs(Source(dataset="own"))
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        "Pass as manual_dir a directory with a manifest.csv, class directories, "
        "or Raven or Audacity labels."
    )


class Simulated(_NamedDatasetBuilder):
    """Synthetic vessel noise, which requires no download."""

    BUILDER_CONFIGS = _make_configs(Source(dataset="simulated"))
    DESCRIPTION = "Seeded synthetic ship noise. Metrics on it do not transfer to real vessels."
