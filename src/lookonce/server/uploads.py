"""Receives request bodies within the server's limits."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from lookonce.core.files import MEGABYTE
from lookonce.server.limits import Limits

DEFAULT_UPLOAD_NAME = "upload"
MAX_FORM_FIELDS = 256
MAX_FIELD_BYTES = 16 * 1024
MIN_PROGRESS_BYTES = 4096  # the amount that restarts the stall timeout, so that single bytes do not


@dataclass(frozen=True)
class Upload:
    """An image file, with the request's (name, value) parameters from both the query and the form."""

    name: str
    data: bytes
    parameters: list[tuple[str, str]]


class UploadReceiver:
    """Reads uploads, and counts the requests and bytes in memory. Only the event loop's thread may use it.

    An incomplete upload counts only toward `Limits.held_bytes`, so stalled clients cannot fill the queue.

    Attributes:
        request_count: The requests that are being received, queued or running.
        queued_count: Those of them that are fully received.
    """

    def __init__(self, limits: Limits) -> None:
        self.request_count = 0
        self.queued_count = 0
        self._limits = limits
        self._held_bytes = 0

    @property
    def is_overloaded(self) -> bool:
        """Whether a request within the size limit could be rejected with status 503 now."""
        lacks_memory = self._held_bytes > max(self._limits.held_bytes - self._limits.body_bytes, 0)
        return lacks_memory or self.queued_count >= self._limits.requests

    @asynccontextmanager
    async def receive_upload(self, request: Request) -> AsyncIterator[Upload]:
        """Read the body of `request`. It counts toward the limits until the block exits.

        Raises:
            HTTPException: 400 for an invalid form, 408 for a timeout, 413 or 503 for an exceeded limit.
        """
        limits = self._limits
        self._check_limits(int(request.headers.get("content-length", 0)))
        loop = asyncio.get_running_loop()
        deadline = loop.time() + limits.upload_seconds
        timeout = asyncio.timeout(min(limits.stall_seconds, limits.upload_seconds))
        body_bytes = 0

        async def stream_body() -> AsyncGenerator[bytes]:
            nonlocal body_bytes
            async for chunk in request.stream():
                has_progressed = body_bytes % MIN_PROGRESS_BYTES + len(chunk) >= MIN_PROGRESS_BYTES
                body_bytes += len(chunk)
                self._held_bytes += len(chunk)
                self._check_limits(body_bytes)
                if has_progressed:
                    timeout.reschedule(min(loop.time() + limits.stall_seconds, deadline))
                yield chunk

        self.request_count += 1
        try:
            try:
                async with timeout, aclosing(stream_body()) as chunks:
                    upload = await self._parse_body(request, chunks)
            except TimeoutError, ClientDisconnect:
                message = (
                    f"the upload timed out after {body_bytes} bytes; the limits are {limits.upload_seconds:g} s in "
                    f"total and {limits.stall_seconds:g} s for each {MIN_PROGRESS_BYTES} bytes"
                )
                raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, message, {"Connection": "close"}) from None
            self.queued_count += 1
            try:
                yield upload
            finally:
                self.queued_count -= 1
        finally:
            self.request_count -= 1
            self._held_bytes -= body_bytes

    def _check_limits(self, body_bytes: int) -> None:
        if body_bytes > self._limits.body_bytes:
            message = f"the body exceeds the limit of {self._limits.body_bytes / MEGABYTE:g} MB"
            raise HTTPException(HTTPStatus.CONTENT_TOO_LARGE, message)
        if self.queued_count >= self._limits.requests or self._held_bytes > self._limits.held_bytes:
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "the queue is full; retry later", {"Retry-After": "1"})

    async def _parse_body(self, request: Request, chunks: AsyncGenerator[bytes]) -> Upload:
        parameters = request.query_params.multi_items()
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            return Upload(DEFAULT_UPLOAD_NAME, b"".join([chunk async for chunk in chunks]), parameters)
        parser = MultiPartParser(
            request.headers, chunks, max_files=1, max_fields=MAX_FORM_FIELDS, max_part_size=MAX_FIELD_BYTES
        )
        parser.spool_max_size = self._limits.body_bytes  # never spool an upload to disk
        try:
            form = await parser.parse()
        except (MultiPartException, ValueError) as error:
            raise HTTPException(HTTPStatus.BAD_REQUEST, f"invalid multipart form: {error}") from None
        try:
            if not isinstance(file := form.get("file"), UploadFile):
                raise HTTPException(HTTPStatus.BAD_REQUEST, "send the image as the form's `file`, or as the whole body")
            parameters += [(name, value) for name, value in form.multi_items() if isinstance(value, str)]
            return Upload(file.filename or DEFAULT_UPLOAD_NAME, await file.read(), parameters)
        finally:
            await form.close()
