"""Exceptions for errors that the user can correct."""


class UatrError(Exception):
    """Invalid input or settings. The message states the cause and, if there is one, the remedy."""


class AudioError(UatrError):
    """One audio file is unusable. The caller may continue with the remaining files."""
