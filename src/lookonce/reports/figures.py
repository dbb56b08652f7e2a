"""Thumbnails with boxes, as the values that the `figure_grid` macro draws."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import cv2
import numpy as np

from lookonce.core.errors import InputError
from lookonce.datasets.dataset import Sample
from lookonce.evaluation.scoring import collect_ground_truth
from lookonce.media.images import read_image
from lookonce.metrics import analysis, voc
from lookonce.metrics.tables import BoxTable, Predictions
from lookonce.reports.page import encode_data_url

FIGURE_SIZE = 480  # the longer side, in SVG units
MAX_BOXES = 300  # of each kind, in one figure

type BoxKind = Literal["truth", "ignored", "found", "missed", "false"]


class FigureBox(NamedTuple):
    """`corners` is (x0, y0, x1, y1) in the figure's units."""

    kind: BoxKind
    text: str
    corners: list[float]


@dataclass(frozen=True)
class Figure:
    """An image as a data URL, with boxes to draw over it. `width` and `height` are in SVG units."""

    caption: str
    url: str
    width: int
    height: int
    boxes: list[FigureBox]


def create_figure(
    sample: Sample,
    classes: Sequence[str],
    predictions: Predictions | None = None,
    note: str = "",
    resolution: int = FIGURE_SIZE,
) -> Figure | None:
    """Return a figure of `sample`, or None if its image is unreadable.

    Args:
        sample: The image. Without `predictions`, its objects are drawn.
        classes: The names of the class ids.
        predictions: The detections in this image. Boxes are then drawn as found, missed or false.
        note: Follows the file name in the caption.
        resolution: The longer side of the embedded image, in pixels.
    """
    figure = create_thumbnail(sample.path, resolution, note)
    if figure is None:
        return None
    ground_truth = collect_ground_truth([sample])
    tables: dict[BoxKind, BoxTable] = {"ignored": ground_truth[ground_truth.ignored]}
    if predictions is None:
        tables["truth"] = ground_truth[~ground_truth.ignored]
    else:
        predictions = replace(predictions, image_indices=np.zeros(len(predictions), int))
        matches = voc.match_predictions(predictions, ground_truth, len(classes))
        outcomes = analysis.classify_outcomes(matches, ground_truth, -np.inf)
        tables |= {"found": outcomes.true_positives, "missed": outcomes.false_negatives}
        tables["false"] = outcomes.false_positives
    scale = FIGURE_SIZE / max(sample.width, sample.height)
    for kind, table in tables.items():
        figure.boxes.extend(_convert_boxes(kind, table, classes, scale))
    return figure


def create_thumbnail(path: str, resolution: int, note: str = "") -> Figure | None:
    """Return a figure without boxes, or None if the image is unreadable."""
    try:
        image = read_image(path, min_size=resolution)
    except InputError:
        return None

    def scale_size(longer_side: int) -> tuple[int, int]:
        scale = longer_side / max(image.width, image.height)
        return max(1, round(image.width * scale)), max(1, round(image.height * scale))

    size = scale_size(min(resolution, max(image.width, image.height)))
    url = encode_data_url(cv2.resize(image.pixels, size, interpolation=cv2.INTER_AREA))
    return Figure(f"{os.path.basename(path)} {note}".strip(), url, *scale_size(FIGURE_SIZE), [])


def _convert_boxes(kind: BoxKind, table: BoxTable, classes: Sequence[str], scale: float) -> Iterable[FigureBox]:
    for row in range(min(len(table), MAX_BOXES)):
        score = f" {table.scores[row]:.2f}" if isinstance(table, Predictions) else ""
        yield FigureBox(kind, classes[table.class_ids[row]] + score, (table.boxes[row] * scale).round(1).tolist())
