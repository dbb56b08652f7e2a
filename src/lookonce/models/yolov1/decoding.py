"""Converts the network's output to boxes and scores (equation 1 of the paper)."""

from lookonce.core.arrays import Array, get_array_module
from lookonce.core.boxes import convert_cxcywh_to_xyxy
from lookonce.models.yolov1.targets import split_grid


def decode(output: Array, B: int = 2) -> tuple[Array, Array]:
    """Convert `output` (N, S, S, 5B + C) to corners (N, S*S*B, 4) in image fractions, and scores (N, S*S*B, C).

    The boxes are in row-major cell order, and the B boxes of a cell are adjacent.
    """
    xp = get_array_module(output)
    S = int(output.shape[1])
    slots, class_probabilities = split_grid(output, B)
    cell_indices = xp.arange(S, dtype=output.dtype, device=output.device)
    x = (slots[..., 0] + cell_indices[None, :, None]) / S  # the offset in the cell, plus the cell's column
    y = (slots[..., 1] + cell_indices[:, None, None]) / S
    size_roots = slots[..., 2:4]  # the network predicts the square roots of w and h
    boxes = convert_cxcywh_to_xyxy(xp.concat([x[..., None], y[..., None], size_roots * size_roots], -1))
    scores = slots[..., 4:] * class_probabilities[..., None, :]  # Pr(object) x IoU x Pr(class | object)
    return boxes.reshape(-1, S * S * B, 4), scores.reshape(-1, S * S * B, int(class_probabilities.shape[-1]))
