"""Specifying, executing and evaluating runs, and comparing variants across many runs."""
