"""Recursive directory listing, in natural order and without hidden or system files."""

import os
import re
from collections import Counter
from collections.abc import Iterator

from lookonce.core.errors import ErrorHandler, InputError, format_error_message, raise_error

MAX_DEPTH = 32
MAX_VISIT_COUNT = 64  # of one directory; nested pairs of links would multiply the paths exponentially
IGNORED_NAMES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")

_DIGITS_PATTERN = re.compile(r"[0-9]+")


def get_natural_sort_key(text: str) -> tuple[str, str]:
    """Return a key that orders runs of digits by their value, so that "2.jpg" precedes "10.jpg"."""
    return _DIGITS_PATTERN.sub(_prefix_with_length, text), text


def _prefix_with_length(match: re.Match[str]) -> str:
    digits = match[0].lstrip("0")
    return f"0{chr(len(digits))}{digits}"


def walk_files(directory: str, on_error: ErrorHandler = raise_error) -> Iterator[str]:
    """Yield the path of every file below `directory`, following symbolic links.

    Args:
        directory: The root of the tree.
        on_error: Receives an InputError for each directory that is unreadable, or exceeds a limit.
    """
    visit_counts = Counter[str]()

    def walk_directory(path: str, ancestors: tuple[str, ...]) -> Iterator[str]:
        real_path = os.path.realpath(path)
        if real_path in ancestors or visit_counts[real_path] > MAX_VISIT_COUNT:  # a cycle, or reported already
            return
        visit_counts[real_path] += 1
        try:
            if len(ancestors) > MAX_DEPTH:
                raise OSError(f"exceeds the limit of {MAX_DEPTH} nested directories")
            if visit_counts[real_path] > MAX_VISIT_COUNT:
                raise OSError(f"exceeds the limit of {MAX_VISIT_COUNT} paths to one directory through symbolic links")
            with os.scandir(path) as iterator:
                entries = sorted(filter(_is_listed, iterator), key=lambda entry: get_natural_sort_key(entry.name))
        except OSError as error:
            on_error(InputError(path, format_error_message(error)))
            return
        for entry in entries:
            # DirEntry.is_dir raises an exception for a link to itself.
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                yield from walk_directory(entry.path, (*ancestors, real_path))
            else:
                yield entry.path

    return walk_directory(directory, ())


def _is_listed(entry: os.DirEntry[str]) -> bool:
    """Exclude pipes, which would block. Include broken links, so that they are reported."""
    if entry.name.startswith(".") or entry.name in IGNORED_NAMES:
        return False
    if entry.is_symlink():
        return os.path.isfile(entry) or os.path.isdir(entry) or not os.path.exists(entry)
    return entry.is_file() or entry.is_dir()
