import http.server
import threading

import pytest

from uatr_keras.errors import UatrError
from uatr_keras.storage import download


class ScriptedHandler(http.server.BaseHTTPRequestHandler):
    """Sends the server's `responses` in order, and then repeats the last one.

    A response is an HTTP status code, "timeout" or "truncated".
    """

    def do_GET(self):
        self.server.requested_paths.append(self.path)
        responses = self.server.responses
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        if response == "timeout":
            self.server.shutdown_event.wait()
            return
        is_truncated = response == "truncated"
        self.send_response(200 if is_truncated else response)
        self.send_header("Content-Length", "8" if is_truncated else "4")
        self.end_headers()
        self.wfile.write(b"data")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback HTTP server. Set its `responses` before the first request."""
    monkeypatch.setattr(download, "_CONNECT_TIMEOUT_S", 0.2)
    monkeypatch.setattr(download, "_READ_TIMEOUT_S", 0.2)
    http_server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler)
    http_server.requested_paths = []
    http_server.shutdown_event = threading.Event()
    threading.Thread(target=http_server.serve_forever, args=[0.01], daemon=True).start()
    yield http_server
    http_server.shutdown_event.set()
    http_server.shutdown()
    http_server.server_close()


def download_from_server(server, directory, file_count=1, is_intact=True):
    """Download the files "0", "1" and so on from `server` into `directory`."""
    base_url = f"http://127.0.0.1:{server.server_port}"
    urls = {directory / str(index): f"{base_url}/{index}" for index in range(file_count)}
    download.download_files(urls, lambda temporary_path, destination: is_intact)


def test_download_retries_after_http_429(server, tmp_path):
    server.responses = [429, 200]
    download_from_server(server, tmp_path)
    assert (tmp_path / "0").read_bytes() == b"data"


@pytest.mark.parametrize("response", ["timeout", "truncated", 404])
def test_download_stops_at_first_failure_and_leaves_no_files(server, tmp_path, response):
    server.responses = [response]
    with pytest.raises(UatrError, match=r"http://127"):
        download_from_server(server, tmp_path, file_count=60)
    assert len(server.requested_paths) <= 8
    assert not list(tmp_path.iterdir())


def test_download_discards_file_that_fails_integrity_check(server, tmp_path):
    server.responses = [200]
    with pytest.raises(UatrError, match="failed the integrity check"):
        download_from_server(server, tmp_path, is_intact=False)
    assert not list(tmp_path.iterdir())
