"""Versioned schemas of saved models and run directories."""
