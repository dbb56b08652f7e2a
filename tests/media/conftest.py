import socket
import subprocess

import pytest

from tests.media.support import FAST_MODEL_OPTIONS
from tests.media.video.servers import serve_directory, write_certificate


@pytest.fixture
def run_detect(run_cli):
    """A function that runs `lookonce detect` with a small input size, and JSON lines on standard output."""
    return lambda *arguments: run_cli("detect", *FAST_MODEL_OPTIONS, "--json", "-", *arguments)


@pytest.fixture
def start_process():
    """Like subprocess.Popen, but the process is killed at the end of the test."""
    processes = []

    def start_command(command, **options):
        processes.append(subprocess.Popen([str(argument) for argument in command], **options))
        return processes[-1]

    yield start_command
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(params=["http", "https"])
def server_url(request, tmp_path, monkeypatch):
    """The URL of a server for the files in `tmp_path`."""
    certificate_path = write_certificate(tmp_path / "server.crt")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
    with serve_directory(tmp_path, certificate_path=certificate_path if request.param == "https" else None) as url:
        yield url
