"""The base of the formats in which one annotation file describes many images."""

import os
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import ClassVar, Self

import msgspec

from lookonce.core.errors import InputError
from lookonce.core.files import read_bytes
from lookonce.datasets.file_index import FileIndex, get_directory, get_stem, normalize_key
from lookonce.datasets.parsing import MAX_SPLIT_FILE_BYTES, decode_json
from lookonce.datasets.reader import Confidence, DatasetReader, ImageRecord
from lookonce.datasets.splits import UNSPLIT, remove_split_words


class SplitFileReader(DatasetReader):
    """Assigns annotation files to splits, and resolves their image names. A subclass recognizes and parses one file.

    The split comes from the file's name or directory. If neither has one, it comes from each record or its image.
    """

    suffixes: ClassVar[tuple[str, ...]] = (".json",)

    @classmethod
    @abstractmethod
    def matches_file(cls, path: str) -> bool:
        """Return whether the content of `path` looks like this format, without parsing it."""

    @abstractmethod
    def parse_file(self, path: str) -> Iterable[ImageRecord]:
        """Return the records in `path`. Raise an InputError if the whole file is unusable."""

    @classmethod
    def is_damaged(cls, path: str) -> bool:
        """Return whether `path` is empty or truncated, so that its format cannot be recognized."""
        try:
            decode_json(read_bytes(path, MAX_SPLIT_FILE_BYTES), msgspec.Raw, path)
        except InputError as error:
            is_json_lines = getattr(error.__cause__, "msg", None) == "Extra data"
            return not is_json_lines and not isinstance(error.__cause__, msgspec.ValidationError)
        return False

    @classmethod
    def select_files(cls, index: FileIndex, paths: list[str]) -> list[str]:
        """Return the files to read among `paths`. Beside two splits, a file without a split repeats both."""
        named_paths = [path for path in paths if get_file_split(index, path) != UNSPLIT]
        return named_paths if len({get_file_split(index, path) for path in named_paths}) > 1 else paths

    @classmethod
    def detect_format(cls, index: FileIndex) -> Confidence:
        paths = index.get_files(*cls.suffixes)
        if any(map(cls.matches_file, paths)):
            return Confidence.CONTENT
        return Confidence.SUFFIX if any(map(cls.is_damaged, paths)) else Confidence.NONE

    @classmethod
    def open_directory(cls, index: FileIndex) -> Self:
        is_match = {path: cls.matches_file(path) for path in index.get_files(*cls.suffixes)}
        name_patterns = {remove_split_words(get_stem(path)) for path in is_match if is_match[path]}

        def is_unrecognized_annotation(path: str) -> bool:
            if remove_split_words(get_stem(path)) in name_patterns:
                return True
            is_expected = not name_patterns or index.has_image_stem(path) or get_file_split(index, path) != UNSPLIT
            return is_expected and cls.is_damaged(path)

        paths = [path for path in is_match if is_match[path] or is_unrecognized_annotation(path)]
        reader = cls(index, cls.select_files(index, paths or list(is_match)))
        if UNSPLIT not in reader.split_locations:
            reader.declare_unannotated_directories()
        return reader

    @classmethod
    def open_file(cls, path: str, index: FileIndex, strict: bool) -> Self | None:
        if not path.lower().endswith(cls.suffixes) or (strict and not cls.matches_file(path)):
            return None
        return cls(index, [path])

    def __init__(self, index: FileIndex, paths: list[str]) -> None:
        super().__init__(index)
        self._paths_by_split: dict[str, list[str]] = {}
        self._parsed_records: dict[str, list[ImageRecord]] = {}
        self._directories = set(map(get_directory, paths))
        self._list_stems = cache(self._collect_stems)
        for path in paths:
            split = get_file_split(index, path)
            if split != UNSPLIT:
                self._paths_by_split.setdefault(split, []).append(path)
                self.split_locations.setdefault(split, path)
                continue
            try:
                self._distribute_records(path)
            except InputError as error:
                if len(paths) == 1:
                    raise
                self.problems.add_error(error)
        self._remove_repeated_records()

    def _distribute_records(self, path: str) -> None:
        records = [self._resolve_image(record, path, record.split or UNSPLIT) for record in self.parse_file(path)]
        if not records:
            raise InputError(path, "the file lists no image")
        for record in records:
            if record.error and not record.image and not record.split:  # its split is unknown
                self.problems.add_error(record.error)
                continue
            split = record.split or self.index.get_split(record.image)
            self._parsed_records.setdefault(split, []).append(record)
            self.split_locations.setdefault(split, path)

    def _remove_repeated_records(self) -> None:
        """Beside all.csv and test.csv, keep the test images out of the unsplit data."""
        if self._paths_by_split and (records := self._parsed_records.get(UNSPLIT)):
            split_images = {path for split in self._paths_by_split for path in self.list_images(split)}
            records[:] = [record for record in records if record.image not in split_images]
            if not records:
                del self.split_locations[UNSPLIT]

    def read_split(self, split: str) -> Iterator[ImageRecord]:
        if split not in self._paths_by_split and split not in self._parsed_records:
            raise InputError(self.split_locations[split], f"there is no annotation file for the split {split}")
        yield from self._parsed_records.get(split, ())
        for path in self._paths_by_split.get(split, ()):
            try:
                for record in self.parse_file(path):
                    yield self._resolve_image(record, path, split)
            except InputError as error:
                if not self.index.has_image_stem(path):
                    raise
                yield ImageRecord("", path, error=error)  # the file describes only one image

    def list_images(self, split: str) -> list[str]:
        records = list(self._parsed_records.get(split, ()))
        for path in self._paths_by_split.get(split, ()):
            records += [self._resolve_image(record, path, split) for record in self._parse_quietly(path)]
        return self.index.list_split_images(split) + [record.image for record in records if record.image]

    def _parse_quietly(self, path: str) -> list[ImageRecord]:
        """Parse with another reader, so that this one records neither the file's classes nor its problems."""
        with suppress(InputError):
            return list(type(self)(self.index, []).parse_file(path))
        return []

    def _collect_stems(self, split: str) -> set[str]:
        records = (record for path in self._paths_by_split.get(split, ()) for record in self._parse_quietly(path))
        return {normalize_key(get_stem(record.image.replace("\\", os.sep))) for record in records}

    def find_image(self, name: str, annotation_path: str, split: str) -> str | None:
        """Return the image that `name` refers to. A subclass can try other spellings."""
        return self.index.find_image(name, annotation_path, split)

    def _resolve_image(self, record: ImageRecord, annotation_path: str, split: str) -> ImageRecord:
        """Replace the name in `record.image` with the image's path. If there is none, clear it and set the error."""
        name = record.image
        record.image = ""
        try:
            path = self.find_image(name, annotation_path, split)
            path = path or self._find_in_parent_split(name, annotation_path, split)
            if path is None or self._belongs_to_other_file(path, annotation_path):
                raise InputError(record.location, "the image was not found")
            record.image = path
        except InputError as error:
            record.error = record.error or error
        return record

    def _find_in_parent_split(self, name: str, annotation_path: str, split: str) -> str | None:
        """A split without a directory may have been taken from another, if that split does not list the image."""
        if split == UNSPLIT or split in self.index.split_directories:
            return None
        path = self.find_image(name, annotation_path, UNSPLIT)
        if path is None or split == "train" or (owner := self.index.get_split(path)) == "test":
            return None
        return None if normalize_key(get_stem(path)) in self._list_stems(owner) else path

    def _belongs_to_other_file(self, image_path: str, annotation_path: str) -> bool:
        """Return whether the image is in another annotation file's directory, and outside that of `annotation_path`."""
        if len(self._directories) == 1 or image_path.startswith(get_directory(annotation_path) + os.sep):
            return False
        return any(
            directory in self._directories and not annotation_path.startswith(directory + os.sep)
            for directory in (image_path.rsplit(os.sep, depth)[0] for depth in (1, 2))
        )


def get_file_split(index: FileIndex, path: str) -> str:
    """Return the split in the name or the directory of the annotation file `path`, or UNSPLIT."""
    return (not index.has_image_stem(path) and index.find_split_in_name(get_stem(path))) or index.get_split(path)
