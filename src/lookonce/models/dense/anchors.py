"""The anchor points: the centers of the cells of the three grids.

The K cells of an image are ordered by level, from the finest, and then by row.
"""

import torch
from torch import Tensor

STRIDES = (8, 16, 32)


def compute_anchor_points(row_count: int, column_count: int, stride: int, device: torch.device) -> Tensor:
    """Return the cell centers of one grid, (row_count * column_count, 2) as (x, y) in input pixels."""
    y_values = (torch.arange(row_count, device=device).float() + 0.5) * stride
    x_values = (torch.arange(column_count, device=device).float() + 0.5) * stride
    y, x = torch.meshgrid(y_values, x_values, indexing="ij")
    return torch.stack([x, y], 2).view(-1, 2)
