import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import generalized_box_iou_loss

from lookonce.models.base import Targets
from lookonce.models.dense.anchors import STRIDES, compute_anchor_points
from lookonce.models.dense.assigner import assign_targets
from lookonce.models.dense.losses import BOX_WEIGHT, compute_detection_loss, compute_soft_target_loss
from tests.helpers import generate_random_boxes


def make_anchor_boxes(size, half_size):
    """Return (1, K, 4): a square around each anchor point."""
    points = torch.cat([compute_anchor_points(size // stride, size // stride, stride, "cpu") for stride in STRIDES])
    return torch.cat([points - half_size, points + half_size], 1)[None]


def test_every_object_of_a_crowd_gets_its_own_cells():
    corners = torch.cartesian_prod(torch.arange(20), torch.arange(20)) * 16.0
    targets = Targets(torch.zeros(400, dtype=int), torch.zeros(400, dtype=int), torch.cat([corners, corners + 12], 1))
    boxes = make_anchor_boxes(320, 8)
    cell_indices, is_assigned, _ = assign_targets(boxes, torch.zeros(1, boxes.shape[1], 1), targets, 320)
    assert is_assigned.any(1).all()
    assert len(cell_indices[is_assigned].unique()) == is_assigned.sum()


@pytest.mark.parametrize("object_count", [0, 1, 30])
@pytest.mark.parametrize("class_mask", [None, torch.tensor([[True, True, False], [True, True, True]])])
def test_loss_equals_reference_with_full_target_tensor(object_count, class_mask):
    torch.manual_seed(object_count)
    target_boxes = torch.tensor(generate_random_boxes(np.random.default_rng(0), object_count, 64)).float()
    targets = Targets(torch.arange(object_count) % 2, torch.randint(2, (object_count,)), target_boxes, class_mask)
    boxes = make_anchor_boxes(96, 10).repeat(2, 1, 1)
    logits = torch.randn(2, boxes.shape[1], 3)

    target_scores = torch.zeros_like(logits)
    weights = torch.ones_like(logits) * (1 if class_mask is None else class_mask[:, None])
    box_loss = 0
    assignment = assign_targets(boxes, logits, targets, 96)
    for object_index, rank in assignment.is_assigned.nonzero().tolist():
        cell = (targets.image_indices[object_index], assignment.cell_indices[object_index, rank])
        quality = assignment.quality[object_index, rank]
        target_scores[*cell, targets.class_ids[object_index]] = quality
        weights[cell] = 1
        box_loss += BOX_WEIGHT * quality * generalized_box_iou_loss(boxes[cell], target_boxes[object_index])
    class_loss = F.binary_cross_entropy_with_logits(logits, target_scores, weights, reduction="sum")
    normalizer = target_scores.sum().clamp(min=1)

    losses = compute_detection_loss(boxes, logits, targets, 96)
    assert losses["box"].item() == pytest.approx(float(box_loss / normalizer), rel=1e-4)
    assert losses["classes"].item() == pytest.approx(float(class_loss / normalizer), rel=1e-4)


@pytest.mark.parametrize(("box_offset", "logit_offset"), [(1, 0), (0, 0.1), (0, -0.1)])
def test_soft_target_loss_is_minimal_at_teacher_output(box_offset, logit_offset):
    rng = np.random.default_rng(0)
    boxes = torch.tensor(generate_random_boxes(rng, 50))[None]
    logits = torch.tensor(rng.normal(size=(1, 50, 3)))
    minimum = compute_soft_target_loss(boxes, logits, boxes, logits.sigmoid())
    assert compute_soft_target_loss(boxes + box_offset, logits + logit_offset, boxes, logits.sigmoid()) > minimum
