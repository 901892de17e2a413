"""Side-by-side timings; run `python -m benchmarks.speed` from the checkout."""
