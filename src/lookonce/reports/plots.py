"""Line plots, as the numbers that the `line_plot` macro draws in SVG."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

COLUMN_COUNT = 265  # the width of the plot area in SVG units


@dataclass(frozen=True)
class LinePlot:
    """`lines` has the points of each named line, as (x, y) in fractions of the axes."""

    title: str
    x_label: str
    x_ticks: list[str]
    y_ticks: list[str]
    lines: dict[str, list[list[float]]]


def create_line_plot(
    title: str,
    x_label: str,
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]],
    y_max: float | None = None,
    x_max: float | None = None,
) -> LinePlot:
    """Plot `lines`, each as (xs, ys) with ascending xs. The axes start at 0, and by default end past the data."""
    points_by_name = {name: np.column_stack(line).astype(float) for name, line in lines.items()}
    points_by_name = {name: points[np.isfinite(points).all(1)] for name, points in points_by_name.items()}
    maxima = np.max([points.max(0, initial=0) for points in points_by_name.values()] or [np.zeros(2)], 0)
    limits = np.array([x_max or _round_up(maxima[0]), y_max or _round_up(maxima[1])])
    x_ticks, y_ticks = ([f"{limit * fifth / 5:.4g}" for fifth in range(6)] for limit in limits)
    scaled_lines = {name: _decimate_line(points / limits).round(4).tolist() for name, points in points_by_name.items()}
    return LinePlot(title, x_label, x_ticks, y_ticks, scaled_lines)


def _decimate_line(points: np.ndarray) -> np.ndarray:
    """Keep the first, last, lowest and highest of `points` (N, 2) in each column, which draw the same line."""
    columns = np.floor(points[:, 0] * COLUMN_COUNT)
    is_boundary = np.diff(columns, prepend=np.nan, append=np.nan) != 0
    is_kept = is_boundary[:-1] | is_boundary[1:]
    is_kept[np.lexsort((points[:, 1], columns))[is_kept]] = True
    return points[is_kept]


def _round_up(value: float) -> float:
    if value <= 0:
        return 1
    power = 10 ** math.floor(math.log10(value))
    return next(power * step for step in (1, 1.5, 2, 2.5, 3, 4, 5, 7.5, 10, 15) if power * step >= value)
