"""Readers and writers of Raven selection tables, Audacity label tracks and generic label tables."""
