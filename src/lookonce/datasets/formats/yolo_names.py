"""The class names of a YOLO dataset, from a names file or from the `names` of its YAML file."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from lookonce.core.errors import InputError
from lookonce.core.files import MEGABYTE, read_text
from lookonce.core.metadata import MAX_CLASSES

_NAMES_FILE_NAMES = ("classes.txt", "labels.txt", "_darknet.labels")


class ClassList(NamedTuple):
    """The names by class id, and their file. An id in `blank_ids` has an empty line, and its number as its name."""

    names: list[str]
    path: str
    blank_ids: frozenset[int] = frozenset()


def is_names_file(path: str) -> bool:
    """Return whether the name of `path` is one that tools give to a list of classes."""
    file_name = path.rpartition(os.sep)[2].lower()
    return file_name in _NAMES_FILE_NAMES or file_name.endswith(".names")


def read_class_list(path: str | Path) -> ClassList:
    """Read a file with one class name per line. An empty line before the last name reserves its class id.

    Raises:
        InputError: The file is unreadable, has no names or too many, or repeats a name.
    """
    lines = [line.strip() for line in re.split(r"\r{0,2}\n|\r", read_text(path, MEGABYTE).rstrip())]
    names = [line or str(class_id) for class_id, line in enumerate(lines)] if any(lines) else []
    blank_ids = frozenset(class_id for class_id, line in enumerate(lines) if not line)
    return ClassList(_check_names(names, path), str(path), blank_ids)


def read_class_names(path: str | Path) -> list[str]:
    """Return the names of `read_class_list`."""
    return read_class_list(path).names


def parse_yaml_names(names: object, path: str) -> ClassList:
    """Convert the value of `names` in the YAML file `path`: a list, or a mapping from class ids."""
    if isinstance(names, dict):
        if not all(key.isdecimal() and len(key) < 9 and int(key) < MAX_CLASSES for key in names):
            raise InputError(path, f"the keys of 'names' must be class ids below {MAX_CLASSES:,}")
        names_by_id = {int(key): name for key, name in names.items()}
        names = [names_by_id.get(class_id, "") for class_id in range(max(names_by_id) + 1)]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(path, "'names' must be a list of names, or a mapping from class ids to names")
    return ClassList(_check_names([name.strip() or str(index) for index, name in enumerate(names)], path), path)


def _check_names(names: list[str], path: str | Path) -> list[str]:
    if not 0 < len(names) <= MAX_CLASSES:
        raise InputError(path, f"it names {len(names):,} classes; expected 1 to {MAX_CLASSES:,}")
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        raise InputError(path, f"two classes are named {name!r}; classes are matched by name, so rename one")
    return names
