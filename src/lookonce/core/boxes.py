"""Box operations on NumPy arrays or torch tensors.

Boxes have shape (..., 4), as (x0, y0, x1, y1) unless a function says otherwise. Leading axes broadcast.
"""

from lookonce.core.arrays import Array, get_array_module

EPSILON = 1e-12  # minimum denominator, so that the IoU of two empty boxes is 0


def compute_area(boxes: Array) -> Array:
    """Return the areas (...) of `boxes` (..., 4)."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def compute_intersection(boxes_a: Array, boxes_b: Array) -> Array:
    """Return the intersection areas (...) of two arrays of boxes (..., 4)."""
    xp = get_array_module(boxes_a)
    width = xp.minimum(boxes_a[..., 2], boxes_b[..., 2]) - xp.maximum(boxes_a[..., 0], boxes_b[..., 0])
    height = xp.minimum(boxes_a[..., 3], boxes_b[..., 3]) - xp.maximum(boxes_a[..., 1], boxes_b[..., 1])
    return width.clip(min=0) * height.clip(min=0)


def compute_iou(boxes_a: Array, boxes_b: Array) -> Array:
    """Return the intersection over union (...) of two arrays of boxes (..., 4).

    For the pairwise (N, M) matrix of (N, 4) and (M, 4), pass `boxes_a[:, None]` and `boxes_b`.
    """
    intersection = compute_intersection(boxes_a, boxes_b)
    union = compute_area(boxes_a) + compute_area(boxes_b) - intersection
    return intersection / union.clip(min=EPSILON)


def compute_ioa(boxes_a: Array, boxes_b: Array) -> Array:
    """Return the intersection over the area of `boxes_a` (...): the fraction of each box inside `boxes_b`."""
    return compute_intersection(boxes_a, boxes_b) / compute_area(boxes_a).clip(min=EPSILON)


def convert_cxcywh_to_xyxy(boxes: Array) -> Array:
    """Convert (..., 4) from (center x, center y, width, height) to (x0, y0, x1, y1)."""
    center = boxes[..., :2]
    half_size = boxes[..., 2:] / 2
    return get_array_module(boxes).concat([center - half_size, center + half_size], -1)


def convert_xyxy_to_cxcywh(boxes: Array) -> Array:
    """Convert (..., 4) from (x0, y0, x1, y1) to (center x, center y, width, height)."""
    top_left = boxes[..., :2]
    bottom_right = boxes[..., 2:]
    return get_array_module(boxes).concat([(top_left + bottom_right) / 2, bottom_right - top_left], -1)


def convert_xyxy_to_xywh(boxes: Array) -> Array:
    """Convert (..., 4) from (x0, y0, x1, y1) to COCO's (x0, y0, width, height)."""
    top_left = boxes[..., :2]
    size = (boxes[..., 2:] - top_left).round(decimals=9)  # removes the floating-point error of x + w - x
    return get_array_module(boxes).concat([top_left, size], -1)
