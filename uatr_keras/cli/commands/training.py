"""The commands that read labeled data: prepare, train, evaluate, compare and reproduce."""

import logging
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro

import uatr_keras
from uatr_keras.cli.commands.base import BackendFlag, Command, CustomLayersFlag
from uatr_keras.cli.console import report_bad_files
from uatr_keras.settings import (
    Architecture,
    ExperimentName,
    FrontEnd,
    RuntimeSettings,
    Source,
    Split,
    TrainingSettings,
)
from uatr_keras.settings.presets import PresetName

logger = logging.getLogger(__name__)

ConfigFlag = Annotated[
    Path | None,
    tyro.conf.arg(
        metavar="FILE",
        help="TOML file of settings, or the run.json of a previous run. Flags override it.",
    ),
]
PresetFlag = Annotated[
    PresetName, tyro.conf.arg(help="Base settings. --config and other flags override them.")
]
SnrFlag = Annotated[
    tuple[float, ...],
    tyro.conf.arg(help="Also evaluate with noise added at these signal-to-noise ratios, in dB."),
]
NoiseFlag = Annotated[
    Path | None,
    tyro.conf.arg(help="Directory of ambient recordings for --snr to add instead of white noise."),
]


@dataclass(frozen=True)
class Prepare(Command):
    """Compute and cache the features of a dataset, and summarize its contents."""

    preset: PresetFlag = "fast"
    config: ConfigFlag = None
    beam: str | None = None
    """Build with Apache Beam, with its options as one string: --beam="--direct_num_workers=4"."""
    source: Source = field(default_factory=Source)
    front_end: FrontEnd = field(default_factory=FrontEnd)
    splitting: Split = field(default_factory=Split)

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        from uatr_keras.reports.table_formatting import ReportTable

        options = dict(explicit_arguments)
        if self.beam is not None:
            options["beam"] = shlex.split(self.beam)
        result = uatr_keras.prepare(**options)
        print(f"Prepared {result.dataset} data in {result.folder}\n")
        print(ReportTable.from_rows(result.contents).to_text())
        for warning_message in result.notes:
            logger.warning("%s", warning_message)
        return report_bad_files(result.bad_files)


@dataclass(frozen=True)
class _TrainingCommand(Command):
    """The flags of all commands that train."""

    out: Path | None = None
    """Output directory. Defaults to a directory in runs/."""
    preset: PresetFlag = "fast"
    config: ConfigFlag = None
    tensorboard: bool = False
    """Write TensorBoard logs of the training curves to the run directory."""
    custom_layers: CustomLayersFlag = ()
    source: Source = field(default_factory=Source)
    splitting: Split = field(default_factory=Split)
    front_end: FrontEnd = field(default_factory=FrontEnd)
    architecture: Architecture = field(default_factory=Architecture)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    runtime: RuntimeSettings = field(default_factory=RuntimeSettings)


@dataclass(frozen=True)
class Train(_TrainingCommand):
    """Train a model, and evaluate it on held-out vessels."""

    resume: bool = False
    """Resume the interrupted run in --out, or start it if there is none."""

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        from uatr_keras.runtime.initialization import is_primary_host

        run = uatr_keras.train(**explicit_arguments)
        if is_primary_host():
            from uatr_keras.reports.evaluation_report import format_metrics_summary

            summary = format_metrics_summary(run.metrics)
            logger.info("\n%s\n\nThe model and its report are in %s", summary, run.folder)
        return 0


@dataclass(frozen=True)
class Evaluate(Command):
    """Evaluate a model on its run's test split, or on the labeled audio in --data."""

    run: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="RUN")]
    """Run directory. With --data, a .keras file is also accepted."""
    snr: SnrFlag = ()
    noise: NoiseFlag = None
    recorders: bool = False
    """Also evaluate after simulated resampling, MP3 encoding and lower recorder sample rates."""
    out: Path | None = None
    """New directory for metrics.json, predictions.csv and report.html."""
    backend: BackendFlag = None
    custom_layers: CustomLayersFlag = ()
    source: Source = field(default_factory=Source)

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        metrics = uatr_keras.evaluate(self.run, **explicit_arguments)
        from uatr_keras.reports.evaluation_report import format_metrics_summary

        logger.info("%s", format_metrics_summary(metrics))
        return 0


@dataclass(frozen=True)
class _SweepCommand(_TrainingCommand):
    """The flags of the commands that train several runs."""

    snr: SnrFlag = ()
    noise: NoiseFlag = None
    dry_run: bool = False
    """Estimate the total training time, and exit."""


@dataclass(frozen=True)
class Compare(_SweepCommand):
    """Train several models or settings on the same splits, and report the differences."""

    models: tuple[str, ...] = ()
    """Models to compare, named as for --model. linear is always included."""
    vary: tuple[str, ...] = ()
    """Settings to vary one at a time, as NAME=VALUES: --vary num-layers=1,2,4 preset=paper."""
    repeats: int = 3
    """Number of random splits. With --folds, each repeat tests every fold."""

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        uatr_keras.compare(**explicit_arguments)
        return 0


@dataclass(frozen=True)
class Reproduce(_SweepCommand):
    """Run the paper's experiments, on its segment split (with leakage) and on held-out vessels."""

    preset: PresetFlag = "paper"
    experiments: tuple[ExperimentName, ...] = ()
    """Experiments to run. Defaults to all."""
    repeats: int = 5
    """Number of runs per model and split method."""

    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        uatr_keras.reproduce(**explicit_arguments)
        return 0
