"""The tfds builder, and the feature cache that training reads."""

# Importing tfds triggers the import of `tfds_datasets`. Doing so first guarantees that no module
# of this package is partially initialized at that point.
import tensorflow_datasets  # noqa: F401
