"""Task-aligned assignment of cells to objects (Feng et al., "TOOD", 2021).

No shape depends on a tensor's values, so nothing blocks on the device. Time and memory are linear in the object count.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lookonce.core.boxes import compute_iou, convert_xyxy_to_cxcywh
from lookonce.models.base import Targets
from lookonce.models.dense.anchors import STRIDES

TOP_K = 10  # cells per object, at most
WINDOW_SIZE = 7  # the candidates on each level are this many cells per side, around the object's center
MIN_HALF_SIZE = 6.0  # pixels; a smaller object is enlarged to this, so that it contains a stride-8 anchor point


class Assignment(NamedTuple):
    """The TOP_K best cells of each of M objects. No cell is assigned twice.

    Attributes:
        cell_indices: (M, TOP_K), indices into the K cells of the object's image.
        is_assigned: (M, TOP_K) bool. False for a cell that is outside the object or assigned to another.
        quality: (M, TOP_K), the target score, or 0 if not assigned. An object's maximum is its best IoU.
    """

    cell_indices: Tensor
    is_assigned: Tensor
    quality: Tensor


@torch.no_grad()
def assign_targets(boxes: Tensor, logits: Tensor, targets: Targets, size: int) -> Assignment:
    """Assign to each object the cells inside it that have the highest alignment, score ** 0.5 * IoU ** 6.

    Args:
        boxes: (N, K, 4), the predicted corners in input pixels.
        logits: (N, K, C), the predicted class logits.
        targets: The objects of the batch.
        size: The input side in pixels, a multiple of 32 from 64.
    """
    cell_indices, is_inside = _get_candidate_cells(targets.boxes, size)
    image_indices = targets.image_indices[:, None]
    iou = compute_iou(targets.boxes[:, None], boxes[image_indices, cell_indices]).clamp(min=1e-3)
    score = logits[image_indices, cell_indices, targets.class_ids[:, None]].float().sigmoid().clamp(min=1e-9)
    alignment, top_indices = (score.sqrt() * iou**6 * is_inside).topk(TOP_K, 1)
    cell_indices = cell_indices.gather(1, top_indices)
    iou = iou.gather(1, top_indices)

    # A contested cell goes to the highest IoU. An object's best cell has priority, so that crowded objects get one.
    is_candidate = alignment > 0
    priority = (iou + (torch.arange(TOP_K, device=iou.device) == 0)) * is_candidate
    batch_cell_indices = image_indices * boxes.shape[1] + cell_indices
    batch_cell_count = boxes.shape[0] * boxes.shape[1]
    has_top_priority = _is_group_maximum(priority, batch_cell_indices, batch_cell_count) & is_candidate
    object_numbers = torch.arange(1, len(iou) + 1, dtype=torch.int32, device=iou.device)[:, None]  # breaks ties
    is_assigned = _is_group_maximum(object_numbers * has_top_priority, batch_cell_indices, batch_cell_count)
    is_assigned &= has_top_priority

    alignment = alignment * is_assigned
    best_iou = (iou * is_assigned).amax(1, keepdim=True)
    quality = alignment / alignment.amax(1, keepdim=True).clamp(min=1e-30) * best_iou
    return Assignment(cell_indices, is_assigned, quality)


def _get_candidate_cells(target_boxes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the cell indices (M, candidates), and whether each cell's anchor point is inside its object."""
    centers, box_sizes = convert_xyxy_to_cxcywh(target_boxes)[:, None].split(2, 2)
    half_sizes = (box_sizes / 2).clamp(min=MIN_HALF_SIZE)
    cell_indices, is_inside = [], []
    level_offset = 0
    for stride in STRIDES:
        grid_size = size // stride
        window_size = min(WINDOW_SIZE, grid_size)
        window_indices = torch.arange(window_size**2, device=target_boxes.device)
        window_origins = ((centers / stride).long() - window_size // 2).clamp(0, grid_size - window_size)
        positions = window_origins + torch.stack([window_indices % window_size, window_indices // window_size], 1)
        cell_indices.append(level_offset + positions[..., 1] * grid_size + positions[..., 0])
        is_inside.append((((positions + 0.5) * stride - centers).abs() < half_sizes).all(2))
        level_offset += grid_size**2
    return torch.cat(cell_indices, 1), torch.cat(is_inside, 1)


def _is_group_maximum(values: Tensor, group_indices: Tensor, group_count: int) -> Tensor:
    """Return whether each non-negative value is the maximum of those with the same group index."""
    maxima = values.new_zeros(group_count).scatter_reduce(0, group_indices.flatten(), values.flatten(), "amax")
    return maxima[group_indices] == values
