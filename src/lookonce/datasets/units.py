"""Detection of coordinates in the wrong unit or the wrong layout, which would otherwise be clipped and accepted."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lookonce.core.boxes import compute_area
from lookonce.core.errors import InputError
from lookonce.datasets.problems import ProblemLog
from lookonce.datasets.reader import BoxLayout, ImageRecord
from lookonce.media.headers import ImageHeader

MAX_INSPECTED_IMAGES = 1000
MIN_EVIDENCE_COUNT = 5  # boxes or images; in fewer, valid boxes that overhang can show the same pattern
OUTSIDE_MARGIN = 0.05  # of a side
FAR_OUTSIDE_MARGIN = 0.25
MIN_VISIBLE_SHARE = 0.25  # of the area of a valid box that overhangs

# A box's four numbers in each layout, times its matrix, are (x0, y0, x1, y1).
_LAYOUT_MATRICES: dict[BoxLayout, np.ndarray] = {
    BoxLayout.CORNERS: np.eye(4),
    BoxLayout.CORNER_AND_SIZE: np.kron([[1, 1], [0, 1]], np.eye(2)),
    BoxLayout.CENTER_AND_SIZE: np.kron([[1, 1], [-0.5, 0.5]], np.eye(2)),
}


class _Fault(NamedTuple):
    reason: str
    is_conclusive: bool


def check_pixel_units(record: ImageRecord, header: ImageHeader) -> None:
    """Raise an InputError if a box that must be in pixels lies within the first pixel, as fractions do."""
    if record.is_normalized or max(header.width, header.height) < 8:
        return
    for annotation in record.annotations:
        box = annotation.box
        if box[2] < 2 and box[3] < 2 and max(box) > 0 and any(value % 1 for value in box):
            raise InputError(record.location, "these look like fractions of the image; the coordinates must be pixels")


def check_split_units(
    images: Sequence[tuple[ImageRecord, ImageHeader]], layout: BoxLayout | None, location: str, problems: ProblemLog
) -> None:
    """Raise an InputError for `location` if the boxes of a split, taken together, show a systematic fault.

    Args:
        images: The split's records, each with its image's header.
        layout: That of the format, if it has one.
        location: The split's file or directory.
        problems: Receives a note if the boxes suggest a fault, but can also be valid.
    """
    images = [image for image in images[:: 1 + len(images) // MAX_INSPECTED_IMAGES] if image[0].annotations]
    rows = [
        (*annotation.box, header.width, header.height, annotation.area or 0)
        for record, header in images
        for annotation in record.annotations
    ]
    if not rows:
        return
    boxes, image_sizes, stated_areas = np.split(np.array(rows, float), [4, 6], axis=1)
    is_normalized = any(record.is_normalized for record, _ in images)
    fractions = boxes if is_normalized else boxes / np.tile(image_sizes, 2)
    faults = []
    if layout:
        faults.append(_find_layout_fault(fractions, stated_areas[:, 0] / image_sizes.prod(1), layout, len(images)))
    if not is_normalized:
        faults += [_find_scale_fault(fractions, len(images)), _find_percentage_fault(boxes, image_sizes.min())]
    if fault := max(filter(None, faults), key=lambda fault: fault.is_conclusive, default=None):
        if fault.is_conclusive:
            raise InputError(location, fault.reason)
        problems.add("note", f"{fault.reason}; they can also be valid, and were read as written", location)


def _find_layout_fault(
    boxes: np.ndarray, stated_areas: np.ndarray, layout: BoxLayout, image_count: int
) -> _Fault | None:
    """Find a layout in which all `boxes` (N, 4) are valid, if many are invalid in `layout`. Units are fractions."""
    invalid_axes = _find_invalid_axes(boxes, OUTSIDE_MARGIN)
    is_invalid = invalid_axes.any(1)
    invalid_count = len(np.unique(boxes[is_invalid], axis=0))
    if not invalid_count or _have_areas(boxes, stated_areas):
        return None
    written_values = boxes @ np.linalg.inv(_LAYOUT_MATRICES[layout])
    for other_layout, matrix in _LAYOUT_MATRICES.items():
        other_boxes = written_values @ matrix
        # Sizes rarely exceed their coordinates by chance, so corners need less evidence.
        is_corners = other_layout is BoxLayout.CORNERS
        if _find_invalid_axes(other_boxes, OUTSIDE_MARGIN if is_corners else 0.01).any():
            continue
        reason = f"the boxes look like {other_layout.value}; expected {layout.value}"
        if _have_areas(other_boxes, stated_areas):
            return _Fault(reason, True)
        if invalid_count >= 2 and is_invalid.mean() > (0.2 if is_corners else 0.1):
            evidence_count = max(invalid_count, image_count if is_corners else 0)
            # Another layout displaces both axes. Objects that leave the image across one edge affect one.
            return _Fault(reason, evidence_count >= MIN_EVIDENCE_COUNT and bool(invalid_axes.any(0).all()))
    return None


def _find_invalid_axes(boxes: np.ndarray, margin: float) -> np.ndarray:
    """Return (N, 2) whether x and y of `boxes` (N, 4), in fractions, are swapped or lie outside the image."""
    starts, ends = boxes[:, :2], boxes[:, 2:]
    return (starts > ends) | (starts < -margin) | (ends > 1 + margin)


def _have_areas(boxes: np.ndarray, areas: np.ndarray) -> bool:
    return bool(areas.all()) and np.allclose(compute_area(boxes), areas, rtol=0.01)


def _find_scale_fault(boxes: np.ndarray, image_count: int) -> _Fault | None:
    """Find whether most of `boxes` (N, 4), in fractions, reach far past the right or the bottom edge."""
    # A wrong scale gives no negative coordinate, whereas cropping an image does.
    if (boxes < -OUTSIDE_MARGIN).any(1).mean() > 0.1 or (boxes > 1 + OUTSIDE_MARGIN).any(1).mean() <= 0.5:
        return None
    is_far = (boxes > 1 + FAR_OUTSIDE_MARGIN).any(1)
    is_hidden = is_far & (compute_area(boxes.clip(0, 1)) < MIN_VISIBLE_SHARE * compute_area(boxes))
    reason = "most boxes reach far outside their images, as if the images were resized or the unit were not pixels"
    if len(np.unique(boxes[is_hidden], axis=0)) >= 2 and is_hidden.mean() > 0.25:
        return _Fault(reason, True)
    return _Fault(reason, image_count >= MIN_EVIDENCE_COUNT) if is_far.sum() >= 2 and is_far.mean() > 0.5 else None


def _find_percentage_fault(boxes: np.ndarray, min_image_side: float) -> _Fault | None:
    """Few `boxes` (N, 4) count only in large images, and with the decimals that percentages need."""
    if not 80 < boxes.max() <= 100 or min_image_side < 200:
        return None
    reason = "no coordinate exceeds 100, as with percentages; the coordinates must be pixels"
    box_count = len(np.unique(boxes, axis=0))
    if box_count >= 2 and min_image_side >= 300 and (boxes % 1).any(1).all():
        return _Fault(reason, box_count >= 4)
    return _Fault(reason, True) if box_count >= 10 else None
