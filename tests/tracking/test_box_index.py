import numpy as np
import pytest

from lookonce.core.boxes import compute_iou
from lookonce.tracking.box_index import BoxIndex
from tests.helpers import generate_random_boxes


@pytest.mark.parametrize("buffer_fraction", [0, 0.3])
@pytest.mark.parametrize("min_iou", [0.05, 0.2, 0.7])
def test_overlaps_equal_those_of_all_pairs(min_iou, buffer_fraction):
    boxes = generate_random_boxes(np.random.default_rng(0), 200)
    boxes[:100, 1::2] = (0, 50)  # equal y intervals, where the bound on the distance in x is tight
    box_index = BoxIndex([*boxes.tolist(), [np.nan, 0, 50, 50], [5, 5, 5, 5]])
    for box in boxes:
        buffer = buffer_fraction * np.concatenate([box[:2] - box[2:], box[2:] - box[:2]])
        ious = compute_iou(boxes + buffer, box + buffer)
        expected = {index: iou for index, iou in enumerate(ious) if iou > min_iou}
        assert dict(box_index.find_overlaps(box.tolist(), min_iou, buffer_fraction)) == pytest.approx(expected)
