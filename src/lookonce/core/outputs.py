"""The overwrite guard: an output replaces only an earlier output of the same kind."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lookonce.core.errors import UsageError, format_error_message
from lookonce.core.files import MEGABYTE, is_stream

STANDARD_OUTPUT = "-"

_RUN_FILE_PATTERN = re.compile(r"(best|last|checkpoint)\.(onnx|safetensors)|settings\.json|metrics\.csv|report\.html")
_RUN_WEIGHT_FILES = ("best.safetensors", "last.safetensors", "checkpoint.safetensors")


@dataclass(frozen=True)
class FileKind:
    """A kind of file that lookonce writes, recognized by its content.

    Attributes:
        description: A noun phrase with its article, for messages.
        signature: A regular expression that is found in the window of every such file.
        window_bytes: The number of bytes to search, from the start; if negative, from the end.
    """

    description: str
    signature: bytes
    window_bytes: int = 64 << 10

    def matches(self, path: Path) -> bool:
        """Return whether the file at `path` is of this kind."""
        with open(path, "rb") as file:
            if self.window_bytes < 0:
                file.seek(max(0, path.stat().st_size + self.window_bytes))
            return bool(re.search(self.signature, file.read(abs(self.window_bytes)), re.DOTALL))


def make_json_kind(description: str, *keys: str) -> FileKind:
    """Return the kind of a JSON object that has all of `keys` in its first 64 KB."""
    return FileKind(description, (r"\A\s*\{" + "".join(rf'(?=.*"{re.escape(key)}":)' for key in keys)).encode())


HTML_REPORT = FileKind(
    "a lookonce report",
    rb'<meta name="generator" content="lookonce">|\n<link rel="icon" href="data:,">\n<title>[^\n]*</title>\n<style>',
)
# The protobuf encoding of the metadata entry with the key "lookonce", which follows the graph.
ONNX_MODEL = FileKind("an ONNX model exported by lookonce", rb"\x0a\x08lookonce\x12", -4 * MEGABYTE)


class Output(NamedTuple):
    """A file to write: the parameter that names it, its path (None or "-" for no file), and its kind."""

    parameter: str
    path: str | Path | None
    kind: FileKind


def check_outputs(*outputs: Output, inputs: Iterable[object] = ()) -> None:
    """Check, before any work starts, that writing `outputs` can succeed and destroys nothing.

    Args:
        outputs: The files to write.
        inputs: The files and directories that the work reads. Items that are not paths are ignored.

    Raises:
        UsageError: An output is a directory, is not writable or equals another output; or it exists and is an input,
            a file in an input directory, a file of a training run, or a non-empty file of another kind.
    """
    parameters_by_path: dict[str, str] = {}
    existing_outputs: list[tuple[Output, Path]] = []
    for output in outputs:
        if output.path is None or output.path == STANDARD_OUTPUT or is_stream(output.path):
            continue
        resolved_path = os.path.normcase(os.path.realpath(output.path))
        other_parameter = parameters_by_path.setdefault(resolved_path, output.parameter)
        if other_parameter != output.parameter:
            raise UsageError(f"`{other_parameter}` and `{output.parameter}` both name {output.path}")
        if os.path.isdir(resolved_path) or os.fspath(output.path).endswith(("/", os.sep)):
            raise UsageError(f"`{output.parameter}` must be a file, but {output.path or repr('')} is a directory")
        check_writable(Path(resolved_path).parent, output.parameter)
        if os.path.exists(resolved_path):
            existing_outputs.append((output, Path(resolved_path)))
    if not existing_outputs:
        return
    input_ids = {_get_file_id(path) for path in inputs if isinstance(path, str | os.PathLike)} - {None}
    for output, path in existing_outputs:
        if reason := _find_conflict(output, path, input_ids):
            raise UsageError(
                f"`{output.parameter}` would overwrite {output.path}, which {reason}; choose another path, or delete it"
            )


def check_writable(directory: str | Path, parameter: str) -> None:
    """Raise a UsageError that names `parameter`, unless files can be created in `directory`, which need not exist."""
    directory = Path(directory).absolute()
    ancestor = next((path for path in (directory, *directory.parents) if os.path.lexists(path)), directory)
    if not ancestor.is_dir():
        raise UsageError(f"`{parameter}` cannot be written: {ancestor} is not a directory")
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise UsageError(f"`{parameter}` cannot be written: {ancestor} is not writable")


def _get_file_id(path: str | os.PathLike[str]) -> tuple[int, int] | None:
    """Return the device and inode, which identify a file through links and on case-insensitive file systems."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    return status.st_dev, status.st_ino


def _find_conflict(output: Output, path: Path, input_ids: set[tuple[int, int] | None]) -> str | None:
    """Return why the existing file at the resolved `path` must not be replaced, or None."""
    if _get_file_id(path) in input_ids:
        return "is an input"
    for directory in (*path.parents, *Path(os.path.abspath(output.path or path)).parents):
        if _get_file_id(directory) in input_ids:
            return f"is in the input directory {directory}"
    if _RUN_FILE_PATTERN.fullmatch(path.name) and any(path.with_name(name).exists() for name in _RUN_WEIGHT_FILES):
        return "belongs to a training run"
    if not os.access(path, os.W_OK):
        return "is read-only"
    try:
        if path.stat().st_size and not output.kind.matches(path):
            return f"is not {output.kind.description}"
    except OSError as error:
        return f"cannot be read ({format_error_message(error)})"
    return None
