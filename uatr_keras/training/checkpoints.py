"""The state of a training, and the checkpoint file from which it resumes exactly."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np

from uatr_keras.errors import UatrError
from uatr_keras.storage.atomic import write_atomically
from uatr_keras.training.history import History
from uatr_keras.training.variables import Weights
from uatr_keras.utils.validation import require_supported_version

FORMAT_VERSION = 2


class _CheckpointHeader(msgspec.Struct, frozen=True, kw_only=True):
    """The JSON array `header`. Arrays `arr_0` onward hold the best weights, then the variables."""

    format_version: int = msgspec.field(name="format_version")
    best_weight_count: int = msgspec.field(name="num_best")
    step: int = msgspec.field(name="step")
    # With `float` alone, the epoch numbers would be converted to floats.
    history: tuple[dict[str, int | float], ...] = msgspec.field(name="history")
    metric_sums: dict[str, float] = msgspec.field(name="sums")
    best_epoch: int = msgspec.field(name="best_epoch")
    is_finished: bool = msgspec.field(name="is_done", default=False)


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The state of a training after `step` optimizer steps.

    Attributes:
        step: The number of completed steps.
        history: The metrics of each completed epoch.
        metric_sums: Loss and accuracy, summed over the completed steps of the current epoch.
        best_epoch: The best epoch on the validation split so far, counted from 1, or 0 if none.
        best_weights: The network's weights after `best_epoch`, or empty.
        variable_values: The variables of the training model and the optimizer. They are set only
            in a checkpoint.
        is_finished: Whether training has ended, possibly early at a callback's request.
    """

    step: int = 0
    history: History = ()
    metric_sums: dict[str, float] = field(default_factory=dict)
    best_epoch: int = 0
    best_weights: Weights = ()
    variable_values: Weights = ()
    is_finished: bool = False

    def save(self, path: Path) -> None:
        """Write the checkpoint atomically to `path`.

        Raises:
            UatrError: Writing failed. The previous checkpoint is unchanged.
        """
        header = _CheckpointHeader(
            format_version=FORMAT_VERSION,
            best_weight_count=len(self.best_weights),
            step=self.step,
            history=self.history,
            metric_sums=self.metric_sums,
            best_epoch=self.best_epoch,
            is_finished=self.is_finished,
        )
        header_json = json.dumps(msgspec.to_builtins(header))
        arrays = (*self.best_weights, *self.variable_values)
        try:
            with write_atomically(path) as temporary_path:
                np.savez(temporary_path, *arrays, header=header_json)
        except OSError as error:
            raise UatrError(
                f"Cannot write the checkpoint to {path.parent}: {error.strerror}. "
                "The previous checkpoint is intact. Free some disk space, then add --resume."
            ) from error

    @classmethod
    def load(cls, path: Path) -> "Progress":
        """Read the checkpoint at `path`.

        Raises:
            UatrError: A newer release wrote the checkpoint.
        """
        with np.load(path) as archive:
            header_fields = json.loads(archive["header"].item())
            arrays = tuple(archive[f"arr_{index}"] for index in range(len(archive.files) - 1))
        require_supported_version(header_fields["format_version"], FORMAT_VERSION, path)
        header = msgspec.convert(header_fields, _CheckpointHeader)
        return cls(
            step=header.step,
            history=header.history,
            metric_sums=header.metric_sums,
            best_epoch=header.best_epoch,
            best_weights=arrays[: header.best_weight_count],
            variable_values=arrays[header.best_weight_count :],
            is_finished=header.is_finished,
        )
