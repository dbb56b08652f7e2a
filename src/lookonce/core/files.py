"""Size-limited reads, atomic writes, unique file names and directory locks."""

import os
import re
import secrets
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from lookonce.core.errors import InputError, TooLargeError, UsageError, format_error_message

MEGABYTE = 1 << 20
LOCK_FILE_NAME = ".lookonce.lock"
MAX_SYMLINK_DEPTH = 40

_TEMPORARY_NAME_PATTERN = re.compile(r"\.[0-9a-f]{12}\.partial")
_DESCRIPTOR_PATH_PATTERN = re.compile(r"/(?:dev|proc/(?:self|(?P<pid>\d+)))/fd/(?P<descriptor>\d+)")

_lock_descriptors: set[int] = set()


def read_bytes(path: str | Path, max_bytes: int) -> bytes:
    """Return the content of a file or pipe.

    Raises:
        InputError: The file cannot be read.
        TooLargeError: It is larger than `max_bytes`.
    """
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for pipes and devices
            content = b"" if size > max_bytes else file.read(size or max_bytes + 1)
    except (OSError, ValueError) as error:  # ValueError: a null character in `path`
        raise InputError(path, format_error_message(error)) from error
    if max(size, len(content)) > max_bytes:
        raise TooLargeError(path, f"the file exceeds the limit of {max_bytes // MEGABYTE} MB")
    return content


def read_text(path: str | Path, max_bytes: int) -> str:
    """Like `read_bytes`, but decode UTF-8 with an optional BOM. Invalid UTF-8 is an InputError with a line number."""
    try:
        return read_bytes(path, max_bytes).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line_number}", "this is not UTF-8 text; save the file as UTF-8") from error


@contextmanager
def wrap_write_errors(path: str | Path) -> Iterator[None]:
    """Convert an OSError in the block to an InputError that names the output `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(path, f"cannot be written: {format_error_message(error)}") from error


def get_file_descriptor(path: str | Path) -> int | None:
    """Return the open file descriptor that `path` refers to, as /dev/stdout and /dev/fd/3 do, or None."""
    link = os.path.abspath(path)
    for _ in range(MAX_SYMLINK_DEPTH):
        match = _DESCRIPTOR_PATH_PATTERN.fullmatch(link)
        if match and match["pid"] in (None, str(os.getpid())):
            return int(match["descriptor"])
        if not os.path.islink(link):
            break
        link = os.path.abspath(os.path.join(os.path.realpath(os.path.dirname(link)), os.readlink(link)))
    return None


def is_stream(path: str | Path) -> bool:
    """Return whether `path` is a device, a pipe or an open file descriptor, which must never be replaced."""
    is_special_file = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return is_special_file or get_file_descriptor(path) is not None


def open_for_append(path: str | Path) -> FileIO:
    """Open a file or stream unbuffered. A file descriptor is duplicated, so that it keeps its shared offset."""
    descriptor = get_file_descriptor(path)
    if descriptor is None:
        return FileIO(path, "a")
    sys.stdout.flush()
    return FileIO(os.dup(descriptor), "w")


def write_all(file: FileIO, content: bytes) -> None:
    """Write all of `content` to an unbuffered file, whose `write` may accept only a part."""
    remainder = memoryview(content)
    while remainder:
        remainder = remainder[file.write(remainder) :]


def make_temporary_path(path: Path) -> Path:
    """Return a random hidden path in the directory of `path`, which `is_temporary_file` recognizes."""
    return path.with_name(f".{secrets.token_hex(6)}.partial")


def is_temporary_file(path: Path) -> bool:
    """Return whether `path` is a lock file or a result of `make_temporary_path`."""
    return path.name == LOCK_FILE_NAME or bool(_TEMPORARY_NAME_PATTERN.fullmatch(path.name))


def remove_temporary_files(directory: Path) -> None:
    """Delete the files that a killed `write_atomically` left in `directory`. The caller must hold its lock."""
    for path in directory.iterdir():
        if _TEMPORARY_NAME_PATTERN.fullmatch(path.name) and path.is_file():
            path.unlink()


@contextmanager
def write_atomically(path: str | Path, *, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path, whose content replaces `path` only if the block succeeds.

    A symbolic link is followed, and an existing file keeps its permissions. A stream receives a copy of the content.

    Args:
        path: The destination. Missing parent directories are created.
        durable: Call fsync before the rename, so that the file survives a power failure.

    Raises:
        InputError: An OSError occurred.
    """
    with wrap_write_errors(path):
        exists = os.path.lexists(path)
        if exists and is_stream(path):
            import tempfile

            with tempfile.TemporaryDirectory() as directory:
                yield (temporary_path := Path(directory, "content"))
                with open_for_append(path) as stream:
                    write_all(stream, temporary_path.read_bytes())
            return
        destination = Path(os.path.realpath(path) if exists else path)
        destination.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = make_temporary_path(destination)
        is_replacement = exists and destination.is_file()
        try:
            if is_replacement:  # a private file's new content is never readable by others
                temporary_path.touch(stat.S_IRUSR | stat.S_IWUSR)
            yield temporary_path
            if durable:
                with open(temporary_path, "rb+") as file:
                    os.fsync(file.fileno())
            if is_replacement:
                _copy_permissions(destination, temporary_path)
            os.replace(temporary_path, destination)
        finally:
            temporary_path.unlink(missing_ok=True)


