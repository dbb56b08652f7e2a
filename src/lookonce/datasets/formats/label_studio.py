"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with regions in percent of the displayed image."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import msgspec

from lookonce.core.errors import InputError
from lookonce.core.files import read_bytes
from lookonce.datasets.file_index import UPLOAD_PREFIX_PATTERN, get_stem, make_loose_key
from lookonce.datasets.formats.shapes import enclose_ellipse, enclose_points, enclose_rotated_box
from lookonce.datasets.formats.split_files import SplitFileReader
from lookonce.datasets.parsing import (
    MAX_SPLIT_FILE_BYTES,
    Box,
    ClassName,
    Number,
    convert_json,
    decode_json,
    read_prefix,
)
from lookonce.datasets.reader import Annotation, ImageRecord
from lookonce.datasets.splits import UNSPLIT
from lookonce.media.images import IMAGE_SUFFIXES, read_image_size

_SIGNATURE_PATTERN = re.compile(rb'"(?:(?:rectangle|polygon|ellipse)labels|from_name|was_cancelled|drafts|lead_time)"')
_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")


class _Result(msgspec.Struct):
    value: dict[str, Any] = {}
    id: Any = None
    original_width: Any = None
    original_height: Any = None


class _Submission(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False
    updated_at: Any = ""


class _Region(msgspec.Struct, rename={"radius_x": "radiusX", "radius_y": "radiusY"}):
    x: Number | None = None
    y: Number | None = None
    width: Number | None = None
    height: Number | None = None
    radius_x: Number | None = None
    radius_y: Number | None = None
    rotation: Number | None = None
    points: list[tuple[Number, Number]] | None = None
    original_width: Number | None = None
    original_height: Number | None = None


class LabelStudioReader(SplitFileReader):
    """Reads rectangles, and the enclosing boxes of polygons and ellipses. Predictions and drafts are not labels."""

    format_name = "label-studio"

    @classmethod
    def matches_file(cls, path: str) -> bool:
        return bool(_SIGNATURE_PATTERN.search(read_prefix(path)))

    def parse_file(self, path: str) -> Iterator[ImageRecord]:
        tasks: Any = decode_json(read_bytes(path, MAX_SPLIT_FILE_BYTES), list[dict] | dict, path)  # type: ignore[arg-type]
        for index, task in enumerate(tasks if isinstance(tasks, list) else [tasks]):
            name = _find_image_name(task["data"] if isinstance(task.get("data"), dict) else task)
            if name is None:
                self.problems.add("error", "a task names no image file", f"{path} ([{index}])")
                continue
            record = ImageRecord(name, f"{path} ({name})", is_normalized=True)
            try:
                regions = self._collect_regions(task, record.location)
                if regions is None:
                    self.problems.add(
                        "note", "a task is not annotated or was skipped, and is not used", record.location
                    )
                    continue
                record.annotations = list(self._convert_regions(regions, record, path))
            except InputError as error:
                record.error = error
            yield record

    def _collect_regions(self, task: dict[str, Any], location: str) -> list[dict[str, Any]] | None:
        """Return the regions of a task in JSON-MIN's form, or None if it has no submitted annotation."""
        if not isinstance(task.get("data"), dict):
            items = [item for value in task.values() if isinstance(value, list) for item in value]
            regions = [item for item in items if isinstance(item, dict)]
            return regions if regions or task.get("annotation_id") or task.get("annotator") else None
        submissions = convert_json(task.get("annotations", task.get("completions")) or [], list[_Submission], location)
        submissions = [submission for submission in submissions if not submission.was_cancelled]
        if not submissions:
            return None
        if len(submissions) > 1:
            self.problems.add("note", "a task has several annotations; the ground truth or the latest counts", location)
        submission = max(reversed(submissions), key=lambda item: (item.ground_truth, str(item.updated_at)))
        regions_by_id: dict[object, dict[str, Any]] = {}  # a <Rectangle> and its <Labels> are two results with one id
        for index, result in enumerate(submission.result):
            region = regions_by_id.setdefault(str(result.id) if result.id else index, {})
            region |= {"original_width": result.original_width, "original_height": result.original_height}
            region |= result.value
        return list(regions_by_id.values())

    def _convert_regions(self, regions: list[dict[str, Any]], record: ImageRecord, path: str) -> Iterator[Annotation]:
        for fields in regions:
            if "rle" in fields or "sequence" in fields:
                raise InputError(record.location, "brush masks and video tracks are not supported; export as COCO")
            if not fields.keys() & {"height", "radiusX", "points"}:  # a key point, a choice or a relation
                continue
            labels = next((fields[key] for key in _LABEL_KEYS if fields.get(key)), None)
            if labels is None:
                raise InputError(record.location, "a region has no label")
            region = convert_json(fields, _Region, record.location)
            aspect_ratio = self._get_aspect_ratio(region, record.image, path) if region.rotation else 1
            box = _convert_region(region, aspect_ratio, record.location)
            for label in convert_json(labels, list[ClassName], record.location):
                yield Annotation(box, label.strip())

    def _get_aspect_ratio(self, region: _Region, name: str, path: str) -> float:
        """Prefer the image's own size, because the stated one ignores the EXIF orientation."""
        with suppress(InputError):
            if image_path := self.find_image(name, path, UNSPLIT):
                width, height = read_image_size(image_path)
                return width / height
        return (region.original_width or 1) / (region.original_height or 1)

    def find_image(self, name: str, annotation_path: str, split: str) -> str | None:
        """An upload gets a prefix, and loses its spaces and punctuation, so the original file may have another name."""
        base_name = name.rpartition("/")[2]
        for spelling in (name, base_name) if UPLOAD_PREFIX_PATTERN.match(base_name) else (name,):
            if path := self.index.find_image(spelling, annotation_path, split):
                return path
        paths = self.index.images_by_loose_key.get(make_loose_key(get_stem(base_name)), [])
        paths = [path for path in paths if self.index.is_in_split(path, split)]
        return paths[0] if len(paths) == 1 and UPLOAD_PREFIX_PATTERN.match(base_name) else None


def _find_image_name(data: dict[str, Any]) -> str | None:
    """Return the path in the first value that refers to an image: an upload, a URL, or "/data/local-files/?d=path"."""
    for value in (data.get("image"), *data.values()):
        if isinstance(value, str):
            path = unquote(value.rpartition("?d=")[2].partition("?")[0])
            if path[path.rfind(".") :].lower() in IMAGE_SUFFIXES:
                return path
    return None


def _convert_region(region: _Region, aspect_ratio: float, location: str) -> Box:
    """Return the enclosing box in fractions of the image. A rotation applies in pixels, so x is scaled around it."""
    x = region.x
    y = region.y
    if region.points:
        box = enclose_points((x * aspect_ratio, y) for x, y in region.points)
    elif x is not None and y is not None and region.width is not None and region.height is not None:
        box = (x * aspect_ratio, y, (x + region.width) * aspect_ratio, y + region.height)
        box = enclose_rotated_box(box, region.rotation or 0, box[:2])
    elif x is not None and y is not None and region.radius_x is not None and region.radius_y is not None:
        box = enclose_ellipse(
            x * aspect_ratio, y, region.radius_x * aspect_ratio, region.radius_y, region.rotation or 0
        )
    else:
        raise InputError(location, "a region lacks some of its coordinates")
    if max(box[2] / aspect_ratio, box[3]) > 150:
        raise InputError(location, "these look like pixel values; Label Studio's coordinates are percentages")
    return box[0] / aspect_ratio / 100, box[1] / 100, box[2] / aspect_ratio / 100, box[3] / 100
