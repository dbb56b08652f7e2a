"""The base of the formats that have one annotation file per image, with the image's stem."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import ClassVar

from lookonce.core.errors import InputError
from lookonce.datasets.file_index import (
    FileIndex,
    StemIndex,
    get_directory,
    get_stem,
    make_loose_key,
    normalize_key,
    select_nearest,
)
from lookonce.datasets.reader import DatasetReader, ImageRecord
from lookonce.datasets.splits import UNSPLIT


class SidecarFileReader(DatasetReader):
    """Pairs annotation files with images. A subclass parses one file, and fills `paths_by_split`.

    Attributes:
        paths_by_split: The annotation files of each split.
        paths_by_stem: All files with `suffix`, by stem.
    """

    suffix: ClassVar[str]
    image_name_field: ClassVar[str]  # the field that names the image, for messages

    def __init__(self, index: FileIndex) -> None:
        super().__init__(index)
        self.paths_by_split: dict[str, list[str]] = {}
        self.paths_by_stem = StemIndex(index.get_files(self.suffix))
        self._records: dict[str, ImageRecord | None] = {}

    @abstractmethod
    def parse_file(self, path: str) -> ImageRecord | None:
        """Return the record in `path`, or None if the file is not an annotation. Raise an InputError if malformed."""

    def declare_directory_splits(self, paths: list[str]) -> None:
        """Assign each of `paths` to the split of its directory, or else of its image's directory."""
        for path in paths:
            split = self.index.get_split(path)
            if split == UNSPLIT and self.index.split_directories:
                split = self.index.get_split(self._find_image_quietly(path) or path)
            self.paths_by_split.setdefault(split, []).append(path)
        for split in self.paths_by_split:
            self.split_locations[split] = self.index.split_directories.get(split, str(self.index.root))

    def read_split(self, split: str) -> Iterator[ImageRecord]:
        for path in self.paths_by_split.get(split, ()):
            if path not in self._records:
                self._records[path] = self._read_record(path)
            if record := self._records[path]:
                yield record

    def _read_record(self, path: str) -> ImageRecord | None:
        try:
            if record := self.parse_file(path):
                record.image = self._find_image(path, record.image)
        except InputError as error:
            return ImageRecord(self._find_image_quietly(path) or "", path, error=error)
        return record

    def list_images(self, split: str) -> list[str]:
        paths = map(self._find_image_quietly, self.paths_by_split.get(split, ()))
        return self.index.list_split_images(split) + [path for path in paths if path]

    def _find_image_quietly(self, path: str) -> str | None:
        with suppress(InputError):
            return self._find_image(path, "")
        return None

    def _find_image(self, path: str, stated_name: str) -> str:
        """Files get renamed, which leaves `stated_name` stale or naming another image. So the stem has priority."""
        stem = get_stem(path)
        split = self.index.get_split(path)
        base_name = stated_name.replace("\\", "/").rpartition("/")[2]
        names_agree = normalize_key(stem) in (normalize_key(get_stem(base_name)), normalize_key(base_name))
        image_path = self.index.find_image(base_name if names_agree else stem, path, split)
        if image_path and stated_name and not names_agree:
            message = f"{self.image_name_field} names another file; the annotation file's own name counts"
            self.problems.add("repair", message, path, image_path)
        if image_path is None and not self.index.has_image_stem(path):
            image_path = self._find_by_other_convention(path, stated_name, split)
        if image_path is None or not self._can_annotate(path, image_path):
            raise InputError(path, "its image was not found")
        return image_path

    def _find_by_other_convention(self, path: str, stated_name: str, split: str) -> str | None:
        if stated_name and get_directory(path) not in self._directories_matched_by_stem:
            return self.index.find_image(stated_name, path, split)
        candidates = self.index.images_by_loose_key.get(make_loose_key(get_stem(path)), [])
        candidates = [candidate for candidate in candidates if self.index.is_in_split(candidate, split)]
        return candidates[0] if len(candidates) == 1 else None

    @cached_property
    def _directories_matched_by_stem(self) -> set[str]:
        """In these, annotation files are named after their images, so a stated name that differs is stale."""
        return {get_directory(path) for path in self.index.get_files(self.suffix) if self.index.has_image_stem(path)}

    def _can_annotate(self, path: str, image_path: str) -> bool:
        """Return False if another annotation file has the image's stem and is nearer to it."""
        owners = self.paths_by_stem.find_paths(get_stem(image_path), image_path)
        return not owners or path in select_nearest(owners, image_path)
