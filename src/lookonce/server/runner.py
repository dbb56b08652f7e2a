"""Runs the application under uvicorn."""

import secrets
import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from lookonce.core.arguments import check_integer
from lookonce.core.errors import LookonceError, format_error_message
from lookonce.inference.detector import Detector
from lookonce.server.access_control import is_loopback
from lookonce.server.app import create_app
from lookonce.server.protocol import IdleTimeoutProtocol

MAX_PORT = 65535
SHUTDOWN_TIMEOUT_SECONDS = 30


def run_server(detector: Detector, host: str = "127.0.0.1", port: int = 8000, token: str | None = None) -> None:
    """Print the server's URL, and serve `detector` until SIGINT or SIGTERM.

    Args:
        detector: The detector to serve.
        host: The address to listen on.
        port: The TCP port. 0 selects a free one.
        token: The required bearer token. If None and `host` is not loopback, one is generated and printed.

    Raises:
        UsageError: `port` is out of range.
        LookonceError: The address cannot be bound.
    """
    check_integer("port", port, 0, MAX_PORT)
    generated_token = None if token or is_loopback(host) else secrets.token_urlsafe(24)
    app = create_app(detector, token or generated_token)
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise LookonceError(f"cannot listen on {host}, port {port}: {format_error_message(error)}") from error
    url = f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}/"
    lines = [f"serving at {url}"]
    if generated_token:  # browsers do not send a URL's fragment, so the token stays out of proxy logs
        lines += [f"token: {generated_token}", f"the page: {url}#token={generated_token}"]
    print("\n".join(lines), flush=True)
    with listener, suppress(KeyboardInterrupt):  # uvicorn raises the signal again after it has shut down
        uvicorn.Server(build_uvicorn_config(app)).run([listener])


def build_uvicorn_config(app: FastAPI) -> uvicorn.Config:
    """Return the uvicorn configuration for `app`, with the idle and shutdown timeouts."""
    return uvicorn.Config(
        app,
        http=IdleTimeoutProtocol,
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
