import numpy as np
import pytest
import torch
from torchvision import ops

from lookonce.core.boxes import (
    compute_ioa,
    compute_iou,
    convert_cxcywh_to_xyxy,
    convert_xyxy_to_cxcywh,
    convert_xyxy_to_xywh,
)
from tests.helpers import generate_random_boxes


@pytest.mark.parametrize("make_array", [np.array, torch.tensor], ids=["numpy", "torch"])
def test_box_operations_match_torchvision(make_array):
    rng = np.random.default_rng(0)
    boxes_a = make_array(generate_random_boxes(rng, 30))
    boxes_b = make_array(generate_random_boxes(rng, 20))
    tensor_a = torch.as_tensor(boxes_a)
    assert np.allclose(compute_iou(boxes_a[:, None], boxes_b), ops.box_iou(tensor_a, torch.as_tensor(boxes_b)))
    assert np.allclose(convert_xyxy_to_cxcywh(boxes_a), ops.box_convert(tensor_a, "xyxy", "cxcywh"))
    assert np.allclose(convert_xyxy_to_xywh(boxes_a), ops.box_convert(tensor_a, "xyxy", "xywh"))
    assert np.allclose(convert_cxcywh_to_xyxy(convert_xyxy_to_cxcywh(boxes_a)), boxes_a)


def test_compute_iou_of_empty_boxes_is_zero():
    assert compute_iou(np.zeros(4), np.zeros(4)) == 0


def test_compute_ioa_divides_by_first_area():
    assert compute_ioa(np.array([0, 0, 2, 2.0]), np.array([1, 0, 9, 9.0])) == 0.5
