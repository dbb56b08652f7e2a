"""Distinguishes poses (a box, then key points) from polygons, in YOLO rows whose config has no `kpt_shape`."""

from typing import Literal

import numpy as np

MAX_EVIDENCE_ROWS = 100
MIN_EVIDENCE_POINTS = 15  # in all rows; fewer key points can be a valid polygon by chance
MAX_KEYPOINTS = 500
BOX_MARGIN = 0.1  # of the box's size; a key point may lie this far outside


def has_visibility_flags(values: list[float]) -> bool:
    """Return whether a box is followed by (x, y, visibility) triples, in a row that cannot be a polygon."""
    flags = set(values[6::3])
    if len(values) % 3 != 1 or not flags <= {0, 1, 2}:
        return False
    return 2 in flags or len(values) % 2 == 1 or (len(values) > 10 and _could_be_pose(np.array(values), 3))


def classify_rows(rows: list[list[float]]) -> Literal["polygons", "poses", "ambiguous"]:
    """Return what `rows`, which have one even length, are."""
    length = len(rows[0])
    if length > 4 + 3 * MAX_KEYPOINTS:
        return "polygons"
    table = np.unique(rows, axis=0)
    strides = (2, 3) if length % 3 == 1 else (2,)  # a third value is a key point's score
    if all(np.mean([_could_be_pose(row, stride) for row in table]) < 0.8 for stride in strides):
        return "polygons"
    polygons = table[:, ::2] + 1j * table[:, 1::2]
    if np.mean(list(map(_is_outline, polygons))) < 0.8:
        return "poses"
    # Up to six points often form an outline by chance, but four or more rarely form a convex one.
    if length > 12 or (length > 6 and np.mean(list(map(_is_convex, polygons))) >= 0.8):
        return "polygons"
    return "poses" if len(table) * (length - 4) // 2 >= MIN_EVIDENCE_POINTS else "ambiguous"


def _could_be_pose(values: np.ndarray, stride: int) -> bool:
    """Return whether the first four values are a box within the image, around most of the key points."""
    center, size = values[:2], values[2:4]
    points = values[4:].reshape(-1, stride)[:, :2]
    is_inside = (abs(points - center) <= (0.5 + BOX_MARGIN) * size).all(1)
    is_hidden = (points <= 0).all(1)
    return bool((abs(center - 0.5) + size / 2 <= 0.52).all() and (is_inside | is_hidden).mean() >= 0.75)


def _is_outline(vertices: np.ndarray) -> bool:
    """Return whether `vertices` (N,) complex could be drawn as an outline. In a pose, the first two are no points."""
    edges = np.roll(vertices, -1) - vertices
    others = vertices[2:]
    extent = np.hypot(np.ptp(others.real), np.ptp(others.imag))
    is_outlier = len(vertices) > 6 and abs(others - vertices[1]).min() > extent
    offsets = vertices - vertices[:, None]
    straddles = _cross(edges[:, None], offsets) * _cross(edges[:, None], offsets + edges) < -1e-12
    crossing_count = np.count_nonzero(straddles & straddles.T) // 2
    return bool(not is_outlier and crossing_count <= len(vertices) // 20)


def _is_convex(vertices: np.ndarray) -> bool:
    edges = np.roll(vertices, -1) - vertices
    turns = _cross(edges, np.roll(edges, -1))
    return bool(turns.min() * turns.max() >= 0)


def _cross(vectors_a: np.ndarray, vectors_b: np.ndarray) -> np.ndarray:
    return (vectors_a.conj() * vectors_b).imag
