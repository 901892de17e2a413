"""Named architectures, custom networks, and the loading, compiling and attribution of models."""

import uatr_keras.layers  # noqa: F401 (Selects the backend before Keras is imported.)
