"""The loss of the dense networks: binary cross-entropy against IoU-aware scores, and GIoU on the boxes."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lookonce.core.boxes import EPSILON, compute_area, compute_intersection
from lookonce.models.base import Targets
from lookonce.models.dense.assigner import assign_targets

BOX_WEIGHT = 8.0


def compute_detection_loss(boxes: Tensor, logits: Tensor, targets: Targets, size: int) -> dict[str, Tensor]:
    """Return the terms "box" and "classes", each divided by the sum of the target scores.

    Args:
        boxes: (N, K, 4), the predicted corners in input pixels.
        logits: (N, K, C), the predicted class logits.
        targets: The objects of the batch.
        size: The input side in pixels.
    """
    cell_indices, is_assigned, quality = assign_targets(boxes, logits, targets, size)
    image_indices = targets.image_indices[:, None]
    box_loss = _sum_box_loss(boxes[image_indices, cell_indices], targets.boxes[:, None], quality)

    # The cross-entropy of a logit x and a target t is softplus(x) - t * x. As t is 0 outside the assigned cells, the
    # (N, K, C) target tensor is never built.
    logits = logits.float()
    background_loss = F.softplus(logits).sum(1)  # (N, C)
    assigned_logits = logits[image_indices, cell_indices]  # (M, TOP_K, C)
    is_true_class = targets.class_ids[:, None] == torch.arange(logits.shape[2], device=logits.device)
    class_loss = -(assigned_logits * quality[..., None] * is_true_class[:, None]).sum()
    if targets.class_mask is not None:
        background_loss = background_loss * targets.class_mask
        # An annotated object is known not to be of another class, even one that its dataset does not annotate.
        is_unmasked = is_assigned[..., None] & ~targets.class_mask[image_indices]
        class_loss = class_loss + (F.softplus(assigned_logits) * is_unmasked).sum()
    normalizer = quality.sum().clamp(min=1)
    return {"box": box_loss / normalizer, "classes": (background_loss.sum() + class_loss) / normalizer}


def compute_soft_target_loss(boxes: Tensor, logits: Tensor, teacher_boxes: Tensor, teacher_scores: Tensor) -> Tensor:
    """Return the same loss as one scalar, with a teacher's output as the target of every cell.

    Both boxes are (N, K, 4), in input pixels. `logits` and `teacher_scores` are (N, K, C).
    """
    teacher_scores = teacher_scores.float()
    cell_weights = teacher_scores.amax(2)
    class_loss = F.binary_cross_entropy_with_logits(logits.float(), teacher_scores, reduction="sum")
    return (_sum_box_loss(boxes, teacher_boxes, cell_weights) + class_loss) / cell_weights.sum().clamp(min=1)


def _sum_box_loss(boxes: Tensor, target_boxes: Tensor, weights: Tensor) -> Tensor:
    return BOX_WEIGHT * ((1 - _compute_giou(boxes, target_boxes)) * weights).sum()


def _compute_giou(boxes_a: Tensor, boxes_b: Tensor) -> Tensor:
    """Return the generalized IoU, which has a gradient for disjoint boxes too."""
    intersection = compute_intersection(boxes_a, boxes_b)
    union = compute_area(boxes_a) + compute_area(boxes_b) - intersection
    hull_size = torch.maximum(boxes_a[..., 2:], boxes_b[..., 2:]) - torch.minimum(boxes_a[..., :2], boxes_b[..., :2])
    hull_area = hull_size[..., 0] * hull_size[..., 1]
    return intersection / (union + EPSILON) - (hull_area - union) / (hull_area + EPSILON)
