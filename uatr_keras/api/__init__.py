"""The public functions, which the `uatr` commands call. Each imports Keras only if it needs it."""
