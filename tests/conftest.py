import functools
import gc
import http.server
import logging
import os
import re
import shutil
import signal
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import pytest

import uatr_keras
from tests.support import (
    TINY_SETTINGS,
    UNOPTIMIZED_XLA_ENVIRONMENT,
    start_python,
    write_labeled_dataset,
)
from uatr_keras.datasets.sources import deepship_public
from uatr_keras.runtime import initialization
from uatr_keras.simulation import deployment as deployment_simulation
from uatr_keras.simulation.ais_log import write_ais_log

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")


class _SilentRequestHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


def _configure_compilation(temporary_directory):
    """Share one compilation cache among all test processes, and disable XLA's optimizations."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(temporary_directory / "xla"))
    os.environ.update(JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0", **UNOPTIMIZED_XLA_ENVIRONMENT)


def pytest_configure(config):
    """Use a temporary cache, and direct every download to a loopback server."""
    temporary_directory = Path(tempfile.mkdtemp(prefix="uatr-tests-"))
    config.mock_server_root = temporary_directory / "served"
    handler = functools.partial(_SilentRequestHandler, directory=config.mock_server_root)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    config.add_cleanup(lambda: shutil.rmtree(temporary_directory, ignore_errors=True))
    os.environ.update(
        UATR_CACHE=str(temporary_directory / "cache"),
        UATR_DEEPSHIP_URL=f"http://127.0.0.1:{server.server_port}",
        NO_PROXY="127.0.0.1",
        no_proxy="127.0.0.1",
        KERAS_BACKEND="jax",
        JAX_PLATFORMS="cpu",
        OPENBLAS_THREAD_TIMEOUT="12",  # Idle threads would busy-wait on another worker's core.
    )
    # Imports and JAX's tracing allocate millions of objects, which each collection would scan.
    gc.set_threshold(100_000)
    # A background job ignores SIGINT, and the subprocesses that tests interrupt would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _configure_compilation(temporary_directory)
    initialization.initialize_runtime()


@pytest.fixture(autouse=True)
def _reset_logging():
    """Remove the CLI's log handler, which would hide later tests' messages from `caplog`."""
    yield
    logger = logging.getLogger("uatr_keras")
    logger.handlers = []
    logger.propagate = True


@pytest.fixture
def isolated_cache(tmp_path_factory, monkeypatch):
    cache_directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("UATR_CACHE", str(cache_directory))
    return cache_directory


@pytest.fixture
def mock_server_root(pytestconfig, isolated_cache, monkeypatch):
    """The empty directory that the mock DeepShip server serves, with checksums disabled."""
    monkeypatch.setattr(deepship_public, "CHECKSUMS", {})
    pytestconfig.mock_server_root.mkdir()
    yield pytestconfig.mock_server_root
    shutil.rmtree(pytestconfig.mock_server_root)


@pytest.fixture(scope="session")
def dataset_directory(tmp_path_factory):
    return write_labeled_dataset(tmp_path_factory.mktemp("ships"))


@pytest.fixture(scope="session")
def run(dataset_directory, tmp_path_factory):
    return uatr_keras.train(dataset_directory, out=tmp_path_factory.mktemp("run"), **TINY_SETTINGS)


@pytest.fixture(scope="session")
def model(run):
    return uatr_keras.load_model(run.folder)


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    """A simulated deployment of five hours at 2 kHz: its audio, AIS log and vessels."""
    root, hours = tmp_path_factory.mktemp("deployment"), 5
    vessels = deployment_simulation.schedule_vessels(
        hours, 0, deployment_simulation.make_source_generator(2000, 0)
    )
    deployment_simulation.write_audio(
        root / "audio", vessels, hours, 2000, deployment_simulation.make_ambient_generator(2000, 0)
    )
    write_ais_log(root / "ais.csv", vessels, hours)
    return SimpleNamespace(audio=root / "audio", ais=root / "ais.csv", vessels=vessels, hours=hours)


@pytest.fixture(scope="session")
def survey_directory(deployment):
    options = {
        "ais": deployment.ais,
        "position": deployment_simulation.POSITION,
        "sensitivity": -176,
    }
    return uatr_keras.survey(
        deployment.audio, out=deployment.audio.with_name("survey"), **options
    ).folder


@pytest.fixture
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed.")
    playwright.expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@pytest.fixture
def open_page(chromium):
    """A function that opens an HTML file, and fails on any script, request or console message."""
    unexpected_events = []

    def open_html_file(path):
        page = chromium.new_page(viewport={"width": 1100, "height": 800}, offline=True)
        page.on(
            "request",
            lambda request: request.url == path.as_uri() or unexpected_events.append(request.url),
        )
        page.on("console", lambda message: unexpected_events.append(message.text))
        page.goto(path.as_uri())
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 300)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        return page

    yield open_html_file
    assert not unexpected_events


@pytest.fixture
def open_review_page(chromium):
    """A function that starts `uatr review` and opens its page in a 1280 x 620 viewport."""
    servers, errors = [], []

    def start_review(survey_path):
        servers.append(
            server := start_python("-m", "uatr_keras", "review", survey_path, "--no-browser")
        )
        page = chromium.new_page(viewport={"width": 1280, "height": 620})
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(re.search(r"http\S+", server.stdout.readline())[0])
        page.wait_for_selector("#stage[aria-busy=false]")
        return server, page

    yield start_review
    for server in servers:
        server.kill()
        server.communicate()
    assert not errors
