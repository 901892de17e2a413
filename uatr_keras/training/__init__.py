"""Training a calibrated classifier from features and a partition. Start with `pipeline.py`."""
