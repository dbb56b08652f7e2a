"""An index of a dataset's files: by suffix, by stem and by split."""

import bisect
import itertools
import operator
import os
import re
import sys
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lookonce.core.errors import InputError
from lookonce.datasets.splits import (
    UNSPLIT,
    can_share_images,
    find_split_name,
    is_unambiguous_split_name,
    normalize_split_name,
)
from lookonce.media.directories import walk_files
from lookonce.media.images import IMAGE_SUFFIXES

UPLOAD_PREFIX_PATTERN = re.compile(r"^[0-9a-f]{8}(?:-|__)")  # Label Studio adds it to uploaded files
_LABEL_AFFIX_PATTERN = re.compile(r"gt|labels?|anns?|annot|annotations?|b?box(?:es)?|yolo|jpe?g|png|bmp|webp|tiff?")

type DirectoryKey = tuple[int, str]  # a directory's depth and name, which are equal for train/bus and val/bus


def get_stem(path: str) -> str:
    """Return the base name of `path` without its last suffix."""
    name = path.rpartition(os.sep)[2]
    return name.rpartition(".")[0] or name


def get_directory(path: str) -> str:
    """Return the directory of a normalized `path`. It is five times faster than os.path.dirname."""
    return path.rpartition(os.sep)[0]


def normalize_key(name: str) -> str:
    """Return `name` without the differences of case and Unicode composition that Windows and macOS ignore."""
    return (name if name.isascii() else unicodedata.normalize("NFC", name)).casefold()


def make_loose_key(stem: str) -> str:
    """Return a key that is equal for the naming conventions of annotation tools: caf%C3%A9_01.jpg_gt and café 1."""
    words = re.findall(r"[0-9]+|[^\W0-9_]+", UPLOAD_PREFIX_PATTERN.sub("", normalize_key(unquote(stem))))
    return " ".join(word.lstrip("0") or "0" for word in words if not _LABEL_AFFIX_PATTERN.fullmatch(word)) or stem


def index_by_stem(paths: Iterable[str], make_key: Callable[[str], str] = normalize_key) -> dict[str, list[str]]:
    """Group `paths` by the key of their stem."""
    paths_by_key: dict[str, list[str]] = {}
    for path in paths:
        paths_by_key.setdefault(make_key(get_stem(path)), []).append(path)
    return paths_by_key


def select_nearest(paths: list[str], reference_path: str) -> list[str]:
    """Return those of `paths` that share the most directory names with `reference_path`."""
    if len(paths) < 2:
        return paths
    reference_names = set(reference_path.split(os.sep)[:-1])

    def compute_rank(path: str) -> tuple[int, bool]:
        names = set(path.split(os.sep)[:-1])
        return len(names & reference_names), names == reference_names

    return select_best(paths, compute_rank)


def select_best(paths: list[str], compute_rank: Callable[[str], Any]) -> list[str]:
    """Return those of `paths` that have the highest rank."""
    if len(paths) < 2:
        return paths
    ranks = list(map(compute_rank, paths))
    best_rank = max(ranks)
    return [path for path, rank in zip(paths, ranks, strict=True) if rank == best_rank]


class StemIndex:
    """Finds files by stem, in constant time even if a thousand directories each have a 0001.jpg."""

    MAX_CANDIDATES = 8

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths_by_key = index_by_stem(paths)
        self._group_by_directory_name = cache(self._compute_groups)

    def __contains__(self, stem: str) -> bool:
        return normalize_key(stem) in self._paths_by_key

    def find_paths(self, stem: str, reference_path: str) -> list[str]:
        """Return the files with `stem`. Of many, only those with the rarest directory name of `reference_path`."""
        key = normalize_key(stem)
        paths = self._paths_by_key.get(key, [])
        if len(paths) <= self.MAX_CANDIDATES:
            return paths
        groups = self._group_by_directory_name(key)
        return min(filter(None, map(groups.get, reference_path.split(os.sep)[:-1])), key=len, default=paths)

    def _compute_groups(self, key: str) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for path in self._paths_by_key[key]:
            for name in set(path.split(os.sep)[:-1]):
                groups.setdefault(name, []).append(path)
        return groups


