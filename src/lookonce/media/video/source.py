"""The description of a video that is not open yet."""

import re
from dataclasses import dataclass, field
from typing import Literal

DEFAULT_RECONNECT_TIMEOUT = 30.0
URL_SCHEME_PATTERN = re.compile(r"[a-z][a-z0-9+]+://", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class VideoSource:
    """A video file, a stream or a camera.

    Attributes:
        location: A path, a URL or a camera number. A URL can contain a password, so only `name` is ever shown.
        kind: How to interpret `location`.
        reconnect_timeout: For how many seconds to retry after a live source disconnects.
    """

    location: str = field(repr=False)
    kind: Literal["file", "url", "camera"] = "file"
    reconnect_timeout: float = DEFAULT_RECONNECT_TIMEOUT

    @property
    def name(self) -> str:
        """`location`, without credentials."""
        return redact_credentials(self.location)


def redact_credentials(text: str) -> str:
    """Remove a URL's user, password and query, where cameras also accept passwords and tokens."""
    if not (scheme := URL_SCHEME_PATTERN.search(text)):
        return text
    remainder = text[scheme.end() :]
    before_query = remainder.partition("?")[0]
    if "@" in remainder and "@" not in before_query and re.fullmatch(r"[^/:]+(:\d+)?/.*", before_query):
        remainder = before_query  # the @ is in the query
    remainder = remainder.rpartition("@")[2].partition("?")[0]  # the last @, since passwords contain unescaped ones
    return text[: scheme.end()] + re.sub(r"(?i)(pass(?:word|wd)?|pwd|token|key|secret)=[^&/;]*", r"\1=", remainder)
