import numpy as np
import pytest

from lookonce.core.errors import LookonceError
from lookonce.labeling import thresholds
from tests.helpers import make_detections

BOX = [0, 0, 10, 10]


@pytest.mark.parametrize("seed", range(10))
def test_otsu_threshold_minimizes_variance(seed):
    scores = np.random.default_rng(seed).beta(0.5, 2, 40)

    def compute_variance(threshold):
        return sum(len(group) * group.var() for group in (scores[scores <= threshold], scores[scores > threshold]))

    expected = min(map(compute_variance, np.sort(scores)[:-1]))
    assert compute_variance(thresholds.compute_otsu_threshold(scores)) == pytest.approx(expected)


def test_each_class_gets_its_own_threshold():
    candidates = [make_detections([BOX] * 4, [0.4, 0.1, 0.22, 0.02], [0, 0, 1, 1])] * 5
    assert thresholds.select_thresholds(candidates, 3).regular.tolist() == [0.25, 0.12, thresholds.CREDIBLE_SCORE]


@pytest.mark.parametrize(("scores", "expected_count"), [([0.9, 0.5], 2), ([0.18, 0.12], 0)], ids=["objects", "noise"])
def test_uniform_scores_are_not_split(scores, expected_count):
    candidates = make_detections([BOX, [20, 20, 30, 30]], scores)
    assert len(thresholds.select_labels(candidates, thresholds.select_thresholds([candidates], 2))) == expected_count


@pytest.mark.parametrize(("score", "expected_scores"), [(None, [0.25]), (0.3, [])])
def test_best_candidate_has_lower_threshold_unless_score_is_given(score, expected_scores):
    weak_candidates = make_detections([BOX, [20, 20, 30, 30]], [0.25, 0.2])
    selected = thresholds.select_thresholds([make_detections([BOX], [0.9]), weak_candidates], 2, score)
    assert thresholds.select_labels(weak_candidates, selected).scores.tolist() == expected_scores


@pytest.mark.parametrize(("score", "expected_count"), [(None, 2), (0.25, 3)])
def test_candidate_far_below_best_of_its_class_is_dropped_unless_score_is_given(score, expected_count):
    candidates = make_detections([BOX, [20, 20, 30, 30], [40, 40, 50, 50]], [0.9, 0.4, 0.3], [0, 0, 1])
    labels = thresholds.select_labels(candidates, thresholds.select_thresholds([candidates], 2, score))
    assert len(labels) == expected_count
    assert labels.class_ids[-1] == 1


@pytest.mark.parametrize("credible_scores", [[0.25] * 6, [0.6]], ids=["frequent", "confident"])
def test_credibility_needs_frequent_or_confident_scores(credible_scores):
    candidates = [make_detections([BOX], [score]) for score in [0.15] * 96 + [0.3] * 4]
    with pytest.raises(LookonceError, match="4 of 100 images"):
        thresholds.check_credibility(candidates)
    thresholds.check_credibility(candidates + [make_detections([BOX], [score]) for score in credible_scores])


def test_weak_parts_and_groups_are_dropped():
    boxes = np.array([[0, 0, 0.5, 0.5], [0, 0, 0.1, 0.1], [0, 0, 1, 1], [0.2, 0.2, 0.3, 0.3], [0.4, 0.4, 0.5, 0.5]])
    scores = np.array([[0.8, 0], [0.2, 0], [0.2, 0], [0.6, 0], [0, 0.1]])
    candidates = thresholds.select_candidates(boxes, scores, ["a", "b"], 200, 100)
    np.testing.assert_allclose(candidates.boxes, [[0, 0, 100, 50], [40, 20, 60, 30], [80, 40, 100, 50]], atol=1e-4)


def test_object_gets_only_its_best_class():
    labels = thresholds.select_labels(
        make_detections([BOX, BOX], [0.4, 0.5], [0, 1]), thresholds.select_thresholds([], 2, 0.1)
    )
    assert labels.class_ids.tolist() == [1]


def test_borderline_and_rare_empty_images_are_least_certain():
    image_scores = [[0.9], [0.8, 0.02], [], [0.7, 0.19], [0.6]]
    candidates = [make_detections([BOX] * len(scores), scores) for scores in image_scores]
    assert np.argsort(
        -thresholds.compute_uncertainties(candidates, thresholds.select_thresholds([], 2, 0.2))
    ).tolist() == [3, 2, 4, 1, 0]
