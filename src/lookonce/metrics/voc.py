"""Average precision by the rules of the PASCAL VOC devkit."""

from dataclasses import dataclass

import numpy as np

from lookonce.metrics.tables import GroundTruth, Predictions, find_best_overlaps

MATCH_IOU = 0.5  # inclusive, as in the devkit


@dataclass(frozen=True)
class Matches:
    """The outcome of each of N predictions."""

    predictions: Predictions  # by descending score
    is_true_positive: np.ndarray  # (N,) bool
    is_counted: np.ndarray  # (N,) bool; False if it matches a difficult object or a crowd
    truth_indices: np.ndarray  # (N,) int: the object of its class that it overlaps most, or -1
    overlaps: np.ndarray  # (N,) float: the IoU with that object


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """One class's precision and recall after each prediction, by descending score."""

    precision: np.ndarray
    recall: np.ndarray

    def compute_eleven_point_ap(self) -> float:
        """VOC2007: the mean, over the recalls 0, 0.1 ... 1, of the highest precision at that recall or above."""
        return float(np.mean([self.precision[self.recall >= tenth / 10].max(initial=0) for tenth in range(11)]))

    def compute_all_point_ap(self) -> float:
        """VOC2010 and later: the area under the curve's monotonic envelope."""
        envelope = np.maximum.accumulate(self.precision[::-1])[::-1]
        return float(envelope @ np.diff(self.recall, prepend=0))


def match_predictions(predictions: Predictions, ground_truth: GroundTruth, class_count: int) -> Matches:
    """Match each prediction to the object that it overlaps most. Only the best match of an object is correct."""
    predictions = predictions.sort_by_score()
    keys = (table.image_indices * class_count + table.class_ids for table in (predictions, ground_truth))
    truth_indices, overlaps = find_best_overlaps(predictions, ground_truth, *keys)
    matched_rows = np.flatnonzero(overlaps >= MATCH_IOU)
    is_counted = np.ones(len(predictions), bool)
    is_counted[matched_rows] = ~ground_truth.ignored[truth_indices[matched_rows]]
    is_first_match = np.zeros(len(predictions), bool)
    is_first_match[matched_rows[np.unique(truth_indices[matched_rows], return_index=True)[1]]] = True
    return Matches(predictions, is_first_match & is_counted, is_counted, truth_indices, overlaps)


def count_objects(ground_truth: GroundTruth, class_count: int) -> np.ndarray:
    """Return (class_count,) the number of objects that are not ignored."""
    return np.bincount(ground_truth.class_ids[~ground_truth.ignored], minlength=class_count)


def compute_curves(matches: Matches, ground_truth: GroundTruth, class_count: int) -> dict[int, PrecisionRecallCurve]:
    """Return the curve of each class id that has an object."""
    class_ids = matches.predictions.class_ids[matches.is_counted]
    is_true_positive = matches.is_true_positive[matches.is_counted][np.argsort(class_ids, kind="stable")]
    outcomes_by_class = np.split(is_true_positive, np.cumsum(np.bincount(class_ids, minlength=class_count)))
    curves = {}
    for class_id, object_count in enumerate(count_objects(ground_truth, class_count).tolist()):
        if object_count:
            true_positives = np.cumsum(outcomes_by_class[class_id])
            precision = true_positives / np.arange(1, len(true_positives) + 1)
            curves[class_id] = PrecisionRecallCurve(precision, true_positives / object_count)
    return curves
