import numpy as np
import pytest

from lookonce.core.boxes import compute_iou
from lookonce.inference.postprocessing import PostProcessor, resolve_class_ids
from tests.helpers import generate_random_boxes

CLASS_NAMES = ("a", "b", "c")


def select_reference(boxes, scores, postprocessor):
    """Return the kept (anchor index, class id) pairs, by the definition of greedy NMS."""
    candidates = [pair for pair in np.ndindex(scores.shape) if scores[pair] > postprocessor.score]
    if postprocessor.class_mask is not None:
        candidates = [pair for pair in candidates if postprocessor.class_mask[pair[1]]]
    kept = []
    for anchor, class_id in sorted(candidates, key=lambda pair: -scores[pair])[: postprocessor.max_candidates]:
        rivals = [other for other, other_class in kept if postprocessor.agnostic or other_class == class_id]
        if not (compute_iou(boxes[anchor], boxes[rivals]) > postprocessor.iou).any():
            kept.append((anchor, class_id))
    return kept


@pytest.mark.parametrize("seed", range(24))
def test_selection_equals_reference(seed):
    rng = np.random.default_rng(seed)
    boxes = (generate_random_boxes(rng, 60) - 0.5).astype(np.float32)
    scores = rng.random((60, 3), np.float32) ** 4
    postprocessor = PostProcessor(CLASS_NAMES, max_candidates=10 if seed % 4 == 3 else None).apply_overrides(
        rng.uniform(0, 0.9), rng.uniform(0.1, 0.7), "a,c" if seed % 3 == 0 else None, agnostic=seed % 2 == 0
    )
    actual = postprocessor.select_detections(boxes, scores, (128, 112), width=256, height=336)
    boxes = boxes.clip(0, [128, 112, 128, 112])
    anchors, class_ids = np.transpose(select_reference(boxes, scores, postprocessor))
    assert actual.class_ids.tolist() == class_ids.tolist()
    assert actual.scores.tolist() == scores[anchors, class_ids].tolist()
    assert np.allclose(actual.boxes, boxes[anchors] * [2, 3, 2, 3], atol=1e-3)


def test_empty_and_non_finite_boxes_are_discarded():
    boxes = np.array([[5, 5, 5, 9], [200, 0, 300, 9], [np.nan, 0, 9, 9], [1, 1, 9, 9]], np.float32)
    scores = np.tile(np.float32([0.9, np.nan, 0]), (4, 1))
    actual = PostProcessor(CLASS_NAMES).select_detections(boxes, scores, 128, 128, 128)
    assert actual.boxes.tolist() == [[1, 1, 9, 9]]


def test_numeric_class_name_has_priority_only_for_strings():
    assert resolve_class_ids(["1", 1], ["1", "2"]) == [0, 1]
