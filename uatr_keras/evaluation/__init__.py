"""Metrics, confidence intervals and audio degradations. `reports` formats the results."""
