"""Recognizes a dataset's format, and reads it."""

import os
from functools import partial
from pathlib import Path

from lookonce.core.errors import InputError, UsageError
from lookonce.datasets.builder import DatasetBuilder
from lookonce.datasets.class_directories import find_class_directories
from lookonce.datasets.dataset import Dataset
from lookonce.datasets.file_index import FileIndex
from lookonce.datasets.formats.registry import FORMAT_TITLES, FORMATS, import_format_class
from lookonce.datasets.reader import Confidence, DatasetReader

type DatasetLike = str | os.PathLike[str] | Dataset

# The directory that contains one of these is the dataset's root.
ANNOTATION_DIRECTORY_NAMES = ("annotations", "annotation", "labels", "main", "imagesets")


def load_dataset(data: str | os.PathLike[str]) -> Dataset:
    """Read a dataset. Nothing is cached, and nothing is written.

    Args:
        data: The dataset's directory, or its main file (.yaml, .data, .json, .xml or .csv).

    Returns:
        The usable images of each split. An invalid file excludes its image, and is listed in `problems`.

    Raises:
        InputError: The format is not recognized, or no split is usable.
    """
    return DatasetBuilder(open_dataset(data)).build_dataset()


def open_dataset(data: str | os.PathLike[str]) -> DatasetReader:
    """Return the reader of a dataset, which knows its splits but has opened no image. See `load_dataset`."""
    if not isinstance(data, str | os.PathLike):
        raise UsageError(f"`data` must be the path of a dataset, got {type(data).__name__}")
    path = os.path.abspath(data)
    if not os.path.isdir(path) and not os.path.isfile(path):
        raise InputError(os.fspath(data), "no such file or directory")
    open_reader = _open_directory if os.path.isdir(path) else partial(_open_file, path)
    index = FileIndex(Path(path) if os.path.isdir(path) else _find_root(path))
    reader = open_reader(index)
    if class_directories := find_class_directories(reader.index, open_reader):
        reader = open_reader(FileIndex(index.root, class_directories=class_directories))
    if not reader.split_locations:
        errors = reader.problems.to_list()
        raise InputError(path, f"no labeled image could be read. {errors[0] if errors else 'None is listed'}")
    return reader


def _find_root(annotation_path: str) -> Path:
    root = Path(annotation_path).parent
    while root.name.lower() in ANNOTATION_DIRECTORY_NAMES:
        root = root.parent
    return root


def _open_file(path: str, index: FileIndex) -> DatasetReader:
    for strict in (True, False):
        for spec in FORMATS.values():
            if reader := import_format_class(spec.reader).open_file(path, index, strict):
                return reader
    raise InputError(path, "expected a dataset's directory, or its .yaml, .data, .json, .xml or .csv file")


def _open_directory(index: FileIndex) -> DatasetReader:
    if not index.image_paths:
        raise InputError(index.root, "there are no images in this directory; name the one with images and labels")
    best_class: type[DatasetReader] | None = None
    best_confidence = Confidence.NONE
    for spec in FORMATS.values():
        reader_class = import_format_class(spec.reader)
        if (confidence := reader_class.detect_format(index)) > best_confidence:
            best_class = reader_class
            best_confidence = confidence
        if confidence is Confidence.CONTENT:
            break
    if best_class is None:
        raise InputError(
            index.root,
            f"no labels were found; files of the formats {FORMAT_TITLES} were sought in this directory and below it, "
            f"such as in {index.root / 'labels'}",
        )
    return best_class.open_directory(index)
