"""CreateML JSON: a list of images, with boxes as center, width and height in pixels."""

from collections.abc import Iterator
from typing import Any

import msgspec

from lookonce.core.errors import InputError
from lookonce.core.files import read_bytes
from lookonce.datasets.formats.split_files import SplitFileReader
from lookonce.datasets.parsing import MAX_SPLIT_FILE_BYTES, ClassName, Number, convert_json, decode_json, read_prefix
from lookonce.datasets.reader import Annotation, BoxLayout, ImageRecord

_IMAGE_KEYS = ("image", "imagefilename", "imageFilename")
_ANNOTATION_KEYS = ("annotations", "annotation")


class _Coordinates(msgspec.Struct):
    x: Number
    y: Number
    width: Number
    height: Number


class _Object(msgspec.Struct):
    label: ClassName
    coordinates: _Coordinates


class CreateMlReader(SplitFileReader):
    """Reads one file per split, as Roboflow writes it, or one per image, as LabelImg does."""

    format_name = "createml"
    box_layout = BoxLayout.CENTER_AND_SIZE

    @classmethod
    def matches_file(cls, path: str) -> bool:
        prefix = read_prefix(path)
        return prefix.startswith(b"[") and b'"coordinates"' in prefix and b'"annotation' in prefix

    def parse_file(self, path: str) -> Iterator[ImageRecord]:
        entries = decode_json(read_bytes(path, MAX_SPLIT_FILE_BYTES), list[dict[str, Any]], path)
        for index, entry in enumerate(entries):
            name = next((entry[key] for key in _IMAGE_KEYS if key in entry), None)
            if not isinstance(name, str):
                self.problems.add("error", "an entry names no image", f"{path} ([{index}])")
                continue
            record = ImageRecord(name, f"{path} ({name})")
            objects = next((entry[key] for key in _ANNOTATION_KEYS if key in entry), None)
            try:
                record.annotations = list(map(_convert_object, convert_json(objects, list[_Object], record.location)))
            except InputError as error:
                record.error = error
            yield record


def _convert_object(item: _Object) -> Annotation:
    center_x, center_y, width, height = msgspec.structs.astuple(item.coordinates)
    box = (center_x - width / 2, center_y - height / 2, center_x + width / 2, center_y + height / 2)
    return Annotation(box, item.label.strip())
