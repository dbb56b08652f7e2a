"""A disk cache for compiled bundled models. Compilation would otherwise dominate the time of a short command."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lookonce.core.errors import InputError
from lookonce.core.files import write_file

_DIGEST_SIZE = 32  # each entry starts with the SHA-256 of its content


def get_or_create_entry(key: object, create_content: Callable[[], bytes]) -> bytes:
    """Return the cached content for `key`, whose repr must cover all that the content depends on.

    A missing or corrupt entry is created again, and a failure to write it is ignored.
    """
    cache_directory = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    path = Path(cache_directory, "lookonce", hashlib.sha256(repr(key).encode()).hexdigest()[:32])
    with suppress(OSError):
        entry = path.read_bytes()
        content = entry[_DIGEST_SIZE:]
        if hashlib.sha256(content).digest() == entry[:_DIGEST_SIZE]:
            return content
    content = create_content()
    with suppress(InputError):
        write_file(path, hashlib.sha256(content).digest() + content)
    return content
