"""The five-term loss (equation 3 of the paper), for torch tensors or NumPy arrays."""

from typing import NamedTuple

from lookonce.core.arrays import Array, get_array_module, stop_gradient
from lookonce.core.boxes import compute_iou, convert_cxcywh_to_xyxy
from lookonce.models.yolov1.targets import split_grid

LAMBDA_COORD = 5.0
LAMBDA_NOOBJ = 0.5


class LossTerms(NamedTuple):
    """Each term is weighted, summed over the cells and averaged over the batch. The names are stored in metrics.csv."""

    centre: Array
    size: Array
    object: Array
    no_object: Array
    classes: Array

    @property
    def total(self) -> Array:
        return sum(self)


def loss(output: Array, targets: Array, B: int = 2) -> LossTerms:
    """Return the terms of the loss.

    Args:
        output: (N, S, S, 5B + C), with the square roots of w and h.
        targets: The same shape, with w and h.
        B: The number of boxes per cell.

    Raises:
        ValueError: The shapes differ, or do not have four axes.
    """
    if output.ndim != 4 or output.shape != targets.shape:
        raise ValueError(
            f"output and targets must both be (N, S, S, 5B + C), got {tuple(output.shape)} and {tuple(targets.shape)}"
        )
    slots, class_probabilities = split_grid(output, B)
    target_slots, target_classes = split_grid(targets, B)
    has_object = target_slots[..., 0, 4]  # (N, S, S)
    is_responsible, iou = find_responsible_boxes(output, targets, B)
    confidence = slots[..., 4]
    target_roots = get_array_module(output).sqrt(target_slots[..., 2:4])

    def sum_errors(mask: Array, squared_errors: Array) -> Array:
        return (mask * squared_errors).sum() / len(output)

    return LossTerms(
        centre=LAMBDA_COORD * sum_errors(is_responsible[..., None], (slots[..., :2] - target_slots[..., :2]) ** 2),
        size=LAMBDA_COORD * sum_errors(is_responsible[..., None], (slots[..., 2:4] - target_roots) ** 2),
        object=sum_errors(is_responsible, (confidence - iou) ** 2),
        no_object=LAMBDA_NOOBJ * sum_errors(~is_responsible, confidence**2),
        classes=sum_errors(has_object[..., None], (class_probabilities - target_classes) ** 2),
    )


def find_responsible_boxes(output: Array, targets: Array, B: int = 2) -> tuple[Array, Array]:
    """Return the mask of each object's responsible box, and each box's IoU with its cell's object; both (N, S, S, B).

    The IoU has no gradient, so that the confidence term changes only the confidence.
    """
    xp = get_array_module(output)
    S = output.shape[1]
    slots, _ = split_grid(stop_gradient(output), B)
    target_slots, _ = split_grid(targets, B)
    # Offsets are in cells and sizes are in image fractions. Dividing the offsets by S gives them one unit.
    boxes = xp.concat([slots[..., :2] / S, slots[..., 2:4] ** 2], -1)
    target_boxes = xp.concat([target_slots[..., :2] / S, target_slots[..., 2:4]], -1)
    iou = compute_iou(convert_cxcywh_to_xyxy(boxes), convert_cxcywh_to_xyxy(target_boxes))
    # If every IoU is 0, the nearest box is responsible, as in Darknet. argmax alone would always select box 0.
    squared_distance = ((boxes - target_boxes) ** 2).sum(-1)
    best_slot = xp.where((iou > 0).any(-1), iou.argmax(-1), squared_distance.argmin(-1))
    return (best_slot[..., None] == xp.arange(B, device=output.device)) & (target_slots[..., 4] > 0), iou
