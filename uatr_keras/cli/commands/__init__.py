"""The subcommands. Each is a dataclass whose fields are its flags, with docstrings as help text."""

from uatr_keras.cli.commands.base import Command
from uatr_keras.cli.commands.inference import Embed, Explain, Export, Predict
from uatr_keras.cli.commands.surveys import Review, Simulate, Survey
from uatr_keras.cli.commands.training import Compare, Evaluate, Prepare, Reproduce, Train

# In the order of `uatr --help`.
COMMANDS: dict[str, type[Command]] = {
    "survey": Survey,
    "review": Review,
    "prepare": Prepare,
    "train": Train,
    "evaluate": Evaluate,
    "predict": Predict,
    "explain": Explain,
    "embed": Embed,
    "export": Export,
    "compare": Compare,
    "reproduce": Reproduce,
    "simulate": Simulate,
}
