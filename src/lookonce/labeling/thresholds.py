"""Reduces a model's outputs to candidates, and candidates to labels, with one score threshold per class."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lookonce.core.boxes import compute_ioa
from lookonce.core.detections import Detections
from lookonce.core.errors import LookonceError
from lookonce.core.nms import apply_nms
from lookonce.inference.postprocessing import PostProcessor

# These values were selected on PASCAL VOC trainval and COCO train2017.
MIN_CANDIDATE_SCORE = 0.01
MAX_CANDIDATE_COUNT = 2000  # per image, before NMS
SAME_CLASS_IOU = 0.4
CROSS_CLASS_IOU = 0.7
NESTED_IOA = 0.8
NESTED_SCORE_RATIO = 0.5
# Otsu's method splits any scores: the noise of an absent class, or the true objects of a very small dataset.
MIN_THRESHOLD = 0.1
MAX_THRESHOLD = 0.25
BEST_CANDIDATE_RATIO = 0.5
MIN_RELATIVE_SCORE = 0.5
# On COCO, the prompt of an absent class exceeds CREDIBLE_SCORE in 0.5% of images, and CONFIDENT_SCORE in 0.05%.
CREDIBLE_SCORE = 0.2
MIN_CREDIBLE_IMAGE_FRACTION = 0.05
CONFIDENT_SCORE = 0.4


class Thresholds(NamedTuple):
    """Score thresholds.

    Attributes:
        regular: (C,), for most candidates.
        best: (C,), for an image's best candidate of each class, which is seldom a duplicate or a part of an object.
        min_relative_score: The other candidates must also exceed this fraction of the best one's score.
    """

    regular: np.ndarray
    best: np.ndarray
    min_relative_score: float = 0.0

    def compute_ratios(self, candidates: Detections) -> np.ndarray:
        """Return (N,): each score over its threshold. `candidates` are one image's, by descending score."""
        class_ids, best_indices, inverse = np.unique(candidates.class_ids, return_index=True, return_inverse=True)
        best_scores = candidates.scores[best_indices[inverse]]
        thresholds = np.maximum(self.regular[candidates.class_ids], self.min_relative_score * best_scores)
        thresholds[best_indices] = self.best[class_ids]
        return candidates.scores / thresholds


def select_candidates(
    boxes: np.ndarray, scores: np.ndarray, class_names: Sequence[str], width: int, height: int
) -> Detections:
    """Return the candidates of one image, by descending score, in pixels.

    After NMS, a box is dropped if it is nested with a much higher-scoring box of its class, as a part or a group is.

    Args:
        boxes: (K, 4) as (x0, y0, x1, y1) in image fractions.
        scores: (K, C).
    """
    postprocessor = PostProcessor(class_names, MIN_CANDIDATE_SCORE, SAME_CLASS_IOU, max_candidates=MAX_CANDIDATE_COUNT)
    candidates = postprocessor.select_detections(boxes, scores, 1, width, height)
    ioas = compute_ioa(candidates.boxes[:, None], candidates.boxes)
    is_nested = np.maximum(ioas, ioas.T) >= NESTED_IOA
    is_same_class = candidates.class_ids[:, None] == candidates.class_ids
    is_weaker = candidates.scores < NESTED_SCORE_RATIO * candidates.scores[:, None]
    return candidates[~(is_nested & is_same_class & is_weaker).any(0)]


def select_thresholds(candidates: Sequence[Detections], class_count: int, score: float | None = None) -> Thresholds:
    """Select each class's thresholds from its scores over all images, unless `score` fixes them."""
    if score is not None:
        return Thresholds(np.full(class_count, score), np.full(class_count, score))
    scores = np.concatenate([image_candidates.scores for image_candidates in candidates])
    class_ids = np.concatenate([image_candidates.class_ids for image_candidates in candidates])
    otsu_thresholds = [compute_otsu_threshold(scores[class_ids == class_id]) for class_id in range(class_count)]
    is_credible = np.isin(range(class_count), class_ids[scores > CREDIBLE_SCORE])
    min_thresholds = np.where(is_credible, MIN_THRESHOLD, CREDIBLE_SCORE)
    regular = np.clip(otsu_thresholds, min_thresholds, MAX_THRESHOLD).round(3)
    return Thresholds(regular, np.maximum(BEST_CANDIDATE_RATIO * regular, min_thresholds), MIN_RELATIVE_SCORE)


def check_credibility(candidates: Sequence[Detections]) -> None:
    """Raise a LookonceError if the scores of all images are like those of classes that are absent."""
    max_scores = np.array([image_candidates.scores.max(initial=0) for image_candidates in candidates])
    is_credible = max_scores > CREDIBLE_SCORE
    if is_credible.mean() < MIN_CREDIBLE_IMAGE_FRACTION and max_scores.max() < CONFIDENT_SCORE:
        raise LookonceError(
            f"the model finds nothing credible: {is_credible.sum()} of {len(candidates)} images have a score above "
            f"{CREDIBLE_SCORE}, and the highest is {max_scores.max():.3f}. No dataset was written. Describe the "
            "objects differently in `classes`, as name=description, select another `model`, or set `score` to accept "
            "weak boxes"
        )


def compute_otsu_threshold(scores: np.ndarray) -> float:
    """Return the value that splits `scores` (N,) into the two groups with the least variance, or 0 if N < 2."""
    if len(scores) < 2:
        return 0.0
    scores = np.sort(scores).astype(np.float64)
    lower_counts = np.arange(1, len(scores))
    upper_counts = len(scores) - lower_counts
    lower_sums = np.cumsum(scores)[:-1]
    mean_differences = (scores.sum() - lower_sums) / upper_counts - lower_sums / lower_counts
    index = np.argmax(lower_counts * upper_counts * mean_differences**2)
    return float(scores[index : index + 2].mean())


def select_labels(candidates: Detections, thresholds: Thresholds) -> Detections:
    """Return the candidates above their class's threshold. An object that matches several classes gets the best."""
    labels = candidates[thresholds.compute_ratios(candidates) > 1]
    return labels[apply_nms(labels.boxes, labels.scores, np.zeros(len(labels), int), CROSS_CLASS_IOU)]


def compute_uncertainties(candidates: Sequence[Detections], thresholds: Thresholds) -> np.ndarray:
    """Return (N,) from 0 to 1: how close each image's nearest candidate is to its threshold, as a ratio.

    An image without labels is at least as uncertain as such images are rare, because it may be a miss.
    """
    ratios = [thresholds.compute_ratios(image_candidates) for image_candidates in candidates]
    uncertainties = np.array([np.minimum(ratio, 1 / ratio).max(initial=0) for ratio in ratios])
    has_labels = np.array([(ratio > 1).any() for ratio in ratios])
    return np.where(has_labels, uncertainties, np.maximum(uncertainties, has_labels.mean()))
