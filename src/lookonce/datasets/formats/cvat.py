"""CVAT's annotations.xml, for images (<image>) and for video (<track>). Coordinates are 0-based pixels."""

import re
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

from lookonce.core.errors import InputError
from lookonce.datasets.file_index import get_directory, get_stem
from lookonce.datasets.formats.shapes import enclose_ellipse, enclose_points, enclose_rotated_box, merge_grouped_parts
from lookonce.datasets.formats.split_files import SplitFileReader
from lookonce.datasets.parsing import MAX_SPLIT_FILE_BYTES, Box, parse_number, parse_size, read_prefix, read_xml
from lookonce.datasets.reader import Annotation, ImageRecord
from lookonce.datasets.splits import find_split_name

_SHAPE_TAGS = ("box", "polygon", "ellipse", "mask")
_LABEL_TYPES = ("", "any", "rectangle", "bbox", "polygon", "ellipse", "mask")
_FRAME_STEM_PATTERN = re.compile(r"frame_(\d{1,9})")


class CvatReader(SplitFileReader):
    """Reads boxes, and the enclosing boxes of rotated boxes, polygons, ellipses and masks."""

    format_name = "cvat"
    suffixes = (".xml",)

    @classmethod
    def matches_file(cls, path: str) -> bool:
        return b"<annotations>" in read_prefix(path)[:1000]

    @classmethod
    def is_damaged(cls, path: str) -> bool:
        return len(read_prefix(path)) < 100 and b"<annotation>" not in read_prefix(path)

    def parse_file(self, path: str) -> Iterator[ImageRecord]:
        root = read_xml(path, MAX_SPLIT_FILE_BYTES)
        for label in root.iterfind("meta/*/labels/label"):
            name = label.findtext("name", "").strip()
            if name and label.findtext("type", "") in _LABEL_TYPES and label.find("parent") is None:
                self.class_names[name] = None
        if root.find("image") is None:
            yield from self._parse_tracks(root, path)
            return
        if root.find("track") is not None:
            raise InputError(path, "it has both <image> and <track> elements; export images and videos separately")
        for image in root.iterfind("image"):
            record = self._create_record(image.get("name", ""), path, [(shape, shape.get("label")) for shape in image])
            record.stated_size = parse_size(image.get("width"), image.get("height"))
            record.split = find_split_name(image.get("subset", ""))
            yield record

    def _parse_tracks(self, root: Element, path: str) -> Iterator[ImageRecord]:
        """CVAT writes a shape for every frame of a track, and exports the frames as frame_000000.png and so on."""
        if len({track.get("task_id") for track in root.iterfind("track")}) > 1:
            raise InputError(path, "its tracks belong to several videos; export each task separately")
        names = {}
        for image_path in self.index.list_directory_images(get_directory(path)):
            if match := _FRAME_STEM_PATTERN.fullmatch(get_stem(image_path)):
                names[int(match[1])] = match[0]
        shapes_by_frame: dict[int, list[tuple[Element, str | None]]] = {frame: [] for frame in names}
        for track in root.iterfind("track"):
            for shape in track.iterfind("*[@frame]"):
                frame = int(parse_number(shape.get("frame"), "frame", path))
                if shape.get("outside") != "1":
                    shapes_by_frame.setdefault(frame, []).append((shape, track.get("label")))
        stated_size = parse_size(*(root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
        for frame, shapes in sorted(shapes_by_frame.items()):
            record = self._create_record(names.get(frame, f"frame_{frame:06}"), path, shapes)
            record.stated_size = stated_size
            yield record

    def _create_record(self, name: str, path: str, shapes: Iterable[tuple[Element, str | None]]) -> ImageRecord:
        record = ImageRecord(name, f"{path} ({name})")
        parts = []
        try:
            for shape, label in shapes:
                if shape.tag not in _SHAPE_TAGS:
                    self.problems.add("note", f"a <{shape.tag[:20]}> has no box, and is ignored", record.location)
                    continue
                if not label or label.isspace():
                    raise InputError(record.location, "a shape has no label")
                group_id = None if shape.tag == "box" or shape.get("group_id") == "0" else shape.get("group_id")
                parts.append((Annotation(_parse_box(shape, record.location), label.strip()), group_id))
        except InputError as error:
            record.error = error
        record.annotations = merge_grouped_parts(parts)
        return record


def _parse_box(shape: Element, location: str) -> Box:
    def get_numbers(*names: str) -> list[float]:
        return [parse_number(shape.get(name), name, location) for name in names]

    degrees = parse_number(shape.get("rotation", 0), "rotation", location)
    if shape.tag == "box":
        x0, y0, x1, y1 = get_numbers("xtl", "ytl", "xbr", "ybr")
        return enclose_rotated_box((x0, y0, x1, y1), degrees, ((x0 + x1) / 2, (y0 + y1) / 2))
    if shape.tag == "ellipse":
        return enclose_ellipse(*get_numbers("cx", "cy", "rx", "ry"), degrees)  # type: ignore[call-arg]
    if shape.tag == "mask":
        left, top, width, height = get_numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    points = [point.partition(",")[::2] for point in shape.get("points", "").split(";")]
    return enclose_points([parse_number(value, "each point", location) for value in point] for point in points)
