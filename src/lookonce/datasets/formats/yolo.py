"""YOLO text: one label file per image, with an optional config file and class names file."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Self

import yaml

from lookonce.core.boxes import convert_xyxy_to_cxcywh
from lookonce.core.errors import InputError
from lookonce.datasets.dataset import Sample
from lookonce.datasets.file_index import (
    FileIndex,
    StemIndex,
    get_directory,
    get_stem,
    index_by_stem,
    make_loose_key,
    select_best,
    select_nearest,
)
from lookonce.datasets.formats.yolo_config import (
    CONFIG_SUFFIXES,
    YoloLayout,
    find_undeclared_splits,
    read_config,
    read_layout,
    replace_images_directory,
)
from lookonce.datasets.formats.yolo_labels import LabelParser
from lookonce.datasets.formats.yolo_names import ClassList, is_names_file, read_class_list
from lookonce.datasets.parsing import read_prefix
from lookonce.datasets.reader import BoxLayout, Confidence, DatasetReader, ImageRecord
from lookonce.datasets.splits import UNSPLIT
from lookonce.datasets.writer import DatasetWriter

_LABEL_ROW_PATTERN = re.compile(rb"\d[\d.]*(?:[ \t]+[-+.,\deE]+){4}")


class YoloReader(DatasetReader):
    """Iterates over the images of a split, because an image without a label file is a background image."""

    format_name = "yolo"
    box_layout = BoxLayout.CENTER_AND_SIZE

    @classmethod
    def detect_format(cls, index: FileIndex) -> Confidence:
        config_paths, config_errors = _find_config_files(index)
        paths = index.get_files(".txt")
        has_labels = any(map(index.has_image_stem, paths)) or any(map(_has_label_rows, paths))
        if config_paths and has_labels:
            return Confidence.CONTENT
        return Confidence.STEM if config_paths or config_errors or has_labels else Confidence.NONE

    @classmethod
    def open_directory(cls, index: FileIndex) -> Self:
        config_paths, config_errors = _find_config_files(index)
        if not config_paths:
            if config_errors:
                raise config_errors[0]
            return cls(YoloLayout(index, find_undeclared_splits(index)))
        config_paths = select_best(config_paths, lambda path: (not path.endswith(".data"), get_stem(path) == "data"))
        if len(config_paths) > 1:
            reason = f"it holds several datasets; name one, such as {config_paths[0]} or {config_paths[1]}"
            raise InputError(index.root, reason)
        return cls(read_layout(config_paths[0], index))

    @classmethod
    def open_file(cls, path: str, index: FileIndex, strict: bool) -> Self | None:
        return cls(read_layout(path, index)) if path.lower().endswith(CONFIG_SUFFIXES) else None

    def __init__(self, layout: YoloLayout) -> None:
        super().__init__(layout.index)
        self._layout = layout
        self._label_paths = set(self.index.get_files(".txt"))
        self._names_paths = list(filter(is_names_file, self.index.get_files(".txt", ".names", ".labels")))
        self._names_paths_by_directory: dict[str, list[str]] = {}
        for path in self._names_paths:
            self._names_paths_by_directory.setdefault(get_directory(path), []).append(path)
        self._read_class_list = cache(read_class_list)
        self._get_class_list = cache(self._find_class_list)
        self.split_locations = {name: split.location for name, split in layout.splits.items()}
        # Exports often name a test split that they lack, or have test images without labels.
        if "test" in layout.splits and (layout.splits["test"].is_missing or self._is_unlabeled("test")):
            self.optional_splits.add("test")
        if UNSPLIT in layout.splits and len(layout.splits) > 1 and self._is_unlabeled(UNSPLIT):
            del self.split_locations[UNSPLIT]
            for path in self.list_images(UNSPLIT):
                self.problems.add("note", "an image has no split and no label file, and is not used", path, path)
        if layout.class_list:
            self.class_names = dict.fromkeys(layout.class_list.names)
        elif not self._names_paths:
            self.problems.add("note", "no data.yaml or classes.txt names the classes, so their ids do", self.index.root)

    def list_images(self, split: str) -> list[str]:
        return self._layout.splits[split].image_paths

    def _is_unlabeled(self, split: str) -> bool:
        paths = self.list_images(split)
        return bool(paths) and not any(map(self._find_label_file, paths))

    def read_split(self, split: str) -> Iterator[ImageRecord]:
        declaration = self._layout.splits[split]
        if declaration.error:
            raise declaration.error
        for error in declaration.entry_errors:
            yield ImageRecord("", error.location, error=error)
        if not declaration.image_paths:
            return
        label_paths = {path: self._find_label_file(path) for path in declaration.image_paths}
        self._match_orphan_files(label_paths, split)
        searched_paths = _get_candidate_label_paths(declaration.image_paths[0])
        search_message = f"labels were sought in {' and '.join(dict.fromkeys(map(get_directory, searched_paths)))}"
        if not any(label_paths.values()):
            orphans = [problem for problem in self.problems.to_list() if problem.severity == "error"]
            suffix = f". {orphans[0]}" if orphans else ""
            raise InputError(declaration.location, f"no image has a label file; {search_message}{suffix}")

        parser = LabelParser(self._layout.task)
        has_rows = False
        for image_path, label_path in label_paths.items():
            record = self._read_record(image_path, label_path, parser)
            has_rows = has_rows or bool(record.annotations or record.error)
            yield record
        parser.check_split(self.problems)
        if not has_rows:
            raise InputError(declaration.location, f"there are no boxes at all; {search_message}")
        if not self._layout.class_list and not self._names_paths:
            self.class_names |= dict.fromkeys(map(str, range(parser.max_class_id + 1)))

    def _read_record(self, image_path: str, label_path: str | None, parser: LabelParser) -> ImageRecord:
        record = ImageRecord(image_path, label_path or image_path, is_normalized=True)
        if label_path:
            class_list = self._get_class_list(get_directory(label_path))
            try:
                record.annotations = parser.parse_file(label_path, class_list)
            except InputError as error:
                record.error = error
        elif other_path := self._find_other_annotation(image_path):
            record.error = InputError(other_path, "this image's labels are not YOLO text, as the other labels are")
        else:
            self.problems.add("note", "an image has no label file, and counts as background", image_path, image_path)
        return record

    def _find_other_annotation(self, image_path: str) -> str | None:
        """Return a VOC, LabelMe or CreateML file of the image. LabelImg can switch its format between two images."""
        for path in self._other_files_by_stem.find_paths(get_stem(image_path), image_path):
            has_boxes = re.search(rb'<bndbox>|"points"|"coordinates"', read_prefix(path))
            if has_boxes and self._is_nearest_image(image_path, path):
                return path
        return None

    @cached_property
    def _other_files_by_stem(self) -> StemIndex:
        return StemIndex(self.index.get_files(".xml", ".json"))

    @cached_property
    def _label_files_by_stem(self) -> StemIndex:
        return StemIndex(self.index.get_files(".txt"))

    def _find_label_file(self, image_path: str) -> str | None:
        for path in _get_candidate_label_paths(image_path):
            if path in self._label_paths or os.path.isfile(path):
                return path
        candidates = self._label_files_by_stem.find_paths(get_stem(image_path), image_path)
        split = self.index.get_split(image_path)
        candidates = select_nearest([path for path in candidates if self.index.is_in_split(path, split)], image_path)
        return next((path for path in candidates if self._is_nearest_image(image_path, path)), None)

    def _is_nearest_image(self, image_path: str, label_path: str) -> bool:
        images = self.index.images_by_stem.find_paths(get_stem(image_path), label_path) or [image_path]
        return image_path in select_nearest(images, label_path)

    def _match_orphan_files(self, label_paths: dict[str, str | None], split: str) -> None:
        """Give the label files without an image to the images that they name by another convention, or report them."""
        used_paths = set(filter(None, label_paths.values()))
        directories = set(map(get_directory, label_paths))
        directories |= {get_directory(replace_images_directory(directory + os.sep)) for directory in directories}
        directories |= set(map(get_directory, used_paths))
        orphan_paths = [
            path
            for path in self.index.get_files(".txt")
            if path not in used_paths
            and (get_directory(path) in directories or self._is_unmatched_in_labels_tree(path, split))
            and self._is_orphan(path)
        ]
        if not orphan_paths:
            return
        unlabeled_images = index_by_stem((path for path, label in label_paths.items() if not label), make_loose_key)
        for key, paths in index_by_stem(orphan_paths, make_loose_key).items():
            for path in filter(_has_label_rows, paths):
                images = select_nearest(unlabeled_images.get(key, []), path)
                is_same_stem = images and get_stem(images[0]) == get_stem(path)  # then it is in another directory
                if len(images) == 1 and not is_same_stem and select_nearest(paths, images[0]) == [path]:
                    label_paths[images[0]] = path
                    self.problems.add("repair", "a label file's name differs from its image's", path, images[0])
                else:
                    self.problems.add("error", "a label file matches no image", path)

    def _is_unmatched_in_labels_tree(self, path: str, split: str) -> bool:
        """Return whether `path` is below a "labels" directory of `split`, and no image has its stem."""
        is_label = f"{os.sep}labels{os.sep}" in path.removeprefix(str(self.index.root))
        return is_label and self.index.get_split(path) == split and not self.index.has_image_stem(path)

    def _is_orphan(self, path: str) -> bool:
        images = self.index.images_by_stem.find_paths(get_stem(path), path)
        return not is_names_file(path) and all(self._find_label_file(image) != path for image in images)

    def _find_class_list(self, label_directory: str) -> ClassList | None:
        """Return the names for one directory of label files. Directories labeled separately each have their own."""
        if self._layout.class_list or not self._names_paths:
            return self._layout.class_list
        ancestors = (label_directory, *map(str, Path(label_directory).parents))
        paths = next(filter(None, map(self._names_paths_by_directory.get, ancestors)), None)
        paths = paths or select_nearest(self._names_paths, label_directory + os.sep)
        class_list, *other_lists = map(self._read_class_list, paths)
        for other in other_lists:
            if any(name != other_name for name, other_name in zip(class_list.names, other.names, strict=False)):
                raise InputError(class_list.path, f"it disagrees with {other.path} on the classes of {label_directory}")
            class_list = max(class_list, other, key=lambda candidate: len(candidate.names))
        self.class_names |= dict.fromkeys(class_list.names)
        return class_list


def _find_config_files(index: FileIndex) -> tuple[list[str], list[InputError]]:
    """Return the dataset configs in `index`, and the errors of YAML files that cannot be parsed."""
    paths = []
    errors = []
    for path in index.get_files(*CONFIG_SUFFIXES):
        try:
            config = read_config(path)
            if not config and os.path.basename(path).lower() in ("data.yaml", "data.yml"):
                raise InputError(path, "the file is empty, so the splits and the class names are unknown")
            if "names" in config or ("train" in config and "val" in config and get_stem(path) == "data"):
                paths.append(path)
        except InputError as error:
            if not path.lower().endswith(".data"):
                errors.append(error)
    return paths, errors


def _has_label_rows(path: str) -> bool:
    return bool(_LABEL_ROW_PATTERN.match(read_prefix(path)))


def _get_candidate_label_paths(image_path: str) -> tuple[str, str]:
    adjacent_path = image_path.rpartition(".")[0] + ".txt"
    return replace_images_directory(adjacent_path), adjacent_path


class YoloWriter(DatasetWriter):
    """Writes images/<split>/, labels/<split>/ and data.yaml."""

    def write_annotations(self, sample: Sample, splits: Sequence[str], file_name: str) -> list[str]:
        objects = sample.objects[~sample.objects["crowd"]]
        boxes = convert_xyxy_to_cxcywh(objects["box"] / ((sample.width, sample.height) * 2))
        rows = [
            f"{class_id} {x:.8g} {y:.8g} {width:.8g} {height:.8g}\n"
            for class_id, (x, y, width, height) in zip(objects["class_id"].tolist(), boxes.tolist(), strict=True)
        ]
        for split in splits:
            self.write_file(f"labels/{split}/{get_stem(file_name)}.txt", "".join(rows))
        self.record_loss("crowds (left out)", len(sample.objects) - len(objects))
        self.record_loss("the difficult flag (the boxes stay)", objects["difficult"].sum())
        self.record_loss("COCO's image and category ids", sample.image_id is not None)
        return [f"images/{split}/{file_name}" for split in splits]

    def write_index(self) -> None:
        directories = {split: f"images/{split}" for split in self.entries_by_split}
        config = {**directories, "names": dict(enumerate(self.classes))}
        self.write_file("data.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False))
