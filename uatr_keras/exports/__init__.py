"""Export of models to ONNX, SavedModel, PAMGuard, and Keras files of built-in layers."""

import uatr_keras.layers  # noqa: F401 (Selects the backend before Keras is imported.)
