"""Per-class non-maximum suppression."""

import cv2
import numpy as np


def apply_nms(boxes: np.ndarray, scores: np.ndarray, class_ids: np.ndarray, iou_threshold: float = 0.5) -> np.ndarray:
    """Keep the highest-scoring box of each class, discard the boxes that overlap it, and repeat.

    Args:
        boxes: (N, 4) as (x0, y0, x1, y1), each with a positive area.
        scores: (N,).
        class_ids: (N,). Boxes of different classes never suppress each other.
        iou_threshold: A box is discarded if its IoU with a kept box is greater than this.

    Returns:
        The indices of the kept boxes, by descending score. Equal scores keep their input order.
    """
    order = np.argsort(-scores, kind="stable")
    if len(order) < 2 or iou_threshold >= 1:  # no box can be discarded
        return order
    xywh_boxes = boxes[order].astype(np.float64)
    xywh_boxes[:, 2:] -= xywh_boxes[:, :2]
    # OpenCV's sort is stable, so uniform scores preserve `order`, even where the real scores are not positive.
    uniform_scores = np.ones(len(order), np.float32)
    sorted_class_ids = class_ids[order]
    keep_mask = np.zeros(len(order), bool)
    for class_id in set(sorted_class_ids.tolist()):
        indices = (sorted_class_ids == class_id).nonzero()[0]
        kept = cv2.dnn.NMSBoxes(xywh_boxes[indices], uniform_scores[: len(indices)], 0, iou_threshold)  # type: ignore[arg-type]
        keep_mask[indices[kept]] = True
    return order[keep_mask]
