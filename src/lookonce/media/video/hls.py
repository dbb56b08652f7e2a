"""Opens HLS over HTTPS with a CA bundle, which FFmpeg's HLS demuxer does not pass on to its segment requests."""

import io
import itertools
import ssl
from contextlib import suppress
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import urlopen

import av
from av.container import InputContainer


def open_with_ca_bundle(url: str, options: dict[str, str], timeout: float) -> InputContainer:
    """Open the playlist at `url`. Every request uses `options`, which must include ca_file. `timeout` is in seconds."""
    url = _resolve_redirects(url, options["ca_file"], timeout)
    request_counter = itertools.count()

    def open_resource(resource_url: str, flags: int, request_options: dict[str, str]) -> _ResourceReader | io.BytesIO:
        is_first_request = next(request_counter) == 0
        try:
            return _ResourceReader(resource_url, request_options | options, timeout)
        except av.FFmpegError:
            if is_first_request:
                raise
            return io.BytesIO()  # FFmpeg skips an empty segment, whereas an exception would end the demuxing

    return av.open(url, format="hls", container_options=options, timeout=timeout, io_open=open_resource)


def _resolve_redirects(url: str, ca_bundle: str, timeout: float) -> str:
    """Segment URLs are relative to the playlist's final URL, which the demuxer cannot get from a custom reader."""
    with suppress(OSError, ValueError, HTTPException):  # FFmpeg then reports the failure
        if "@" not in urlsplit(url).netloc:  # urlopen would take credentials for a part of the host name
            with urlopen(url, timeout=timeout, context=ssl.create_default_context(cafile=ca_bundle)) as response:
                return response.url
    return url


class _ResourceReader:
    """The bytes of a playlist, a key or a segment. FFmpeg reads them, so byte ranges and AES-128 keep working."""

    def __init__(self, url: str, options: dict[str, str], timeout: float) -> None:
        self._container = av.open(url, format="data", container_options=options, timeout=timeout)
        self._packets = self._container.demux()
        self._buffer = io.BytesIO()

    def read(self, max_bytes: int) -> bytes:
        if data := self._buffer.read(max_bytes):
            return data
        with suppress(av.FFmpegError):  # a response without a length ends with an error
            self._buffer = io.BytesIO(bytes(next(self._packets, b"")))
        return self._buffer.read(max_bytes)

    def close(self) -> None:
        self._container.close()
