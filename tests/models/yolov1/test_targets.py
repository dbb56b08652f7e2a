import numpy as np
import pytest
import torch

from lookonce.core.boxes import convert_cxcywh_to_xyxy
from lookonce.models import build, yolov1
from lookonce.models.base import Targets


def test_documented_example():
    expected = torch.zeros(7, 7, 30)
    expected[2, 3, :10] = torch.tensor([0.5, 0.1, 0.2, 0.4, 1] * 2)
    expected[2, 3, 26] = 1
    assert torch.allclose(yolov1.encode([[0.5, 0.3, 0.2, 0.4]], [16]), expected, atol=1e-6)


def test_later_object_replaces_earlier_object_in_its_cell():
    target = yolov1.encode([[0.5, 0.5, 0.2, 0.2], [0.52, 0.52, 0.4, 0.4]], [3, 5])
    assert torch.equal(target, yolov1.encode([[0.52, 0.52, 0.4, 0.4]], [5]))


def test_center_on_far_edge_belongs_to_last_cell():
    assert yolov1.encode([[1.0, 1.0, 0.1, 0.1]], [0])[6, 6, :2].tolist() == [1, 1]


def test_image_without_objects_has_zero_target():
    assert not yolov1.encode(torch.zeros(0, 4), torch.zeros(0)).any()


@pytest.mark.parametrize(("S", "B", "C"), [(7, 2, 20), (4, 3, 1), (9, 1, 5)])
def test_decoding_inverts_encoding(S, B, C):
    rng = np.random.default_rng(S)
    cell_indices = np.sort(rng.choice(S * S, 6, replace=False))
    centers = (np.column_stack([cell_indices % S, cell_indices // S]) + rng.uniform(0.01, 0.99, (6, 2))) / S
    expected_boxes = np.hstack([centers, rng.uniform(0.05, 0.9, (6, 2))])
    expected_class_ids = rng.integers(0, C, 6)
    target = yolov1.encode(expected_boxes, expected_class_ids, S, B, C)
    boxes, scores = yolov1.decode(yolov1.convert_target_to_output(target[None], B), B)
    box_indices, class_ids = scores[0].nonzero()[::B].T
    assert class_ids.tolist() == expected_class_ids.tolist()
    assert np.allclose(boxes[0, box_indices], convert_cxcywh_to_xyxy(expected_boxes), atol=1e-6)


def test_batch_encoding_equals_encoding_of_each_image():
    rng = np.random.default_rng(0)
    image_indices = np.repeat([0, 2], [60, 5])  # the first image has shared cells, and the second has no objects
    boxes = np.hstack([rng.uniform(0.1, 0.9, (65, 2)), rng.uniform(0.05, 0.2, (65, 2))])
    class_ids = rng.integers(0, 20, 65)
    targets = Targets(*map(torch.tensor, (image_indices, class_ids, 448 * convert_cxcywh_to_xyxy(boxes))))
    with torch.device("meta"):
        network = build("fast-yolo")
    expected = [yolov1.encode(boxes[image_indices == index], class_ids[image_indices == index]) for index in range(3)]
    assert torch.allclose(network.encode_batch(targets, 3, 448), torch.stack(expected), atol=1e-5)
