"""VOC's AP, and the error analysis that builds on its matching."""

import numpy as np
import pytest

from lookonce.metrics import analysis, voc
from lookonce.metrics.tables import GroundTruth, Predictions
from tests.helpers import generate_random_boxes


def compute_devkit_curve(predictions, ground_truth):
    """VOCevaldet.m for one class, as a plain loop."""
    matched_indices = set()
    outcomes = []
    for row in sorted(range(len(predictions)), key=lambda row: -predictions.scores[row]):
        best_iou = 0
        best_index = None
        for index in np.flatnonzero(ground_truth.image_indices == predictions.image_indices[row]):
            a = predictions.boxes[row]
            b = ground_truth.boxes[index]
            intersection = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
            iou = intersection / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - intersection)
            if iou > best_iou:
                best_iou = iou
                best_index = index
        if best_iou < 0.5:
            outcomes.append(0)
        elif not ground_truth.difficult[best_index]:
            outcomes.append(int(best_index not in matched_indices))
            matched_indices.add(best_index)
    true_positives = np.cumsum(outcomes)
    return true_positives / np.arange(1, len(outcomes) + 1), true_positives / (~ground_truth.difficult).sum()


def make_ground_truth(image_indices, class_ids, boxes, difficult):
    count = len(boxes)
    return GroundTruth(
        np.array(image_indices), np.array(class_ids), boxes, difficult, np.zeros(count, bool), np.zeros(count)
    )


@pytest.mark.parametrize("seed", range(10))
def test_curves_equal_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    boxes = generate_random_boxes(rng, 40)
    ground_truth = make_ground_truth(rng.integers(0, 4, 40), rng.integers(0, 2, 40), boxes, rng.random(40) < 0.2)
    targets = ground_truth[rng.integers(0, 40, 120)]
    shifted_boxes = targets.boxes + rng.uniform(0, 4, (120, 1))
    predictions = Predictions(targets.image_indices, targets.class_ids, shifted_boxes, rng.random(120))
    curves = voc.compute_curves(voc.match_predictions(predictions, ground_truth, 2), ground_truth, 2)
    for class_id in (0, 1):
        expected = compute_devkit_curve(*(table[table.class_ids == class_id] for table in (predictions, ground_truth)))
        assert np.allclose((curves[class_id].precision, curves[class_id].recall), expected)


def test_average_precision_of_a_known_curve():
    curve = voc.PrecisionRecallCurve(precision=np.array([1, 1 / 2, 2 / 3]), recall=np.array([0.25, 0.25, 0.5]))
    assert curve.compute_eleven_point_ap() == pytest.approx((3 * 1 + 3 * 2 / 3) / 11)
    assert curve.compute_all_point_ap() == pytest.approx(0.25 * 1 + 0.25 * 2 / 3)


def test_error_analysis_with_one_detection_of_each_type():
    boxes = np.array([[0, 0, 10, 10.0]]) + 100 * np.arange(8)[:, None]
    ground_truth = make_ground_truth([0] * 7, [0, 0, 0, 0, 0, 1, 2], boxes[:7], np.zeros(7, bool))
    predicted_boxes = np.array([boxes[0], boxes[1] + 4, boxes[5], boxes[6], boxes[7]])
    predictions = Predictions(np.zeros(5, int), np.zeros(5, int), predicted_boxes, np.linspace(0.9, 0.5, 5))
    matches = voc.match_predictions(predictions, ground_truth, 3)
    assert list(analysis.compute_error_types(matches, ground_truth, ["cat", "dog", "sofa"]).values()) == [0.2] * 5
    assert analysis.find_best_f1(matches, ground_truth) == analysis.OperatingPoint(0.9, 2 / 8, 1, 1 / 7)
    confusions = analysis.count_confusions(analysis.classify_outcomes(matches, ground_truth, 0))
    assert confusions == {(0, 0): 1, (1, 0): 1, (2, 0): 1, (-1, 0): 2, (0, -1): 4}
