"""The ground truth and the predictions of a whole split as flat columns, and the overlaps between them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from lookonce.core.boxes import compute_ioa, compute_iou

MAX_PAIRS_PER_BATCH = 1 << 19  # bounds the memory for crowded images


@dataclass(frozen=True)
class BoxTable:
    """Columns of equal length N. An index array or a mask selects rows."""

    image_indices: np.ndarray  # (N,) int, into the split's samples
    class_ids: np.ndarray  # (N,) int, into the dataset's classes
    boxes: np.ndarray  # (N, 4) float64, as (x0, y0, x1, y1) in pixels

    def __len__(self) -> int:
        return len(self.image_indices)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))


@dataclass(frozen=True)
class Predictions(BoxTable):
    """Detections, with `scores` (N,) float64."""

    scores: np.ndarray

    @staticmethod
    def concatenate(parts: Sequence[Predictions]) -> Predictions:
        """Return the rows of all `parts`, of which there may be none."""
        empty = Predictions(np.zeros(0, int), np.zeros(0, int), np.zeros((0, 4)), np.zeros(0))
        names = [column.name for column in fields(empty)]
        return Predictions(*(np.concatenate([getattr(part, name) for part in (empty, *parts)]) for name in names))

    def sort_by_score(self) -> Predictions:
        """Return the rows by descending score. Ties are ordered by image, and then stay in their order."""
        return self[np.lexsort((self.image_indices, -self.scores))]


@dataclass(frozen=True)
class GroundTruth(BoxTable):
    """Annotated objects."""

    difficult: np.ndarray  # (N,) bool
    crowd: np.ndarray  # (N,) bool
    areas: np.ndarray  # (N,) float64

    @property
    def ignored(self) -> np.ndarray:
        """(N,) bool: objects that are never a false negative, and whose detections are not counted."""
        return self.difficult | self.crowd


def find_best_overlaps(
    predictions: Predictions, ground_truth: GroundTruth, prediction_keys: np.ndarray, truth_keys: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each prediction, the object with the same key that it overlaps most (or -1), and their IoU."""
    best_indices = np.full(len(predictions), -1)
    best_overlaps = np.zeros(len(predictions))
    for rows, pair_counts, truth_indices in _iterate_pairs(prediction_keys, truth_keys):
        predicted_boxes = predictions.boxes[np.repeat(rows, pair_counts)]
        true_boxes = ground_truth.boxes[truth_indices]
        overlaps = compute_iou(predicted_boxes, true_boxes)
        if (is_crowd := ground_truth.crowd[truth_indices]).any():  # a crowd never outranks an object that matches
            overlaps[is_crowd] = compute_ioa(predicted_boxes[is_crowd], true_boxes[is_crowd]).clip(max=0.5)
        starts = np.cumsum(pair_counts) - pair_counts
        best_overlaps[rows] = np.maximum.reduceat(overlaps, starts)
        maxima = np.flatnonzero(overlaps == np.repeat(best_overlaps[rows], pair_counts))
        best_indices[rows] = truth_indices[maxima[np.searchsorted(maxima, starts)]]  # the first, as in the devkit
    return best_indices, best_overlaps


def _iterate_pairs(keys: np.ndarray, truth_keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield batches of prediction rows, the number of objects with the key of each, and those objects' indices."""
    order = np.argsort(truth_keys, kind="stable")
    sorted_keys = truth_keys[order]
    starts = np.searchsorted(sorted_keys, keys, "left")
    pair_counts = np.searchsorted(sorted_keys, keys, "right") - starts
    paired_rows = np.flatnonzero(pair_counts)
    batch_indices = np.cumsum(pair_counts[paired_rows]) // MAX_PAIRS_PER_BATCH
    for rows in np.split(paired_rows, np.flatnonzero(np.diff(batch_indices)) + 1) if len(paired_rows) else ():
        counts = pair_counts[rows]
        offsets = np.repeat(starts[rows] - (np.cumsum(counts) - counts), counts)
        yield rows, counts, order[offsets + np.arange(counts.sum())]
