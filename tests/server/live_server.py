"""Runs an application on a loopback port, in a thread of the test process."""

import socket
import threading
from contextlib import contextmanager

import uvicorn

from lookonce.server.runner import build_uvicorn_config
from tests.helpers import wait_until


@contextmanager
def serve_in_thread(app, loop="auto"):
    """Yield the server's URL, with a trailing slash, and the uvicorn Server."""
    config = build_uvicorn_config(app)
    config.loop = loop
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield url, server
        finally:
            server.should_exit = True
            thread.join()
