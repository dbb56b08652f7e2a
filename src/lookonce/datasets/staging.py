"""The hidden directory in which a dataset is written, so that its output directory appears only when complete."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lookonce.core.errors import LookonceError
from lookonce.core.files import is_temporary_file, lock_directory, make_temporary_path

_CONTENT_NAME = "dataset"


@contextmanager
def create_staging_directory(destination: Path) -> Iterator[Path]:
    """Yield the path of a new directory for `publish_directory`, and delete what remains of it afterwards.

    It is locked meanwhile, which distinguishes it from those that killed processes left. Those are deleted.
    """
    # An existing directory may be a mount point or a working directory, so it is filled instead of replaced.
    root = make_temporary_path(destination / _CONTENT_NAME if destination.exists() else destination)
    try:
        with lock_directory(root):
            if _is_locked(root):  # some file systems have no locks
                _remove_abandoned_directories(destination)
                _remove_abandoned_directories(destination.parent)
            yield root / _CONTENT_NAME
    finally:
        shutil.rmtree(root, ignore_errors=True)


def publish_directory(content_directory: Path, destination: Path) -> None:
    """Move a directory of `create_staging_directory`, or else its entries, to `destination`."""
    if content_directory.parent.parent != destination:
        content_directory.rename(destination)
        return
    # The images move last: without them, the other files do not load as a dataset.
    paths = content_directory.iterdir()
    for path in sorted(paths, key=lambda path: (path.is_dir(), "images" in path.name.lower(), path.name)):
        path.rename(destination / path.name)


def _remove_abandoned_directories(parent: Path) -> None:
    for path in filter(is_temporary_file, parent.glob(".*.partial")):
        # A writer creates its content only after it has taken the lock.
        if os.path.isdir(path / _CONTENT_NAME) and not path.is_symlink() and not _is_locked(path):
            shutil.rmtree(path, ignore_errors=True)


def _is_locked(directory: Path) -> bool:
    with suppress(LookonceError), lock_directory(directory):
        return False
    return True
