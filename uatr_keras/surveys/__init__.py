"""Surveys of a deployment: transits, sound levels, training labels and their storage."""
