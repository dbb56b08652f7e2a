"""Boxes that were drawn on another version of their image: before a resize, or without its EXIF rotation."""

from collections.abc import Iterable
from enum import Enum, auto

from lookonce.core.errors import InputError
from lookonce.datasets.problems import ProblemLog
from lookonce.datasets.reader import ImageRecord
from lookonce.media.headers import ImageHeader

FIT_TOLERANCE = 0.02  # of a side; annotation tools let a box extend slightly past the image
ASPECT_TOLERANCE = 0.02
_STATED_SIZE_MESSAGE = "the stated size is not the image's; the image's own size counts"

type Size = tuple[float, float]


class _Frame(Enum):
    """The coordinate frame that an image's boxes fit."""

    IMAGE = auto()
    STATED = auto()
    BOTH = auto()
    NEITHER = auto()


def resolve_coordinate_frames(images: Iterable[tuple[ImageRecord, ImageHeader]], problems: ProblemLog) -> None:
    """Transform the boxes that fit the stated size and not the image, or set their record's error.

    Boxes that fit both sizes follow the other images with the same kind of mismatch. Without such evidence they stay.
    """
    candidates = []
    frames_by_mismatch: dict[tuple[bool, ...], set[_Frame]] = {}
    for record, header in images:
        if other_size := _get_other_size(record, header):
            width, height = other_size
            is_transposed = (width > height) != (header.width > header.height)
            is_larger = width > header.width or height > header.height
            frames = frames_by_mismatch.setdefault((is_transposed, header.orientation > 4, is_larger), set())
            frames.add(frame := _find_frame(record, header, other_size))
            candidates.append((record, header, other_size, frame, frames))
        elif record.stated_size not in (None, header[:2]):
            problems.add("repair", _STATED_SIZE_MESSAGE, record.location, record.image)
    for record, header, other_size, frame, frames in candidates:
        try:
            if frame is _Frame.BOTH and {_Frame.STATED, _Frame.IMAGE} <= frames:
                reason = "the stated size is not the image's, and the other images do not show which the boxes use"
                raise InputError(record.location, reason)
            if frame in (_Frame.STATED, _Frame.BOTH) and _Frame.STATED in frames:
                problems.add("repair", _transform_to_image(record, header, other_size), record.location, record.image)
            elif record.stated_size is not None:
                problems.add("repair", _STATED_SIZE_MESSAGE, record.location, record.image)
        except InputError as error:
            record.error = error
            problems.add_error(error, record.image)


def _get_other_size(record: ImageRecord, header: ImageHeader) -> Size | None:
    """Return the size that the boxes may refer to instead of the upright image's, if there is one."""
    if record.is_normalized or not record.annotations or record.stated_size == header[:2]:
        return None
    if record.stated_size is None or not all(1 <= side < 1e9 for side in record.stated_size):
        return (header.height, header.width) if header.orientation > 4 and header.width != header.height else None
    return record.stated_size


def _find_frame(record: ImageRecord, header: ImageHeader, other_size: Size) -> _Frame:
    max_x = max(max(annotation.box[::2]) for annotation in record.annotations)
    max_y = max(max(annotation.box[1::2]) for annotation in record.annotations)

    def fits_size(width: float, height: float) -> bool:
        return max_x <= width * (1 + FIT_TOLERANCE) + 1 and max_y <= height * (1 + FIT_TOLERANCE) + 1

    if fits_size(header.width, header.height):
        return _Frame.BOTH if fits_size(*other_size) else _Frame.IMAGE
    return _Frame.STATED if fits_size(*other_size) else _Frame.NEITHER


def _transform_to_image(record: ImageRecord, header: ImageHeader, source_size: Size) -> str:
    """Transform the boxes of `record` from `source_size` to the upright image, and return the repair's message."""
    source_width, source_height = source_size
    aspect_ratio = source_width / source_height
    tolerance = ASPECT_TOLERANCE + 1 / min(header[:2])
    if abs(aspect_ratio * header.height / header.width - 1) <= tolerance:
        orientation = 1
        message = "the boxes refer to the stated size, and were scaled to the resized image"
    elif header.orientation > 4 and abs(aspect_ratio * header.width / header.height - 1) <= tolerance:
        orientation = header.orientation
        message = "the boxes refer to the stored pixels, and were rotated with the image's EXIF orientation"
    else:
        reason = "the boxes refer to a stated size of another aspect ratio; was the image cropped, resized or rotated?"
        raise InputError(record.location, reason)

    def transform_point(x: float, y: float) -> tuple[float, float]:
        u = x / source_width
        v = y / source_height
        u, v = {1: (u, v), 5: (v, u), 6: (1 - v, u), 7: (1 - v, 1 - u), 8: (v, 1 - u)}[orientation]
        return round(u * header.width, 9), round(v * header.height, 9)

    area_scale = header.width * header.height / (source_width * source_height)
    for index, annotation in enumerate(record.annotations):
        xs, ys = zip(transform_point(*annotation.box[:2]), transform_point(*annotation.box[2:]), strict=True)
        area = None if annotation.area is None else annotation.area * area_scale
        record.annotations[index] = annotation._replace(box=(min(xs), min(ys), max(xs), max(ys)), area=area)
    return message
