"""The commands that use a trained model: predict, embed, explain and export."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

import uatr_keras
from uatr_keras.cli.commands.base import AudioArgument, BackendFlag, Command, CustomLayersFlag
from uatr_keras.cli.console import report_bad_files
from uatr_keras.settings import RawFormat
from uatr_keras.storage.atomic import is_stream

logger = logging.getLogger(__name__)

ModelArgument = Annotated[
    Path,
    tyro.conf.Positional,
    tyro.conf.arg(metavar="MODEL", help="Run directory or .keras file."),
]
ChannelFlag = Annotated[int, tyro.conf.arg(help="Audio channel to read, starting at 1.")]
OverwriteFlag = Annotated[
    bool,
    tyro.conf.arg(help="Replace existing files even if they are not unmodified previous outputs."),
]


@dataclass(frozen=True)
class _WindowedInferenceCommand(Command):
    """The arguments of the commands that apply a model to each window of some recordings."""

    model: ModelArgument
    audio: AudioArgument
    """Audio files or directories. For predict, - reads a live stream from standard input."""
    channel: ChannelFlag = 1
    hop_s: float | None = None
    """Interval between window starts, in seconds. By default, windows do not overlap."""
    overwrite: OverwriteFlag = False
    backend: BackendFlag = None
    custom_layers: CustomLayersFlag = ()


@dataclass(frozen=True, kw_only=True)
class Predict(_WindowedInferenceCommand):
    """Classify the vessels in recordings of any length."""

    out: Path | None = None
    """Output file. For raven and audacity, a directory receives one label file per recording."""
    format: Literal["csv", "raven", "audacity"] = "csv"
    """Output format. csv has one row per window; raven and audacity have one per transit."""
    report: Annotated[tuple[Path, ...] | None, tyro.conf.arg(metavar="[FILE]")] = None
    """Also write an HTML report. FILE defaults to --out with the suffix .html."""
    smooth_s: float = 60.0
    """Smoothing window of the tonal level, in seconds. Minima of that level separate transits."""
    unknown: bool = True
    """Label a window as unknown if no vessel is detected in it. Silence is always unknown."""
    time_format: str | None = None
    """strptime format of the timestamp in file names, if it is not detected: %d%m%Y-%H%M%S."""
    raw: RawFormat | None = None
    """Sample format of a live stream without a WAV header. Requires --sample-rate."""
    sample_rate: float | None = None
    """Sample rate of a --raw stream, in Hz."""
    num_channels: int = 1
    """Number of channels in a --raw stream."""

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        options: dict[str, Any] = {**explicit_arguments, "report": self._resolve_report_path()}
        results = uatr_keras.predict(self.model, self.audio, **options)
        return report_bad_files([result.error for result in results if result.error])

    def _resolve_report_path(self) -> Path | None:
        """Return the `--report` path, the default path for a bare flag, or None if omitted."""
        if self.report is None:
            return None
        if self.report:
            return self.report[0]
        if self.out is None or is_stream(self.out):
            return Path("predictions.html")
        return self.out.with_name(f"{self.out.stem}.html")


@dataclass(frozen=True, kw_only=True)
class Embed(_WindowedInferenceCommand):
    """Write an embedding vector for each window of audio."""

    out: Path
    """Output .npz file, with the arrays embedding, path, start_s and end_s."""

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        return report_bad_files(uatr_keras.embed(self.model, self.audio, **explicit_arguments))


@dataclass(frozen=True)
class Explain(Command):
    """Plot the contribution of each spectrogram region to a prediction."""

    model: ModelArgument
    audio: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="AUDIO")]
    """Audio file."""
    out: Path = Path("explanation.png")
    """Output PNG file."""
    start_s: float = 0.0
    """Start of the window in the file, in seconds."""
    label: str | None = None
    """Class to explain. Defaults to the predicted class."""
    channel: ChannelFlag = 1
    overwrite: OverwriteFlag = False
    backend: BackendFlag = None
    custom_layers: CustomLayersFlag = ()

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        # The default `out` of the function writes no file.
        options: dict[str, Any] = {**explicit_arguments, "out": self.out}
        explanation = uatr_keras.explain(self.model, self.audio, **options)
        logger.info("%s\nWrote %s", explanation.title, self.out)
        return 0


@dataclass(frozen=True)
class Export(Command):
    """Convert a model to another format, and verify the converted model's outputs."""

    model: ModelArgument
    format: Literal["onnx", "savedmodel", "pamguard", "keras"]
    """Output format. keras uses only built-in layers, so it loads without this package."""
    out: Path | None = None
    """Output file, or directory for savedmodel. Defaults to a path beside the model."""
    overwrite: OverwriteFlag = False
    custom_layers: CustomLayersFlag = ()

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        logger.info("Wrote %s", uatr_keras.export(self.model, **explicit_arguments))
        return 0
