"""Validation, iterators, intervals, formatting and diagnostics."""
