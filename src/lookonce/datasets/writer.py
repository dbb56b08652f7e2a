"""The base of the dataset writers."""

import os
import shutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Self, SupportsInt

from lookonce.core.errors import UsageError
from lookonce.core.files import UniqueNameAllocator, wrap_write_errors
from lookonce.core.outputs import check_writable
from lookonce.datasets.dataset import CocoId, Sample
from lookonce.datasets.file_index import get_stem
from lookonce.datasets.formats.registry import FORMATS, WRITABLE_FORMATS, import_format_class
from lookonce.datasets.provenance import MARKER_FILE_NAME, encode_marker
from lookonce.datasets.staging import create_staging_directory, publish_directory


class DatasetWriter(ABC):
    """Writes a dataset one image at a time. As a context manager, it publishes on success and otherwise discards.

    Attributes:
        entries_by_split: The file name and the sample of each image so far.
        losses: What the format cannot represent, and how often that occurred.
    """

    def __init__(
        self, directory: Path, classes: Sequence[str], category_ids: Sequence[CocoId] | None, label_model: str | None
    ) -> None:
        self.directory = directory
        self.classes = list(classes)
        self.category_ids = category_ids
        self.entries_by_split: dict[str, list[tuple[str, Sample]]] = {}
        self.losses: Counter[str] = Counter()
        self._label_model = label_model
        self._stems = UniqueNameAllocator()
        self._destination = Path(os.path.realpath(directory))
        self._exit_stack = ExitStack()
        self._created_directories: set[str] = set()

    @abstractmethod
    def write_annotations(self, sample: Sample, splits: Sequence[str], file_name: str) -> list[str]:
        """Write the files of one image, and return the relative paths that need a copy of the image."""

    @abstractmethod
    def write_index(self) -> None:
        """Write the files that describe whole splits, from `entries_by_split`."""

    def add_image(self, sample: Sample, splits: Sequence[str] = ("train",), content: bytes | None = None) -> Path:
        """Write an image with its annotations, under a unique name, and return the path it has after `close`.

        Args:
            sample: Its class ids index `classes`.
            splits: The splits that contain the image.
            content: The encoded image. The default is a copy of the file `sample.path`.

        Raises:
            InputError: A file cannot be written.
        """
        file_name = self._stems.allocate(get_stem(sample.path)) + os.path.splitext(sample.path)[1]
        relative_paths = self.write_annotations(sample, splits, file_name)
        for relative_path in relative_paths:
            if content is None:
                with wrap_write_errors(self.directory / relative_path):
                    shutil.copyfile(sample.path, self._prepare_path(relative_path))
            else:
                self.write_file(relative_path, content)
        for split in splits:
            self.entries_by_split.setdefault(split, []).append((file_name, sample))
        return self.directory / relative_paths[0]

    def write_file(self, relative_path: str, content: str | bytes) -> None:
        """Write bytes, or text as UTF-8, to a path within the dataset."""
        with wrap_write_errors(self.directory / relative_path):
            data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
            self._prepare_path(relative_path).write_bytes(data)

    @cached_property
    def _staging_directory(self) -> Path:
        return self._exit_stack.enter_context(create_staging_directory(self._destination))

    def _prepare_path(self, relative_path: str) -> Path:
        parent = relative_path.rpartition("/")[0]
        if parent not in self._created_directories:
            (self._staging_directory / parent).mkdir(parents=True, exist_ok=True)
            self._created_directories.add(parent)
        return self._staging_directory / relative_path

    def record_loss(self, description: str, count: SupportsInt) -> None:
        """Count `count` occurrences of something that the format cannot represent."""
        if count:
            self.losses[description] += int(count)

    def close(self) -> None:
        """Finish the dataset and move it to its directory. A dataset without images is not written."""
        try:
            if self.entries_by_split:
                self.write_index()
                if self._label_model is not None:
                    self.write_file(MARKER_FILE_NAME, encode_marker(self._label_model))
                with wrap_write_errors(self.directory):
                    publish_directory(self._staging_directory, self._destination)
        finally:
            self.discard()

    def discard(self) -> None:
        """Delete the files that were not published."""
        self.entries_by_split = {}
        self._exit_stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type | None, *exception_info: object) -> None:
        if exception_type is None:
            self.close()
        else:
            self.discard()


def check_output_directory(directory: str | os.PathLike[str], parameter: str = "out") -> None:
    """Raise a UsageError that names `parameter`, unless `directory` is writable, and new or has only hidden files."""
    path = Path(directory)
    if path.exists() and not (path.is_dir() and all(name.startswith(".") for name in os.listdir(path))):
        raise UsageError(f"{path} is not empty; `{parameter}` must be a new directory, so that no file is overwritten")
    check_writable(path, parameter)


def check_writable_format(format_name: str) -> None:
    """Raise a UsageError unless `format_name` is in WRITABLE_FORMATS."""
    if format_name not in WRITABLE_FORMATS:
        raise UsageError(f"cannot write the format {format_name!r}; choose from {', '.join(WRITABLE_FORMATS)}")


def create_writer(
    format_name: str,
    directory: str | os.PathLike[str],
    classes: Sequence[str],
    *,
    label_model: str | None = None,
    category_ids: Sequence[CocoId] | None = None,
    parameter: str = "out",
) -> DatasetWriter:
    """Return a writer of a new dataset. Nothing is written before the first image.

    Args:
        format_name: One of WRITABLE_FORMATS.
        directory: A new or empty directory.
        classes: The class names, by class id.
        label_model: The model that generates the annotations. It marks the dataset as model-labelled.
        category_ids: COCO's id of each class. The default counts from 1.
        parameter: The name of `directory` in error messages.

    Raises:
        UsageError: The format or the directory is unsuitable.
    """
    check_writable_format(format_name)
    check_output_directory(directory, parameter)
    writer_class = import_format_class(FORMATS[format_name].writer or "")
    return writer_class(Path(directory), classes, category_ids, label_model)
