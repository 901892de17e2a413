"""Synthetic vessel noise and deployments."""
