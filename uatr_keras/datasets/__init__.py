"""Labeled audio as tables of clips, with their splits and cached features.

Importing this package registers `shipsear`, `deepship`, `ship_recordings` and `simulated` with
tfds. Registration is deferred until tfds is imported, because that import takes seconds and most
commands do not need it.
"""

import importlib
from types import ModuleType

import wrapt


def _register_tfds_datasets(_tfds_module: ModuleType) -> None:
    importlib.import_module(f"{__name__}.features.tfds_datasets")


wrapt.register_post_import_hook(_register_tfds_datasets, "tensorflow_datasets")
