"""Encodes annotations as the target tensor (section 2 of the paper).

A cell holds B slots of (x, y, w, h, confidence), followed by C class probabilities.
"""

import numpy as np
from numpy.typing import ArrayLike

from lookonce.core.arrays import Array, get_array_module
from lookonce.core.grid import compute_cell_indices, select_last_per_cell


def encode_targets(boxes: ArrayLike, class_ids: ArrayLike, S: int = 7, B: int = 2, C: int = 20) -> np.ndarray:
    """Return the float32 target (S, S, 5B + C) of `boxes` (M, 4), as (cx, cy, w, h) in image fractions.

    Raises:
        ValueError: A coordinate or one of `class_ids` (M,) is out of range.
    """
    boxes = np.asarray(boxes).reshape(-1, 4)
    class_ids = np.asarray(class_ids).astype(int).reshape(-1)
    if len(boxes) != len(class_ids) or ((class_ids < 0) | (class_ids >= C)).any():
        raise ValueError(f"expected one class id from 0 to {C - 1} for each box")
    if not ((boxes >= 0) & (boxes <= 1 + 1e-6)).all():
        raise ValueError("expected boxes as (cx, cy, w, h), in fractions of the image from 0 to 1")

    kept_indices = select_last_per_cell(boxes[:, :2], S)  # a later object replaces an earlier one in the same cell
    boxes = boxes[kept_indices]
    class_ids = class_ids[kept_indices]
    cell_indices = compute_cell_indices(boxes[:, :2], S)
    columns, rows = cell_indices.T
    slots = np.column_stack([boxes[:, :2] * S - cell_indices, boxes[:, 2:], np.ones(len(boxes))])

    target = np.zeros((S, S, 5 * B + C), np.float32)
    target[rows, columns, : 5 * B] = np.tile(slots, B)
    target[rows, columns, 5 * B + class_ids] = 1
    return target


def split_grid(grid: Array, B: int) -> tuple[Array, Array]:
    """Split (N, S, S, 5B + C) into slots (N, S, S, B, 5) and class probabilities (N, S, S, C)."""
    return grid[..., : 5 * B].reshape(-1, *grid.shape[1:-1], B, 5), grid[..., 5 * B :]


def convert_target_to_output(target: Array, B: int = 2) -> Array:
    """Return the output of a perfect network: `target` (..., 5B + C), with the square roots of w and h."""
    output = target * 1  # copies an array or a tensor
    for slot_index in range(B):
        size_channels = slice(5 * slot_index + 2, 5 * slot_index + 4)
        output[..., size_channels] = get_array_module(target).sqrt(target[..., size_channels])
    return output
