"""Error analysis: the best threshold, false positives and negatives, confusions, and the paper's error types."""

from dataclasses import dataclass

import numpy as np

from lookonce.metrics.tables import GroundTruth, Predictions, find_best_overlaps
from lookonce.metrics.voc import MATCH_IOU, Matches, count_objects

ERROR_TYPES = ("correct", "localization", "similar", "other", "background")
BACKGROUND = -1
MIN_ERROR_IOU = 0.1
# From Hoiem et al. (2012), whose method section 4.2 of the YOLO paper follows, with COCO's spellings added.
_SIMILAR_CLASS_GROUPS = (
    {"aeroplane", "airplane", "bicycle", "boat", "bus", "car", "motorbike", "motorcycle", "train"},
    {"bird", "cat", "cow", "dog", "horse", "person", "sheep"},
    {"chair", "diningtable", "dining table", "sofa", "couch"},
    {"aeroplane", "airplane", "bird"},
)


@dataclass(frozen=True)
class OperatingPoint:
    """A score threshold, and the metrics of the predictions at or above it."""

    score: float
    f1: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Outcomes:
    """The predictions at or above a threshold, by descending score, and the objects that none of them matches."""

    true_positives: Predictions
    false_positives: Predictions
    false_negatives: GroundTruth


def find_best_f1(matches: Matches, ground_truth: GroundTruth) -> OperatingPoint:
    """Return the threshold, common to all classes, with the highest F1."""
    scores = matches.predictions.scores[matches.is_counted]
    true_positives = np.cumsum(matches.is_true_positive[matches.is_counted])
    object_count = int((~ground_truth.ignored).sum())
    if not len(scores) or not object_count:
        return OperatingPoint(0, 0, 0, 0)
    cut_rows = np.flatnonzero(np.diff(scores, append=-np.inf))  # a threshold cannot separate equal scores
    f1 = 2 * true_positives[cut_rows] / (cut_rows + 1 + object_count)
    row = int(cut_rows[f1.argmax()])
    match_count = int(true_positives[row])
    return OperatingPoint(float(scores[row]), float(f1.max()), match_count / (row + 1), match_count / object_count)


def classify_outcomes(matches: Matches, ground_truth: GroundTruth, min_score: float) -> Outcomes:
    """Return the true positives, false positives and false negatives at the threshold `min_score`."""
    is_selected = matches.is_counted & (matches.predictions.scores >= min_score)
    is_missed = ~ground_truth.ignored
    is_missed[matches.truth_indices[is_selected & matches.is_true_positive]] = False
    return Outcomes(
        matches.predictions[is_selected & matches.is_true_positive],
        matches.predictions[is_selected & ~matches.is_true_positive],
        ground_truth[is_missed],
    )


def count_confusions(outcomes: Outcomes) -> dict[tuple[int, int], int]:
    """Return the count of each (true class id, predicted class id). Either may be BACKGROUND."""
    false_positives = outcomes.false_positives
    missed = outcomes.false_negatives
    truth_indices, overlaps = find_best_overlaps(
        false_positives, missed, false_positives.image_indices, missed.image_indices
    )
    confused_rows = np.flatnonzero(overlaps >= MATCH_IOU)
    confused_objects, first_rows = np.unique(truth_indices[confused_rows], return_index=True)
    true_class_ids = np.full(len(false_positives), BACKGROUND)
    true_class_ids[confused_rows[first_rows]] = missed.class_ids[confused_objects]
    undetected_class_ids = np.delete(missed.class_ids, confused_objects)

    pairs = np.hstack(
        [
            [outcomes.true_positives.class_ids] * 2,
            [true_class_ids, false_positives.class_ids],
            [undetected_class_ids, np.full_like(undetected_class_ids, BACKGROUND)],
        ]
    )
    cells, counts = np.unique(pairs, axis=1, return_counts=True)
    return dict(zip(map(tuple, cells.T.tolist()), counts.tolist(), strict=True))


def compute_error_types(matches: Matches, ground_truth: GroundTruth, classes: list[str]) -> dict[str, float]:
    """Figure 4 of the paper: the share of each type among a class's top N detections, for N objects, averaged."""
    object_counts = count_objects(ground_truth, len(classes))
    rows = np.flatnonzero(matches.is_counted)
    rows = rows[np.argsort(matches.predictions.class_ids[rows], kind="stable")]
    class_ids = matches.predictions.class_ids[rows]
    ranks = np.arange(len(rows)) - np.searchsorted(class_ids, class_ids)
    rows = rows[ranks < object_counts[class_ids]]
    predictions = matches.predictions[rows]

    overlaps_similar_class = np.zeros(len(rows), bool)
    for group in _SIMILAR_CLASS_GROUPS:
        is_member = np.array([name.lower() in group for name in classes])
        overlaps_group = _overlap_any_object(predictions, ground_truth[is_member[ground_truth.class_ids]])
        overlaps_similar_class |= is_member[predictions.class_ids] & overlaps_group
    conditions = [
        matches.is_true_positive[rows],
        matches.overlaps[rows] > MIN_ERROR_IOU,  # includes duplicates
        overlaps_similar_class,
        _overlap_any_object(predictions, ground_truth),
    ]
    counts = np.zeros((len(classes), len(ERROR_TYPES)))
    np.add.at(counts, (predictions.class_ids, np.select(conditions, range(4), default=4)), 1)
    counts = counts[counts.any(1)]
    shares = (counts / counts.sum(1, keepdims=True)).sum(0) / max(1, len(counts))
    return dict(zip(ERROR_TYPES, shares.tolist(), strict=True))


def _overlap_any_object(predictions: Predictions, ground_truth: GroundTruth) -> np.ndarray:
    _, overlaps = find_best_overlaps(predictions, ground_truth, predictions.image_indices, ground_truth.image_indices)
    return overlaps > MIN_ERROR_IOU
