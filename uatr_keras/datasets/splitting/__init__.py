"""Partitioning of clips into train, validation and test splits without leakage."""
