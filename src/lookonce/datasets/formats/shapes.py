"""Conversion of the shapes of annotation tools to boxes."""

import math
from collections.abc import Hashable, Iterable, Sequence

from lookonce.datasets.parsing import Box
from lookonce.datasets.reader import Annotation


def enclose_points(points: Iterable[Sequence[float]]) -> Box:
    """Return (x0, y0, x1, y1) around at least one (x, y) point."""
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def enclose_rotated_box(box: Box, degrees: float, pivot: tuple[float, float]) -> Box:
    """Return the box around `box` after a clockwise rotation around `pivot`."""
    if not degrees:
        return box
    rotation = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    origin = complex(*pivot)
    corners = [origin + (complex(x, y) - origin) * rotation for x in box[::2] for y in box[1::2]]
    return enclose_points((corner.real, corner.imag) for corner in corners)


def enclose_ellipse(center_x: float, center_y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Box:
    """Return the box around a rotated ellipse."""
    cosine = math.cos(math.radians(degrees))
    sine = math.sin(math.radians(degrees))
    half_width = math.hypot(radius_x * cosine, radius_y * sine)
    half_height = math.hypot(radius_x * sine, radius_y * cosine)
    return center_x - half_width, center_y - half_height, center_x + half_width, center_y + half_height


def merge_grouped_parts(parts: Iterable[tuple[Annotation, Hashable | None]]) -> list[Annotation]:
    """Merge the annotations with the same class and group id, which outline one occluded object. None is no group."""
    annotations: dict[Hashable, Annotation] = {}
    for index, (annotation, group_id) in enumerate(parts):
        key = index if group_id is None else (annotation.class_name, group_id)
        if earlier := annotations.get(key):
            box = enclose_points([earlier.box[:2], earlier.box[2:], annotation.box[:2], annotation.box[2:]])
            annotation = annotation._replace(box=box)
        annotations[key] = annotation
    return list(annotations.values())
