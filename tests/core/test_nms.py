import numpy as np
import pytest
import torch
from torchvision import ops

from lookonce.core.nms import apply_nms
from tests.helpers import generate_random_boxes


@pytest.mark.parametrize("seed", range(40))
def test_apply_nms_matches_torchvision(seed):
    rng = np.random.default_rng(seed)
    box_count = int(rng.integers(0, 300))
    iou_threshold = float(rng.choice([0, 0.25, 0.5, 0.75, 1]))
    boxes = generate_random_boxes(rng, box_count)
    scores = rng.random(box_count)
    class_ids = rng.integers(0, 3, box_count)
    if seed % 2:  # equal scores, equal boxes, and IoUs exactly at the threshold
        boxes = np.floor(boxes / 20) * 20 + (0, 0, 20, 20)
        scores = scores.round(1)
    expected = []
    for class_id in range(3):
        indices = np.flatnonzero(class_ids == class_id)
        kept = ops.nms(torch.tensor(boxes[indices]), torch.tensor(scores[indices]), iou_threshold)
        expected += indices[kept.numpy()].tolist()
    expected.sort(key=lambda index: (-scores[index], index))
    assert apply_nms(boxes, scores, class_ids, iou_threshold).tolist() == expected


def test_apply_nms_with_no_boxes():
    assert apply_nms(np.zeros((0, 4)), np.zeros(0), np.zeros(0, int)).tolist() == []