class FileIndex:
    """Lists the files below `root` and `extra_roots` once, on first use. The roots must be absolute.

    Attributes:
        class_directories: The directories that have a split's name but are named after a class, such as train.
    """

    def __init__(
        self, root: Path, *extra_roots: Path, class_directories: frozenset[DirectoryKey] = frozenset()
    ) -> None:
        self.root = root
        self.class_directories = class_directories
        self._class_names = {name for _, name in class_directories}
        self._roots = (root, *extra_roots)
        self._get_directory_split = cache(self._find_directory_split)
        self._get_split_subdirectories = cache(self._list_split_subdirectories)

    @cached_property
    def _paths_by_suffix(self) -> dict[str | None, list[str]]:
        """All images have the key None."""
        paths_by_suffix = defaultdict(list)
        for path in dict.fromkeys(path for root in self._roots for path in walk_files(str(root))):
            suffix = path[path.rfind(".") :].lower()
            paths_by_suffix[None if suffix in IMAGE_SUFFIXES else suffix].append(path)
        return paths_by_suffix

    @property
    def image_paths(self) -> list[str]:
        """The images, in natural order."""
        return self._paths_by_suffix[None]

    def get_files(self, *suffixes: str) -> list[str]:
        """Return the files that have one of the lowercase `suffixes`. Images are in `image_paths` instead."""
        return [path for suffix in suffixes for path in self._paths_by_suffix[suffix]]

    def find_split_in_name(self, name: str) -> str | None:
        """Like `find_split_name`, for a name that can be a class: then only a directory of that split makes it one."""
        split = find_split_name(name)
        return None if name in self._class_names and split not in self.split_directories else split

    def get_split(self, path: str) -> str:
        """Return the split of the innermost split directory that contains the file `path`, or UNSPLIT."""
        return self._get_directory_split(get_directory(path))[0]

    def _find_directory_split(self, directory: str) -> tuple[str, str]:
        """Return the split of `directory`, and the ancestor that names it."""
        parent, name = os.path.split(directory)
        if not name or self.root.is_relative_to(directory):
            # The root counts only if it is exactly a split's name: people call any dataset "test-photos".
            split = normalize_split_name(self.root.name)
            return (split if split == find_split_name(split) else UNSPLIT), str(self.root)
        if find_split_name(name) and (split := self._get_split_subdirectories(parent).get(name, "")):
            return split, directory
        return self._get_directory_split(parent)

    def _list_split_subdirectories(self, directory: str) -> dict[str, str]:
        """Return the split of each subdirectory that has one. A name like cats_train needs a sibling split."""
        splits = {}
        depth = len(Path(directory).parts)
        with suppress(OSError), os.scandir(directory) as entries:
            names = sorted(entry.name for entry in entries if entry.is_dir() and not entry.name.startswith("."))
            names = [name for name in names if (depth, name) not in self.class_directories]
            splits = {name: split for name in names if (split := find_split_name(name))}
        if len(set(splits.values())) > 1:
            return splits
        return {name: split for name, split in splits.items() if is_unambiguous_split_name(name)}

    @cached_property
    def split_directories(self) -> dict[str, str]:
        """A directory of each split that has one. An empty directory counts if a sibling of it contains files."""
        paths = [*self.image_paths, *self.get_files(".txt", ".xml", ".json", ".csv")]
        directories: dict[str, str] = {}
        for directory in dict.fromkeys(map(get_directory, paths)):
            split, split_directory = self._get_directory_split(directory)
            if split != UNSPLIT:
                directories.setdefault(split, split_directory)
        for parent in [os.path.dirname(path) for path in directories.values() if path != str(self.root)]:
            for name, split in self._get_split_subdirectories(parent).items():
                directories.setdefault(split, os.path.join(parent, name))
        return directories

    def list_directory_images(self, directory: str) -> list[str]:
        """Return the images in `directory` and below it, in natural order."""
        prefix = os.path.join(directory, "")
        start, end = (
            bisect.bisect_left(self._sorted_image_indices, bound, key=self.image_paths.__getitem__)
            for bound in (prefix, prefix + chr(sys.maxunicode))
        )
        return list(map(self.image_paths.__getitem__, sorted(self._sorted_image_indices[start:end])))

    @cached_property
    def _sorted_image_indices(self) -> list[int]:
        return sorted(range(len(self.image_paths)), key=self.image_paths.__getitem__)

    def list_split_images(self, split: str) -> list[str]:
        """Return the images in the directories of a named split."""
        return [path for path in self.image_paths if self.get_split(path) == split != UNSPLIT]

    @cached_property
    def images_by_stem(self) -> StemIndex:
        """The images, by stem."""
        return StemIndex(self.image_paths)

    @cached_property
    def images_by_loose_key(self) -> dict[str, list[str]]:
        """The images, by the `make_loose_key` of their stem."""
        return index_by_stem(self.image_paths, make_loose_key)

    @cached_property
    def _image_directory_names(self) -> set[str]:
        return {normalize_key(os.path.basename(path)) for path in set(map(get_directory, self.image_paths))}

    def has_image_stem(self, path: str) -> bool:
        """Return whether any image has the stem of `path`."""
        return get_stem(path) in self.images_by_stem

    def is_in_split(self, path: str, split: str) -> bool:
        """Return whether the file `path` can belong to `split`, because no directory assigns it to another."""
        path_split = self.get_split(path)
        return path_split == split or UNSPLIT in (path_split, split) or can_share_images(path_split, split)

    def find_image(self, name: str, annotation_path: str, split: str = UNSPLIT) -> str | None:
        """Return the image that an annotation file refers to, or None.

        Args:
            name: A stem, a file name, or a path that may be from another machine.
            annotation_path: The file that contains `name`.
            split: An image in another split's directory matches only if `name` includes that directory.

        Raises:
            InputError: Several images match equally well.
        """
        directory, _, base_name = name.replace("\\", "/").rpartition("/")
        stem = get_stem(base_name)
        if base_name[len(stem) :].lower() not in IMAGE_SUFFIXES and base_name in self.images_by_stem:
            stem = base_name
        relative_path = f"{get_directory(annotation_path)}/{directory}/{base_name}".replace("/", os.sep)
        candidates = self.images_by_stem.find_paths(stem, relative_path)
        if directory and normalize_key(directory.rpartition("/")[2]) in self._image_directory_names:
            candidates = [path for path in candidates if _count_shared_directories(path, directory)]
            split = self._find_named_split(directory) or split
        candidates = [path for path in candidates if self.is_in_split(path, split)]
        if len(candidates) > 1:
            candidates = select_best(candidates, lambda path: _count_shared_directories(path, directory))
            candidates = select_best(candidates, lambda path: self.get_split(path) == split)
            candidates = select_best(candidates, lambda path: normalize_key(path).endswith(normalize_key(base_name)))
            candidates = select_nearest(candidates, annotation_path)
            # VOC stores segmentation masks under the stems of the images.
            candidates = select_best(candidates, lambda path: ("JPEGImages" in path, get_stem(path) == stem))
        if len(candidates) > 1:
            raise InputError(annotation_path, f"{name} could be {candidates[0]} or {candidates[1]}")
        if candidates:
            return candidates[0]
        direct_path = os.path.normpath(os.path.join(get_directory(annotation_path), directory, base_name))
        return direct_path if directory and os.path.isfile(direct_path) else None

    def _find_named_split(self, directory: str) -> str | None:
        """Return the split whose directory the end of `directory`, with forward slashes, refers to."""
        names = directory.split("/")
        if names[-1] in self._class_names:
            names.pop()
        return next(filter(self.split_directories.__contains__, map(find_split_name, reversed(names[-2:]))), None)


def _count_shared_directories(path: str, directory: str) -> int:
    """Return the number of trailing components that `directory`, with forward slashes, shares with that of `path`."""
    pairs = zip(normalize_key(path).split(os.sep)[-2::-1], normalize_key(directory).split("/")[::-1], strict=False)
    return sum(itertools.takewhile(bool, itertools.starmap(operator.eq, pairs)))
