"""Connection handling that uvicorn lacks: TCP_NODELAY on every event loop, and an idle timeout."""

import asyncio
import math
import socket

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

IDLE_TIMEOUT_SECONDS = 10.0


class IdleTimeoutProtocol(HttpToolsProtocol):
    """Closes a connection that has no request in progress for IDLE_TIMEOUT_SECONDS.

    uvicorn's keep-alive timer starts only after a response, and any received byte cancels it. It therefore never closes
    a connection that sends nothing, sends incomplete headers, or does not read its response.
    """

    _idle_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # asyncio, unlike uvloop, leaves Nagle's algorithm on for a listener from socket.create_server(). The response
        # body then waits about 40 ms for the client's delayed ACK of the headers.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._restart_idle_timer()

    def on_response_complete(self) -> None:
        self._restart_idle_timer()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_idle_timer()
        super().connection_lost(exc)

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()

    def _restart_idle_timer(self, unsent_bytes: float = math.inf) -> None:
        self._cancel_idle_timer()
        self._idle_timer = self.loop.call_later(IDLE_TIMEOUT_SECONDS, self._close_if_idle, unsent_bytes)

    def _close_if_idle(self, previous_unsent_bytes: float) -> None:
        unsent_bytes = self.transport.get_write_buffer_size()
        if 0 < unsent_bytes < previous_unsent_bytes:  # the client is still reading a response
            self._restart_idle_timer(unsent_bytes)
        elif unsent_bytes or self.cycle is None or self.cycle.response_complete:
            self.transport.abort()
