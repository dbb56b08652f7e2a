"""Distinguishes a directory that is named after its class, as train/ is beside bus/ and car/, from a split."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress

from lookonce.core.errors import InputError
from lookonce.datasets.file_index import DirectoryKey, FileIndex, get_directory, make_loose_key
from lookonce.datasets.reader import DatasetReader
from lookonce.datasets.splits import find_split_name


def find_class_directories(
    index: FileIndex, open_reader: Callable[[FileIndex], DatasetReader]
) -> frozenset[DirectoryKey]:
    """Return the directories whose split name is the class of most of their images, and of no sibling's.

    The annotations are read only if a directory with a split name has siblings with images, and none is a split.
    """
    candidates = _find_candidates(index)
    if not candidates:
        return frozenset()
    try:
        main_classes = _find_main_classes(open_reader(FileIndex(index.root, class_directories=candidates)))
    except InputError:
        return frozenset()
    directory_counts = Counter((depth, name) for (depth, _), names in main_classes.items() for name in names)
    unsplit_counts = Counter(depth for depth, name in main_classes if not find_split_name(name))
    class_directories = set()
    for (depth, name), class_names in main_classes.items():
        for class_name in class_names:
            is_named = unsplit_counts[depth] > 0 and make_loose_key(class_name) == make_loose_key(name)
            # YOLO labels without a names file have only ids, so they need more evidence.
            is_numbered = unsplit_counts[depth] > 1 and class_name.isdecimal() and name.lower() == "train"
            if find_split_name(name) and (is_named or is_numbered) and directory_counts[depth, class_name] == 1:
                class_directories.add((depth, name))
    return frozenset(class_directories)


def _find_candidates(index: FileIndex) -> frozenset[DirectoryKey]:
    """Return the directories that contain images, wherever exactly one of several siblings has a split name."""
    keys_by_parent = defaultdict(set)
    for directory in set(map(get_directory, index.image_paths)):
        for depth, name in _iterate_keys(directory, index):
            keys_by_parent[tuple(directory.split(os.sep)[:depth])].add((depth, name))
    groups = (keys for keys in keys_by_parent.values() if len(keys) > 1)
    return frozenset().union(*(keys for keys in groups if sum(bool(find_split_name(name)) for _, name in keys) == 1))


def _find_main_classes(reader: DatasetReader) -> dict[DirectoryKey, set[str]]:
    """Return the classes that occur in most of the annotated images of each of the index's `class_directories`."""
    index = reader.index
    image_counts: Counter[DirectoryKey] = Counter()
    class_counts: defaultdict[DirectoryKey, Counter[str]] = defaultdict(Counter)
    for split in reader.split_locations:
        with suppress(InputError):
            for record in (record for record in reader.read_split(split) if record.annotations):
                for key in index.class_directories.intersection(_iterate_keys(get_directory(record.image), index)):
                    image_counts[key] += 1
                    class_counts[key].update({annotation.class_name for annotation in record.annotations})
    return {
        key: {name for name, count in counts.items() if 2 * count > image_counts[key]}
        for key, counts in class_counts.items()
    }


def _iterate_keys(directory: str, index: FileIndex) -> Iterator[DirectoryKey]:
    """Yield the key of `directory` and of each of its ancestors below the dataset's root."""
    root_depth = len(index.root.parts)
    return enumerate(directory.split(os.sep)[root_depth:], root_depth)
