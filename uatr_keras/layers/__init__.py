"""The Keras layers of the model. Each can be used on its own.

Importing this module registers the layers, so that `keras.saving.load_model` can load a
`model.keras` file.
"""

from uatr_keras.runtime.initialization import disable_tensorflow_import, select_default_backend

select_default_backend()
disable_tensorflow_import()

from uatr_keras.layers.blocks import EncoderBlock, TokenAggregation
from uatr_keras.layers.classifier import ShipClassifier
from uatr_keras.layers.front_end import LogMel, Scaling
from uatr_keras.layers.heads import (
    ClassProbabilities,
    MeanOfModels,
    PrototypePooling,
    TokensPooling,
)
from uatr_keras.layers.masks import SpectrogramMasks
from uatr_keras.layers.tokens import ClassToken, SinusoidPositions, SoftSplit

__all__ = [
    "ClassProbabilities",
    "ClassToken",
    "EncoderBlock",
    "LogMel",
    "MeanOfModels",
    "PrototypePooling",
    "Scaling",
    "ShipClassifier",
    "SinusoidPositions",
    "SoftSplit",
    "SpectrogramMasks",
    "TokenAggregation",
    "TokensPooling",
]
