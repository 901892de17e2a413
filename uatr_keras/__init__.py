"""The UATR-Transformer: classify ships from hydrophone audio.

Each public function is imported on first access, so importing this package is fast and has no side
effects.
"""

import importlib
from typing import TYPE_CHECKING, Any

from uatr_keras._version import __version__ as __version__
from uatr_keras.errors import UatrError

if TYPE_CHECKING:
    from uatr_keras.api.compare import compare
    from uatr_keras.api.embed import embed
    from uatr_keras.api.evaluate import evaluate
    from uatr_keras.api.explain import explain
    from uatr_keras.api.export import export
    from uatr_keras.api.predict import predict
    from uatr_keras.api.prepare import prepare
    from uatr_keras.api.reproduce import reproduce
    from uatr_keras.api.review import review
    from uatr_keras.api.simulate import simulate
    from uatr_keras.api.survey import survey
    from uatr_keras.api.train import train
    from uatr_keras.models.loading import load_model

__all__ = [
    "UatrError",
    "compare",
    "embed",
    "evaluate",
    "explain",
    "export",
    "load_model",
    "predict",
    "prepare",
    "reproduce",
    "review",
    "simulate",
    "survey",
    "train",
]
# Every other public function is defined in the module `api.<function name>`.
_MODULE_BY_FUNCTION = {"load_model": "models.loading"}


def __getattr__(name: str) -> Any:
    """Import and return the public function `name`."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module_name = _MODULE_BY_FUNCTION.get(name, f"api.{name}")
    return getattr(importlib.import_module(f"{__name__}.{module_name}"), name)
