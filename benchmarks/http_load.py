"""An HTTP load generator. It shares the server's cores, so it writes raw HTTP instead of using a client library."""

import asyncio
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

MAX_BODY_COUNT = 100
REQUEST_HEADERS = b"POST /detect HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


@dataclass
class Response:
    body_index: int
    status: int
    content: bytes
    milliseconds: float


@contextmanager
def start_server(command: Sequence[object]) -> Iterator[tuple[int, psutil.Process]]:
    """Start a server that prints "serving at URL", and yield its port and its process."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            url_line = next(line for line in process.stdout or () if line.startswith("serving at"))
            yield int(url_line.strip("/\n").rpartition(":")[2]), psutil.Process(process.pid)
        finally:
            process.kill()


def read_request_bodies(directory: Path, include_truncated: bool) -> list[bytes]:
    """Read up to MAX_BODY_COUNT files. With `include_truncated`, every fifth is truncated inside its header."""
    bodies = [path.read_bytes() for path in sorted(directory.iterdir())[:MAX_BODY_COUNT]]
    return [body[:100] if include_truncated and index % 5 == 4 else body for index, body in enumerate(bodies)]


def send_requests(
    port: int, bodies: list[bytes], request_count: int, client_count: int
) -> tuple[list[Response], float]:
    """Post `bodies` in a cycle over keep-alive connections. Return the responses and the milliseconds per request."""
    request_indices = iter(range(request_count))
    responses = []

    async def run_client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request_index in request_indices:
            body_index = request_index % len(bodies)
            start_time = time.perf_counter()
            writer.write(REQUEST_HEADERS % len(bodies[body_index]) + bodies[body_index])
            headers = await reader.readuntil(b"\r\n\r\n")
            content = await reader.readexactly(int(re.findall(rb"content-length: (\d+)", headers)[0]))
            milliseconds = 1000 * (time.perf_counter() - start_time)
            responses.append(Response(body_index, int(headers.split()[1]), content, milliseconds))
        writer.close()

    async def run_clients() -> None:
        await asyncio.gather(*(run_client() for _ in range(client_count)))

    start_time = time.perf_counter()
    asyncio.run(run_clients())
    return responses, 1000 * (time.perf_counter() - start_time) / request_count
