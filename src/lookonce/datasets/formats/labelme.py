"""LabelMe JSON: one file per image, with shapes in 0-based pixels."""

import math
import re
from typing import Annotated, Any, Self

import msgspec

from lookonce.core.errors import InputError
from lookonce.core.files import MEGABYTE, read_bytes
from lookonce.datasets.file_index import FileIndex
from lookonce.datasets.formats.shapes import enclose_ellipse, enclose_points, merge_grouped_parts
from lookonce.datasets.formats.sidecar_files import SidecarFileReader
from lookonce.datasets.parsing import ClassName, Number, decode_json, parse_size, read_prefix
from lookonce.datasets.reader import Annotation, Confidence, ImageRecord

MAX_FILE_BYTES = 256 * MEGABYTE  # a file may embed its image

_SIGNATURE_PATTERN = re.compile(rb'"shapes"\s*:|"imagePath"\s*:|"imageData"\s*:')
_SHAPES_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_IGNORED_LABEL = "__ignore__"  # marks regions to exclude from segmentation


class _Shape(msgspec.Struct):
    label: ClassName
    points: Annotated[list[tuple[Number, Number]], msgspec.Meta(min_length=1)]
    shape_type: str | None = None
    group_id: int | str | None = None
    difficult: Any = False  # added by X-AnyLabeling


class _Document(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_width: Any = None
    image_height: Any = None


class LabelMeReader(SidecarFileReader):
    """Reads rectangles, and the enclosing boxes of polygons, circles and masks."""

    format_name = "labelme"
    suffix = ".json"
    image_name_field = "imagePath"

    @classmethod
    def detect_format(cls, index: FileIndex) -> Confidence:
        paths = index.get_files(".json")
        if not any(map(_is_labelme_file, paths)):
            return Confidence.NONE
        text_file_count = sum(map(index.has_image_stem, index.get_files(".txt")))
        return Confidence.CONTENT if len(paths) >= text_file_count else Confidence.SUFFIX

    @classmethod
    def open_directory(cls, index: FileIndex) -> Self:
        reader = cls(index)
        paths = index.get_files(".json")
        reader.declare_directory_splits(
            [path for path in paths if index.has_image_stem(path) or _is_labelme_file(path)]
        )
        reader.declare_unannotated_directories()
        return reader

    @classmethod
    def open_file(cls, path: str, index: FileIndex, strict: bool) -> Self | None:
        if not path.lower().endswith(".json") or not _is_labelme_file(path):
            return None
        reader = cls(index)
        reader.declare_directory_splits([path])
        return reader

    def parse_file(self, path: str) -> ImageRecord:
        document = decode_json(read_bytes(path, MAX_FILE_BYTES), _Document, path)
        parts = []
        for shape in document.shapes:
            if shape.shape_type in _SHAPES_WITHOUT_AREA:
                self.problems.add("note", "a point or line has no box, and is ignored", path)
            elif shape.label != _IGNORED_LABEL:
                # Grouped rectangles stay separate: tools also use the group id to track or to attach key points.
                parts.append((_convert_shape(shape, path), None if shape.shape_type == "rectangle" else shape.group_id))
        if document.shapes and not parts:
            raise InputError(path, "it has only points or lines, so its objects have no boxes")
        stated_size = parse_size(document.image_width, document.image_height)
        return ImageRecord(document.image_path or "", path, merge_grouped_parts(parts), stated_size)


def _is_labelme_file(path: str) -> bool:
    prefix = read_prefix(path)
    return prefix.startswith(b"{") and bool(_SIGNATURE_PATTERN.search(prefix))


def _convert_shape(shape: _Shape, path: str) -> Annotation:
    if len(shape.points) < 2:
        raise InputError(path, "a shape has only one point")
    if shape.shape_type == "circle":  # the center, and a point on the circle
        radius = math.dist(*shape.points[:2])
        box = enclose_ellipse(*shape.points[0], radius, radius)
    else:
        box = enclose_points(shape.points)  # a rectangle can be drawn from any corner
    return Annotation(box, shape.label.strip(), shape.difficult is True)
