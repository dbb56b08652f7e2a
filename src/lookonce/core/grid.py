"""YOLOv1's grid assignment: an object belongs to the cell that contains its center, and a cell holds one object."""

import numpy as np


def compute_cell_indices(centers: np.ndarray, grid_size: int) -> np.ndarray:
    """Map `centers` (N, 2), as (x, y) in image fractions, to cell indices (N, 2), as (column, row).

    A coordinate of 1.0 belongs to the last cell.
    """
    return np.floor(centers * grid_size).astype(int).clip(0, grid_size - 1)


def select_last_per_cell(centers: np.ndarray, grid_size: int) -> np.ndarray:
    """Return the indices into `centers` (N, 2) of the last object of each occupied cell, in row-major cell order."""
    flat_cell_indices = compute_cell_indices(centers, grid_size) @ (1, grid_size)
    _, reversed_indices = np.unique(flat_cell_indices[::-1], return_index=True)
    return len(centers) - 1 - reversed_indices
