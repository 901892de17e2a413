"""Resolution of the cache path from `UATR_CACHE` or the platform's default."""

import os
from pathlib import Path

import platformdirs


def get_cache_directory() -> Path:
    """Return the directory for cached features, downloads and executables.

    The environment variable `UATR_CACHE` overrides the platform's default.
    """
    return Path(os.environ.get("UATR_CACHE") or platformdirs.user_cache_dir("uatr-keras"))
