"""Tiled inference for small objects in large images: detect in overlapping tiles and the whole image, then merge."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from lookonce.core.boxes import compute_iou
from lookonce.core.detections import Detections

MIN_TILE_OVERLAP = 0.2  # fraction of a tile that it shares with its neighbor
MIN_TILE_SIZE = 32
EDGE_MARGIN = 0.02  # a box within this fraction of the tile size from an inner tile edge counts as truncated
MIN_MERGE_SCORE_RATIO = 0.5  # a duplicate extends the merged box only with this fraction of the highest score


def compute_tiles(width: int, height: int, tile_size: int) -> np.ndarray:
    """Return (N, 4) integer corners of evenly spaced tiles that cover a `width` x `height` image."""

    def compute_offsets(length: int) -> list[int]:
        last_offset = max(length - tile_size, 0)
        tile_count = math.ceil(last_offset / (tile_size * (1 - MIN_TILE_OVERLAP))) + 1
        return np.linspace(0, last_offset, tile_count).round().astype(int).tolist()

    return np.array(
        [
            (x, y, min(x + tile_size, width), min(y + tile_size, height))
            for y in compute_offsets(height)
            for x in compute_offsets(width)
        ]
    )


def detect_in_tiles(
    pixels: np.ndarray,
    tile_size: int,
    detect_regions: Callable[[Iterable[np.ndarray]], Iterable[Detections]],
    iou_threshold: float,
    agnostic: bool = False,
) -> Detections:
    """Detect in the whole image and in each tile, and return the merged detections by descending score.

    Args:
        pixels: (height, width, 3).
        tile_size: The side of a tile, in pixels.
        detect_regions: Maps image regions to their detections, in order, each in its region's coordinates.
        iou_threshold: Two detections are merged if their IoU within the area common to both regions is greater.
        agnostic: Whether detections of different classes are merged too.
    """
    height, width = pixels.shape[:2]
    image_region = np.array([0, 0, width, height])
    regions = np.vstack([image_region, compute_tiles(width, height, tile_size)])
    region_detections = list(detect_regions(pixels[y0:y1, x0:x1] for x0, y0, x1, y1 in regions))

    regions = regions.repeat([len(detections) for detections in region_detections], 0).astype(np.float32)
    boxes = np.concatenate([detections.boxes for detections in region_detections]) + np.tile(regions[:, :2], 2)
    scores = np.concatenate([detections.scores for detections in region_detections])
    class_ids = np.concatenate([detections.class_ids for detections in region_detections])
    is_truncated = ((np.abs(boxes - regions) < EDGE_MARGIN * tile_size) & (regions != image_region)).any(1)

    order = np.argsort(-scores, kind="stable")
    groups = np.zeros_like(class_ids) if agnostic else class_ids
    keep_mask = np.zeros(len(boxes), bool)
    for group in np.unique(groups):
        rows = order[groups[order] == group]
        kept_indices, merged_boxes = _merge_duplicates(
            boxes[rows], scores[rows], regions[rows], is_truncated[rows], iou_threshold
        )
        keep_mask[rows[kept_indices]] = True
        boxes[rows[kept_indices]] = merged_boxes
    return Detections(boxes, scores, class_ids, region_detections[0].classes)[order[keep_mask[order]]]


def _merge_duplicates(
    boxes: np.ndarray, scores: np.ndarray, regions: np.ndarray, is_truncated: np.ndarray, iou_threshold: float
) -> tuple[list[int], list[np.ndarray]]:
    """Merge detections that are sorted by descending score. Return each object's first index and its merged box."""
    is_unmerged = np.ones(len(boxes), bool)
    left, top, right, bottom = boxes.T.copy()
    kept_indices = []
    merged_boxes = []
    for index in range(len(boxes)):
        if not is_unmerged[index]:
            continue
        is_unmerged[index] = False
        box = boxes[index]
        region = regions[index]
        is_incomplete = bool(is_truncated[index])
        while True:
            intersects = (left < box[2]) & (right > box[0]) & (top < box[3]) & (bottom > box[1])
            neighbors = np.flatnonzero(is_unmerged & intersects)
            if not len(neighbors):
                break
            common_min = np.tile(np.maximum(regions[neighbors, :2], region[:2]), 2)
            common_max = np.tile(np.minimum(regions[neighbors, 2:], region[2:]), 2)
            ious = compute_iou(box.clip(common_min, common_max), boxes[neighbors].clip(common_min, common_max))
            duplicates = neighbors[ious > iou_threshold]
            is_unmerged[duplicates] = False
            contributors = duplicates[scores[duplicates] >= MIN_MERGE_SCORE_RATIO * scores[index]]
            if not is_incomplete or not len(contributors):
                break
            complete_indices = contributors[~is_truncated[contributors]]
            if len(complete_indices):  # one region contains the whole object
                box = boxes[complete_indices[0]]
                region = regions[complete_indices[0]]
                is_incomplete = False
            else:  # the union of the parts may continue in another tile
                box = _compute_enclosing_box(box, boxes[contributors])
                region = _compute_enclosing_box(region, regions[contributors])
        kept_indices.append(index)
        merged_boxes.append(box)
    return kept_indices, merged_boxes


def _compute_enclosing_box(box: np.ndarray, other_boxes: np.ndarray) -> np.ndarray:
    top_left = np.minimum(box[:2], other_boxes[:, :2].min(0))
    bottom_right = np.maximum(box[2:], other_boxes[:, 2:].max(0))
    return np.concatenate([top_left, bottom_right])
