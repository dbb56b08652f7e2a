"""PASCAL VOC: one XML file per image. Its coordinates are 1-based, with both ends included."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

import numpy as np

from lookonce.core.errors import InputError
from lookonce.core.files import read_text
from lookonce.datasets.dataset import Sample
from lookonce.datasets.file_index import FileIndex, get_stem, select_nearest
from lookonce.datasets.formats.sidecar_files import SidecarFileReader
from lookonce.datasets.parsing import (
    MAX_IMAGE_FILE_BYTES,
    MAX_SPLIT_FILE_BYTES,
    parse_number,
    parse_size,
    read_prefix,
    read_xml,
)
from lookonce.datasets.reader import Annotation, BoxLayout, Confidence, ImageRecord
from lookonce.datasets.splits import SPLIT_NAMES, UNSPLIT, find_split_name, normalize_split_name
from lookonce.datasets.writer import DatasetWriter

CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
# Not the lists of single classes, such as cat_train.txt. CVAT calls unsplit data "default".
_LIST_STEMS = (*SPLIT_NAMES, "default")
_INVALID_XML_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


class VocReader(SidecarFileReader):
    """Takes the splits from `list_paths`, the lists of ImageSets/Main, or without them from directory names."""

    format_name = "voc"
    box_layout = BoxLayout.CORNERS
    suffix = ".xml"
    image_name_field = "<filename>"

    @classmethod
    def detect_format(cls, index: FileIndex) -> Confidence:
        paths = index.get_files(".xml")
        match_count = sum(map(index.has_image_stem, paths))
        if match_count and match_count >= sum(map(index.has_image_stem, index.get_files(".txt"))):
            return Confidence.CONTENT
        return Confidence.SUFFIX if paths else Confidence.NONE

    @classmethod
    def open_directory(cls, index: FileIndex) -> Self:
        list_paths = [path for path in index.get_files(".txt") if _is_split_list(path, index)]
        reader = cls(index, list_paths)
        if list_paths:
            reader._report_unlisted_files()
        else:
            reader.declare_directory_splits(index.get_files(".xml"))
            reader.declare_unannotated_directories()
        return reader

    @classmethod
    def open_file(cls, path: str, index: FileIndex, strict: bool) -> Self | None:
        if path.lower().endswith(".txt") and "imagesets" in (part.lower() for part in Path(path).parts[-3:]):
            return cls(index, [path])
        if not path.lower().endswith(".xml") or (strict and b"<annotation>" not in read_prefix(path)):
            return None
        reader = cls(index, [])
        reader.declare_directory_splits([path])
        return reader

    def __init__(self, index: FileIndex, list_paths: list[str]) -> None:
        super().__init__(index)
        self.is_voc2007 = True  # until a file of another source is read
        self._list_errors: dict[str, InputError] = {}
        self._unannotated_entries: dict[str, list[ImageRecord]] = {}
        splits = {path: find_split_name(get_stem(path)) or UNSPLIT for path in list_paths}
        directories_with_train = {os.path.dirname(path) for path, split in splits.items() if split == "train"}
        for path, split in splits.items():
            self._read_list(path, split)
            # Among several years, one that has only trainval must not drop out of training.
            if split == "trainval" and directories_with_train and os.path.dirname(path) not in directories_with_train:
                self._read_list(path, "train")

    def _read_list(self, list_path: str, split: str) -> None:
        self.split_locations.setdefault(split, list_path)
        try:
            lines = read_text(list_path, MAX_SPLIT_FILE_BYTES).splitlines()
            if not any(map(str.strip, lines)):
                raise InputError(list_path, f"the list of the split {split} is empty")
        except InputError as error:
            self._list_errors[split] = error
            return
        year_directory = re.split(r"(?i)imagesets(?!.*imagesets)", list_path)[0]
        if not any(path.startswith(year_directory) for path in self.index.get_files(".xml")):
            year_directory = ""
        allowed_splits = {split, self.index.get_split(list_path)} - {UNSPLIT} or {UNSPLIT}
        paths = self.paths_by_split.setdefault(split, [])
        for line_number, line in enumerate(lines, 1):
            if not (name := line.strip().replace("\\", "/").replace("/", os.sep)):
                continue
            reference_path = f"{year_directory}{os.sep}{name}"
            base_name = name.rpartition(os.sep)[2]
            stem = base_name if base_name in self.paths_by_stem else get_stem(name)
            candidates = [
                path
                for path in self.paths_by_stem.find_paths(stem, reference_path)
                if path.startswith(year_directory) and any(self.index.is_in_split(path, s) for s in allowed_splits)
            ]
            if candidates:
                paths.append(select_nearest(candidates, reference_path)[0])
            else:
                self._unannotated_entries.setdefault(split, []).append(ImageRecord(name, f"{list_path}:{line_number}"))
        paths[:] = dict.fromkeys(paths)

    def _report_unlisted_files(self) -> None:
        listed_paths = {path for paths in self.paths_by_split.values() for path in paths}
        for path in self.index.get_files(".xml"):
            if path not in listed_paths:
                self.problems.add("note", "an annotation is in no list of ImageSets/Main, and is not used", path)
        if not self.paths_by_split.get("test") and "test" not in self._list_errors:
            self.optional_splits.add("test")

    def read_split(self, split: str) -> Iterator[ImageRecord]:
        if split in self._list_errors:
            raise self._list_errors[split]
        for entry in self._unannotated_entries.get(split, ()):
            if split == "test" and self.index.has_image_stem(entry.image):  # as in VOC2012
                self.problems.add("note", "a test image has no annotation file", entry.location)
            else:
                error = InputError(entry.location, "a listed image has no annotation file")
                yield ImageRecord("", entry.location, error=error)
        yield from super().read_split(split)

    def list_images(self, split: str) -> list[str]:
        entries = self._unannotated_entries.get(split, ())
        find_paths = self.index.images_by_stem.find_paths
        paths = [path for entry in entries for path in find_paths(get_stem(entry.image), entry.location)]
        return super().list_images(split) + [path for path in paths if self.index.is_in_split(path, split)]

    def parse_file(self, path: str) -> ImageRecord | None:
        root = read_xml(path, MAX_IMAGE_FILE_BYTES)
        if root.tag != "annotation":
            if self.index.has_image_stem(path):
                raise InputError(path, f"expected the root element <annotation>, got <{root.tag[:40]}>")
            return None
        if self.is_voc2007:
            self.is_voc2007 = "VOC2007" in path or "VOC2007" in root.findtext("source/annotation", "")
        # Only children count: the box of a <part> is not an object.
        annotations = [_parse_object(element, path) for element in root.findall("object")]
        size = root.find("size")
        stated_size = None if size is None else parse_size(size.findtext("width", ""), size.findtext("height", ""))
        return ImageRecord(root.findtext("filename", "").strip(), path, annotations, stated_size)


def _is_split_list(path: str, index: FileIndex) -> bool:
    if normalize_split_name(get_stem(path)) not in _LIST_STEMS:
        return False
    directory = Path(path).parent
    return directory.name.lower() in ("main", "imagesets") or (
        directory == index.root and not index.has_image_stem(path)
    )


def _parse_object(element: ElementTree.Element, path: str) -> Annotation:
    box = element.find("bndbox")
    class_name = element.findtext("name", "").strip()
    if box is None or not class_name:
        raise InputError(path, "an <object> lacks its <name> or its <bndbox>")
    x0, y0, x1, y1 = [parse_number(box.findtext(tag), f"<{tag}>", path) for tag in CORNER_TAGS]
    x0, x1 = _convert_to_zero_based(x0, x1)
    y0, y1 = _convert_to_zero_based(y0, y1)
    is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "1.0", "true", "yes")
    return Annotation((x0, y0, x1, y1), class_name, is_difficult)


def _convert_to_zero_based(start: float, end: float) -> tuple[float, float]:
    """Subtract 1 from the lower coordinate. Swapped coordinates stay swapped, so that they are reported."""
    return (start - 1, end) if start <= end else (start, end - 1)


class VocWriter(DatasetWriter):
    """Writes Annotations/, JPEGImages/ and ImageSets/Main/."""

    def write_annotations(self, sample: Sample, splits: Sequence[str], file_name: str) -> list[str]:
        root = _create_element("annotation", filename=file_name)
        root.append(_create_element("size", width=sample.width, height=sample.height, depth=3))
        for box, class_id, is_difficult, is_crowd, _ in sample.objects.tolist():
            element = _create_element("object", name=self.classes[class_id], difficult=int(is_difficult or is_crowd))
            top_left = box[:2] + 1
            # With 1-based coordinates, a box narrower than a pixel would have swapped corners.
            self.record_loss("boxes under one pixel wide (widened to one)", (top_left > box[2:]).any())
            corners = [f"{value:.10g}" for value in np.round([*top_left, *np.maximum(top_left, box[2:])], 4)]
            element.append(_create_element("bndbox", **dict(zip(CORNER_TAGS, corners, strict=True))))
            root.append(element)
        ElementTree.indent(root)
        self.write_file(f"Annotations/{get_stem(file_name)}.xml", ElementTree.tostring(root, "utf-8"))
        self.record_loss("crowds (written as difficult objects)", sample.objects["crowd"].sum())
        self.record_loss("COCO's image and category ids", sample.image_id is not None)
        return [f"JPEGImages/{file_name}"]

    def write_index(self) -> None:
        used_class_ids: set[int] = set()
        for split, entries in self.entries_by_split.items():
            self.write_file(f"ImageSets/Main/{split}.txt", "".join(f"{get_stem(name)}\n" for name, _ in entries))
            used_class_ids.update(class_id for _, sample in entries for class_id in sample.class_ids.tolist())
        self.record_loss("classes without a box", len(self.classes) - len(used_class_ids))
        self.record_loss("the order of the classes (read back alphabetically)", self.classes != sorted(self.classes))


def _create_element(tag: str, **children: object) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    for child_tag, text in children.items():
        ElementTree.SubElement(element, child_tag).text = _INVALID_XML_PATTERN.sub("?", str(text))
    return element