def _copy_permissions(source: Path, destination: Path) -> None:
    status = source.stat()
    if sys.platform != "win32":
        with suppress(OSError):  # only root may change the owner
            os.chown(destination, status.st_uid if os.geteuid() == 0 else -1, status.st_gid)
    with suppress(PermissionError):  # FAT has no permissions
        shutil.copymode(source, destination)


def write_file(path: str | Path, content: str | bytes, *, durable: bool = False) -> None:
    """Write bytes, or text as UTF-8, with `write_atomically`."""
    with write_atomically(path, durable=durable) as temporary_path:
        temporary_path.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


class UniqueNameAllocator:
    """Allocates file stems that are unique even on a case-insensitive file system."""

    def __init__(self) -> None:
        self._use_counts: dict[str, int] = {}

    def allocate(self, stem: str) -> str:
        """Return `stem`, or if it was allocated before, the first unused of "stem-2", "stem-3" and so on."""
        name = stem
        while name.casefold() in self._use_counts:
            self._use_counts[stem.casefold()] += 1
            name = f"{stem}-{self._use_counts[stem.casefold()]}"
        self._use_counts[name.casefold()] = 1
        return name

    def reserve_file(self, directory: Path, stem: str, suffix: str) -> Path:
        """Create an empty file with an unused name, and return its path. It is atomic across processes.

        Raises:
            InputError: The file cannot be created.
        """
        with wrap_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
            while True:
                path = directory / (self.allocate(stem) + suffix)
                with suppress(FileExistsError):
                    path.touch(exist_ok=False)
                    return path


def try_lock(descriptor: int) -> bool:
    """Take an exclusive advisory lock on an open file, until it is closed. Return False if it is already locked."""
    if sys.platform != "win32":  # Windows refuses to replace or delete an open file, which serves the same purpose
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # any other error means that the file system has no locks
            return not isinstance(error, BlockingIOError)
    return True


@contextmanager
def lock_directory(directory: str | Path) -> Iterator[None]:
    """Create `directory` and hold an exclusive lock on it, which the operating system releases if the process dies.

    A directory that this call created is removed again if it is empty at the end.

    Raises:
        UsageError: The directory is locked already, or is a file.
        InputError: It is not writable.
    """
    directory = Path(directory)
    lock_path = directory / LOCK_FILE_NAME
    is_new = not directory.exists()
    if not is_new and not directory.is_dir():
        raise UsageError(f"{directory} is a file; expected a directory")
    with wrap_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        descriptor = _acquire_lock_file(lock_path)
    if descriptor is None:
        raise UsageError(f"{directory} is in use by another lookonce process")
    _lock_descriptors.add(descriptor)
    try:
        yield
    finally:
        if descriptor in _lock_descriptors:  # not in a forked child
            _lock_descriptors.remove(descriptor)
            with suppress(OSError):
                lock_path.unlink()
            os.close(descriptor)
            if is_new:
                with suppress(OSError):
                    directory.rmdir()


def _acquire_lock_file(path: Path) -> int | None:
    if sys.platform == "win32":
        with suppress(FileExistsError):  # O_TEMPORARY deletes the file when its process ends
            return os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        return None
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o666)
    with suppress(FileNotFoundError):  # the previous holder may have deleted the file after it was opened here
        if try_lock(descriptor) and os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    os.close(descriptor)
    return None


def _close_inherited_locks() -> None:
    """Keep a forked data loader worker from holding the lock after its parent was killed."""
    while _lock_descriptors:
        os.close(_lock_descriptors.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited_locks)
