"""Entry point for `tfds build datasets/shipsear --manual_dir DIR`.

The tfds command requires a builder class that is defined in this module.
"""

from uatr_keras.datasets.features import tfds_datasets


class Shipsear(tfds_datasets.Shipsear, skip_registration=True):
    """The ShipsEar builder. The base class is already registered under the same name."""
