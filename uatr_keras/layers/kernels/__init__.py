"""Optimized JAX kernels. Each is mathematically equivalent to the operations that it replaces."""
