"""The base class of the subcommands, and the flags that several of them share."""

import abc
from pathlib import Path
from typing import Annotated, Any

import tyro

from uatr_keras.settings import Backend

AudioArgument = Annotated[tuple[Path, ...], tyro.conf.Positional, tyro.conf.arg(metavar="AUDIO...")]
BackendFlag = Annotated[
    Backend | None, tyro.conf.arg(help="Keras backend. Defaults to KERAS_BACKEND, or else jax.")
]
CustomLayersFlag = Annotated[
    tuple[str, ...],
    tyro.conf.arg(
        metavar="MODULE",
        help="Module to import that registers the model's custom Keras layers. Repeatable.",
    ),
]


class Command(abc.ABC):
    """A subcommand of `uatr`. Subclasses are frozen dataclasses that tyro instantiates."""

    @abc.abstractmethod
    def execute(self, explicit_arguments: dict[str, Any]) -> int:
        """Call the command's public function, and print its result.

        Args:
            explicit_arguments: The values of the flags on the command line, by name. Only these
                are passed as keywords, because the function resolves the other settings itself.

        Returns:
            The exit status.
        """
