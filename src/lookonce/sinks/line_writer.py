"""Writes a text file that contains only whole lines, whenever and however the process ends."""

import os
import sys
from contextlib import suppress
from io import FileIO
from pathlib import Path

from lookonce.core.errors import UsageError
from lookonce.core.files import is_stream, open_for_append, try_lock, wrap_write_errors, write_all, write_file
from lookonce.core.outputs import STANDARD_OUTPUT
from lookonce.core.progress import clear_progress


def write_stdout(text: str) -> None:
    """Write and flush `text`. Raises BrokenPipeError for a closed pipe, and InputError for any other failure."""
    try:
        if sys.stdout.isatty():
            clear_progress()
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:
        raise
    except OSError:
        with suppress(OSError):  # discards the buffer, whose flush would fail again at exit
            sys.stdout.close()
        with wrap_write_errors("standard output"):
            raise
    except ValueError:
        if not sys.stdout.closed:
            raise


class LineWriter:
    """Writes unbuffered to a file, a stream, or standard output for "-". The first `write` replaces an existing file.

    Raises:
        UsageError: Another LineWriter has the file open.
    """

    def __init__(self, path: str | Path) -> None:
        self._path = path
        self._file: FileIO | None = None
        self._is_regular_file = path != STANDARD_OUTPUT and not is_stream(path)
        self._check_not_in_use()

    def write(self, lines: str) -> None:
        """Append `lines`, which end in a newline. If that fails, none of them is kept, and InputError is raised."""
        if self._path == STANDARD_OUTPUT:
            write_stdout(lines)
            return
        content = lines.encode(errors="backslashreplace")
        with wrap_write_errors(self._path):
            if self._file is None and self._is_regular_file:
                self._check_not_in_use()
                write_file(self._path, content)
                self._file = open_for_append(self._path)
                try_lock(self._file.fileno())
                return
            self._file = self._file or open_for_append(self._path)
            size = self._file.tell() if self._is_regular_file else None
            try:
                write_all(self._file, content)
            except BaseException:
                if size is not None:
                    self._file.truncate(size)
                raise

    def close(self) -> None:
        if self._file:
            with wrap_write_errors(self._path):
                self._file.close()

    def _check_not_in_use(self) -> None:
        if self._is_regular_file and os.path.exists(self._path):
            with open(self._path, "rb") as file:
                if not try_lock(file.fileno()):
                    raise UsageError(f"{self._path} is being written by another lookonce process")
