"""Entry point for `tfds build datasets/deepship --manual_dir DIR`.

The tfds command requires a builder class that is defined in this module.
"""

from uatr_keras.datasets.features import tfds_datasets


class Deepship(tfds_datasets.Deepship, skip_registration=True):
    """The DeepShip builder. The base class is already registered under the same name."""
