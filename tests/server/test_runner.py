import signal
import socket
import subprocess

import httpx
from fastapi.testclient import TestClient

from lookonce.server.runner import run_server
from tests.helpers import CAT_PATH, CLI_COMMAND, wait_until


def test_token_is_generated_for_non_loopback_host(detector, monkeypatch, capsys):
    apps = []
    create_server = socket.create_server
    monkeypatch.setattr(socket, "create_server", lambda address, family: create_server(("127.0.0.1", 0)))
    monkeypatch.setattr("uvicorn.Server.run", lambda server, sockets: apps.append(server.config.app))
    run_server(detector, "0.0.0.0")
    token = capsys.readouterr().out.partition("token: ")[2].split()[0]
    client = TestClient(apps[0])
    assert client.get("/model").status_code == 401
    assert client.get("/model", headers={"authorization": f"Bearer {token}"}).status_code == 200


def test_invalid_port_names_the_flag(run_cli):
    result = run_cli("serve", "--port", 70000)
    assert result.exit_code == 2
    assert "--port must be an integer between 0 and 65535, got 70000" in result.stderr


def test_sigterm_completes_request_in_progress():
    command = [*CLI_COMMAND, "serve", "--port", "0", "--model", "dense-n", "--threads", "1"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        httpx.Client(trust_env=False) as client,
    ):

        def is_listener_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", httpx.URL(url).port)) != 0

        def generate_body():
            yield CAT_PATH.read_bytes()[:1000]
            wait_until(lambda: client.get(f"{url}health").json()["requests"])
            process.send_signal(signal.SIGTERM)
            wait_until(is_listener_closed)
            yield CAT_PATH.read_bytes()[1000:]

        try:
            url = process.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            assert client.post(f"{url}detect", content=generate_body()).json()["detections"][0]["label"] == "cat"
            assert process.wait(20) == 0
        finally:
            process.kill()
