"""Concurrent HTTP downloads with timeouts, retries and integrity checks."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from uatr_keras.errors import UatrError
from uatr_keras.storage.atomic import remove_temporary_files, write_atomically
from uatr_keras.utils.validation import require

_CONNECT_TIMEOUT_S = 4.0
_READ_TIMEOUT_S = 30.0
_DEFAULT_RETRIES = 4
_RETRYABLE_STATUS_CODES = (429, 500, 502, 503, 504)
_MAX_RETRY_AFTER_S = 60
_MAX_WORKERS = 4
_CHUNK_SIZE_BYTES = 2**20


def download_files(
    urls: Mapping[Path, str],
    is_intact: Callable[[Path, Path], bool],
    *,
    retries: int = _DEFAULT_RETRIES,
) -> None:
    """Download each of `urls` atomically, and start no further download after a failure.

    Completed files are retained, so that the caller can request only the missing ones next time.

    Args:
        urls: The URL for each destination path.
        is_intact: Called with the downloaded temporary file and its destination. A file for which
            it returns false is discarded.
        retries: Maximum number of retries per file after HTTP 429 or a server error. A read
            timeout is retried at most once. A connection error is not retried, so that an offline
            host fails immediately.

    Raises:
        UatrError: A download failed or was rejected by `is_intact`.
    """
    errors: list[UatrError] = []

    def download_unless_failed(destination: Path) -> None:
        if errors:
            return
        url = urls[destination]
        try:
            with write_atomically(destination) as temporary_path:
                _fetch_url(url, temporary_path, retries)
                require(
                    is_intact(temporary_path, destination),
                    f"{url} failed the integrity check: it is not the published file.",
                )
        except UatrError as error:
            errors.append(error)

    for directory in {destination.parent for destination in urls}:
        remove_temporary_files(directory)
    pool = ThreadPoolExecutor(_MAX_WORKERS)
    try:
        completions = pool.map(download_unless_failed, urls)
        list(tqdm(completions, desc="Downloading", total=len(urls), disable=None, leave=False))
    finally:
        pool.shutdown(cancel_futures=True)
    if errors:
        raise errors[0]


def _fetch_url(url: str, path: Path, retries: int) -> None:
    """Stream the response body of `url` to `path`. Raise `UatrError` if the request fails."""
    import requests
    from requests.adapters import HTTPAdapter, Retry

    retry_policy = Retry(
        total=retries,
        connect=0,
        read=min(retries, 1),
        status_forcelist=_RETRYABLE_STATUS_CODES,
        backoff_factor=1,
        retry_after_max=_MAX_RETRY_AFTER_S,
    )
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry_policy))
            response = session.get(url, timeout=(_CONNECT_TIMEOUT_S, _READ_TIMEOUT_S), stream=True)
            response.raise_for_status()
            with path.open("wb") as file:
                file.writelines(response.iter_content(_CHUNK_SIZE_BYTES))
    except requests.RequestException as error:
        if error.response is None:
            raise UatrError(f"{url}: {type(error).__name__}.") from error
        raise UatrError(f"{url}: HTTP {error.response.status_code}.") from error
