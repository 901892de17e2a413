"""Backend and device initialization, and the cache of compiled executables."""
