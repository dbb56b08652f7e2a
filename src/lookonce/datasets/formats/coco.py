"""COCO JSON: one file per split, with boxes as (x, y, width, height) in pixels."""

import json
import math
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from lookonce.core.boxes import convert_xyxy_to_xywh
from lookonce.core.errors import InputError
from lookonce.core.files import read_bytes
from lookonce.core.metadata import MAX_CLASSES
from lookonce.datasets.dataset import CocoId, Sample
from lookonce.datasets.file_index import FileIndex, get_stem
from lookonce.datasets.formats.split_files import SplitFileReader
from lookonce.datasets.parsing import MAX_COORDINATE, MAX_SPLIT_FILE_BYTES, decode_json, parse_size, read_prefix
from lookonce.datasets.reader import Annotation, BoxLayout, ImageRecord
from lookonce.datasets.writer import DatasetWriter


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    width: Any = None
    height: Any = None


class _Annotation(msgspec.Struct, gc=False):
    """The fields are validated later, so that a malformed annotation excludes only its own image."""

    image_id: int | str | None = None
    category_id: Any = None
    bbox: Any = None
    area: Any = None
    iscrowd: Any = False


class _Category(msgspec.Struct):
    id: int | str
    name: str | int
    supercategory: Any = None


class _Document(msgspec.Struct):
    images: list[_Image]
    categories: Annotated[list[_Category], msgspec.Meta(max_length=MAX_CLASSES)]
    annotations: list[_Annotation] = []


class CocoReader(SplitFileReader):
    """Joins the classes of several files by name, because each file may number them differently."""

    format_name = "coco"
    box_layout = BoxLayout.CORNER_AND_SIZE

    @classmethod
    def matches_file(cls, path: str) -> bool:
        if not read_prefix(path).startswith(b"{"):
            return False
        data = read_bytes(path, MAX_SPLIT_FILE_BYTES)
        return b'"images"' in data and data.rfind(b'"categories"') >= 0

    @classmethod
    def select_files(cls, index: FileIndex, paths: list[str]) -> list[str]:
        instance_paths = [path for path in paths if get_stem(path).startswith("instances")]  # not person_keypoints
        return super().select_files(index, instance_paths or paths)

    def parse_file(self, path: str) -> list[ImageRecord]:
        document = decode_json(read_bytes(path, MAX_SPLIT_FILE_BYTES), _Document, path)
        class_names = self._declare_classes(document, path)
        # Ids are compared as text, because some tools write 7 in one list and "7" in another. The images are in
        # order of id, which is how pycocotools breaks ties between equal scores.
        records = {
            str(image.id): ImageRecord(
                image.file_name,
                f"{path} ({image.file_name})",
                stated_size=parse_size(image.width, image.height),
                image_id=image.id,
            )
            for image in sorted(document.images, key=lambda image: _get_sort_key(image.id))
        }
        if len(records) < len(document.images):
            raise InputError(path, "two images have the same id, so their boxes cannot be told apart")
        for index, annotation in enumerate(document.annotations):
            record = records.get(str(annotation.image_id))
            if record is None:
                message = "an annotation names an image that is not listed"
                self.problems.add("error", message, f"{path} (annotations[{index}])")
                continue
            try:
                record.annotations.append(_parse_annotation(annotation, class_names))
            except ValueError as error:
                record.error = InputError(f"{path} ({record.image}, annotations[{index}])", str(error))
        return list(records.values())

    def _declare_classes(self, document: _Document, path: str) -> dict[str, str]:
        """Return the class name of each category id, as text."""
        used_ids = {str(annotation.category_id) for annotation in document.annotations}
        parent_names = {str(category.supercategory) for category in document.categories}
        class_names: dict[str, str] = {}
        for category in sorted(document.categories, key=lambda category: _get_sort_key(category.id)):
            name = str(category.name).strip() or str(category.id)
            # Roboflow adds a parent of all classes, which has no box and no parent of its own.
            is_parent = name in parent_names and category.supercategory in (None, "", "none")
            if is_parent and str(category.id) not in used_ids:
                self.problems.add("note", f"the parent category {name!r} has no box, and is not a class", path)
                continue
            if class_names.setdefault(str(category.id), name) != name:
                raise InputError(path, f"two categories have the id {category.id}")
            self.class_names[name] = None
            self.category_ids.setdefault(name, category.id)
        return class_names


def _get_sort_key(coco_id: CocoId) -> tuple[bool, CocoId]:
    return isinstance(coco_id, str), coco_id


def _parse_annotation(annotation: _Annotation, class_names: dict[str, str]) -> Annotation:
    category_id = str(annotation.category_id)
    class_name = class_names.get(category_id) or class_names.get(category_id.removesuffix(".0"))
    if class_name is None:
        raise ValueError("an annotation names a category that is not listed")
    try:
        x, y, width, height = map(float, annotation.bbox if isinstance(annotation.bbox, list) else ())
    except TypeError, ValueError, OverflowError:
        x = y = width = height = math.nan
    if not abs(x) + abs(y) + abs(width) + abs(height) < MAX_COORDINATE:
        raise ValueError("an annotation has no bbox of 4 finite numbers")
    area = annotation.area
    is_valid_area = isinstance(area, (int, float)) and 0 <= area < MAX_COORDINATE**2
    is_crowd = annotation.iscrowd in (1, "1", "true", "True")
    return Annotation((x, y, x + width, y + height), class_name, False, is_crowd, area if is_valid_area else None)


class CocoWriter(DatasetWriter):
    """Writes images/<split>/ and annotations/instances_<split>.json. CVAT requires that layout, and `segmentation`."""

    def write_annotations(self, sample: Sample, splits: Sequence[str], file_name: str) -> list[str]:
        self.record_loss("the difficult flag (the boxes stay)", sample.objects["difficult"].sum())
        return [f"images/{split}/{file_name}" for split in splits]

    def write_index(self) -> None:
        category_ids = _complete_ids(self.category_ids or [None] * len(self.classes))
        categories = [{"id": coco_id, "name": name} for coco_id, name in zip(category_ids, self.classes, strict=True)]
        for split, entries in self.entries_by_split.items():
            images = []
            annotations: list[dict[str, Any]] = []
            image_ids = _complete_ids([sample.image_id for _, sample in entries])
            for image_id, (file_name, sample) in zip(image_ids, entries, strict=True):
                images.append({"id": image_id, "file_name": file_name, "width": sample.width, "height": sample.height})
                boxes = convert_xyxy_to_xywh(sample.boxes).round(4).tolist()
                for box, (_, class_id, _, is_crowd, area) in zip(boxes, sample.objects.tolist(), strict=True):
                    ids = {"id": len(annotations) + 1, "image_id": image_id, "category_id": category_ids[class_id]}
                    annotations.append(ids | {"bbox": box, "area": area, "iscrowd": int(is_crowd), "segmentation": []})
            document = {
                "info": {},
                "licenses": [],
                "images": images,
                "annotations": annotations,
                "categories": categories,
            }
            self.write_file(f"annotations/instances_{split}.json", json.dumps(document))


def _complete_ids(ids: Sequence[CocoId | None]) -> Sequence[CocoId | None]:
    """Return `ids` if all are present and distinct, and otherwise 1, 2, 3 and so on."""
    return ids if None not in ids and len(set(ids)) == len(ids) else range(1, len(ids) + 1)
