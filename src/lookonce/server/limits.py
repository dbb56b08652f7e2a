"""The server's resource limits."""

from dataclasses import dataclass

from lookonce.core.files import MEGABYTE


@dataclass(frozen=True)
class Limits:
    """Resource limits of one server.

    Attributes:
        body_bytes: The maximum size of a request body. Larger ones get status 413.
        pixels: The maximum width x height of an image. Larger ones get 413.
        requests: The maximum number of fully received requests that are queued or running. Further ones get 503.
        held_bytes: The maximum total size of the request bodies in memory, complete or not. Further ones get 503.
        upload_seconds: The timeout for a whole request body, after which it gets 408.
        stall_seconds: The timeout for each further 4 KB of a request body, after which it gets 408.
        decoding_bytes: The memory budget shared by all images that are being decoded. A request waits until its image
            fits, and gets 413 if the image alone exceeds the budget.
    """

    body_bytes: int = 64 * MEGABYTE
    pixels: int = 120_000_000
    requests: int = 256
    held_bytes: int = 512 * MEGABYTE
    upload_seconds: float = 120
    stall_seconds: float = 10
    decoding_bytes: int = 768 * MEGABYTE
