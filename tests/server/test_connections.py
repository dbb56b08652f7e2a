"""Slow, stalled and idle clients, against a server on loopback."""

import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from fastapi import FastAPI, Response

from lookonce.server import protocol
from lookonce.server.app import Limits, create_app
from tests.helpers import CAT_PATH, wait_until
from tests.server.live_server import serve_in_thread

UPLOAD_HEADERS = b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000000\r\n\r\n"
GET_REQUEST = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def http_client():
    with httpx.Client(trust_env=False, timeout=30) as client:
        yield client


def open_connection(url, initial_bytes=b""):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30)
    connection.sendall(initial_bytes)
    return connection


def test_stalled_uploads_do_not_block_other_clients(detector, http_client):
    with serve_in_thread(create_app(detector, limits=Limits(requests=4))) as (url, _), ExitStack() as connections:
        for _ in range(10):
            connections.enter_context(open_connection(url, UPLOAD_HEADERS + b"x"))
        wait_until(lambda: http_client.get(f"{url}health").json() == {"status": "ok", "requests": 10})
        assert http_client.post(f"{url}detect", content=CAT_PATH.read_bytes()).status_code == 200
        connections.close()
        wait_until(lambda: http_client.get(f"{url}health").json()["requests"] == 0)


@pytest.mark.parametrize(
    ("limits", "chunk"),
    [(Limits(stall_seconds=0.3), b""), (Limits(stall_seconds=0.3), b"x"), (Limits(upload_seconds=0.3), b"x" * 5000)],
    ids=["silent", "single-bytes", "total-timeout"],
)
def test_slow_upload_gets_408(detector, limits, chunk):
    app = create_app(detector, limits=limits)
    with serve_in_thread(app) as (url, _), open_connection(url, UPLOAD_HEADERS) as connection:
        wait_until(lambda: select.select([connection], [], [], 0)[0] or connection.sendall(chunk))
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_health_reports_exhausted_byte_limit(detector, http_client):
    app = create_app(detector, limits=Limits(body_bytes=1_000_000, held_bytes=1_001_000))
    with serve_in_thread(app) as (url, _):
        with open_connection(url, UPLOAD_HEADERS + bytes(2000)):
            wait_until(lambda: http_client.get(f"{url}health").status_code == 503)
        wait_until(lambda: http_client.get(f"{url}health").status_code == 200)


def test_health_reports_full_queue(detector, http_client, monkeypatch):
    app = create_app(detector, limits=Limits(requests=1))
    may_detect = threading.Event()
    detect = detector.detect
    monkeypatch.setattr(detector, "detect", lambda *args: may_detect.wait(30) and detect(*args))
    with serve_in_thread(app) as (url, _), ThreadPoolExecutor() as executor:
        first_response = executor.submit(http_client.post, f"{url}detect", content=CAT_PATH.read_bytes())
        wait_until(lambda: http_client.get(f"{url}health").status_code == 503)
        assert http_client.get(f"{url}health").json() == {"status": "overloaded", "requests": 1}
        assert http_client.post(f"{url}detect", content=b"x").headers["retry-after"] == "1"
        may_detect.set()
        assert first_response.result().status_code == 200


@pytest.mark.parametrize(
    "initial_bytes", [b"", GET_REQUEST[:20], GET_REQUEST], ids=["silent", "incomplete-headers", "unread-response"]
)
def test_idle_connection_is_closed(monkeypatch, initial_bytes):
    monkeypatch.setattr(protocol, "IDLE_TIMEOUT_SECONDS", 0.5)
    app = FastAPI()
    app.get("/")(lambda: Response(bytes(30_000_000)))
    with serve_in_thread(app) as (url, server), open_connection(url, initial_bytes):
        wait_until(lambda: server.server_state.connections)
        wait_until(lambda: not server.server_state.connections)


def test_idle_timeout_does_not_interrupt_request(detector, monkeypatch):
    monkeypatch.setattr(protocol, "IDLE_TIMEOUT_SECONDS", 0.5)
    with serve_in_thread(create_app(detector)) as (url, _), open_connection(url, UPLOAD_HEADERS) as connection:
        with open_connection(url) as later_idle_connection:
            assert later_idle_connection.recv(1) == b""
        connection.sendall(bytes(1_000_000))
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_tcp_nodelay_is_set_without_uvloop():
    with serve_in_thread(FastAPI(), loop="asyncio") as (url, server), open_connection(url, GET_REQUEST) as connection:
        assert connection.recv(12) == b"HTTP/1.1 404"
        [server_connection] = server.server_state.connections
        assert server_connection.transport.get_extra_info("socket").getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
