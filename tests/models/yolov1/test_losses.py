import math

import numpy as np
import pytest
import torch

from lookonce.models import yolov1
from lookonce.training.recipe import PAPER


def compute_reference_iou(box_a, box_b):
    top_left = np.maximum(box_a[:2] - box_a[2:] / 2, box_b[:2] - box_b[2:] / 2)
    bottom_right = np.minimum(box_a[:2] + box_a[2:] / 2, box_b[:2] + box_b[2:] / 2)
    intersection = np.maximum(bottom_right - top_left, 0).prod()
    return intersection / (box_a[2:].prod() + box_b[2:].prod() - intersection)


def compute_reference_loss(output, targets, B):
    """Equation 3 of the paper, one cell at a time, with boxes in image fractions."""
    S = len(output[0])
    terms = np.zeros(5)
    for image_index, row, column in np.ndindex(output.shape[:3]):
        cell = output[image_index, row, column]
        target = targets[image_index, row, column]
        slots = cell[: 5 * B].reshape(B, 5)
        responsible_index = None
        if target[4]:
            target_box = np.array([(column + target[0]) / S, (row + target[1]) / S, target[2], target[3]])
            boxes = [np.array([(column + x) / S, (row + y) / S, w * w, h * h]) for x, y, w, h, _ in slots]
            ious = [compute_reference_iou(box, target_box) for box in boxes]
            distances = [math.dist(box, target_box) for box in boxes]
            responsible_index = np.argmax(ious) if max(ious) else np.argmin(distances)
            slot = slots[responsible_index]
            terms[0] += 5 * ((slot[:2] - target[:2]) ** 2).sum()
            terms[1] += 5 * ((slot[2:4] - np.sqrt(target[2:4])) ** 2).sum()
            terms[2] += (slot[4] - ious[responsible_index]) ** 2
            terms[4] += ((cell[5 * B :] - target[5 * B :]) ** 2).sum()
        terms[3] += 0.5 * sum(slots[index, 4] ** 2 for index in range(B) if index != responsible_index)
    return terms / len(output)


def make_output_and_targets(first_slot, second_slot):
    """The slots are those of the cell of an object at (0.5, 0.5), with sides of 0.25."""
    output = torch.zeros(1, 7, 7, 30)
    output[0, 3, 3, :11] = torch.tensor([*first_slot, *second_slot, 1])
    return output.requires_grad_(), yolov1.encode([[0.5, 0.5, 0.25, 0.25]], [0])[None]


@pytest.mark.parametrize("seed", range(8))
def test_loss_equals_reference(seed):
    rng = np.random.default_rng(seed)
    S, B, C = rng.integers(1, (8, 4, 21))
    grids = [yolov1.encode(rng.random((count, 4)), rng.integers(0, C, count), S, B, C) for count in (0, 3, 20)]
    targets = torch.stack(grids).double()
    output = torch.tensor(rng.normal(0.3, 0.5, targets.shape))
    expected = compute_reference_loss(output.numpy(), targets.numpy(), B)
    terms = yolov1.loss(output, targets, B=B)
    assert np.allclose([terms.centre, terms.size, terms.object, terms.no_object, terms.classes], expected)
    assert np.isclose(terms.total, expected.sum())
    assert np.allclose(yolov1.loss(output.numpy(), targets.numpy(), B), expected)


def test_iou_uses_one_unit_for_offsets_and_sizes():
    terms = yolov1.loss(*make_output_and_targets([0.5 + 7 / 8, 0.5, 0.5, 0.5, 0], [0] * 5))  # shifted by half its width
    assert terms.object.item() == pytest.approx((1 / 3) ** 2)


@pytest.mark.parametrize("size_root", [-0.5, 0.0])
def test_gradient_is_finite_for_non_positive_size(size_root):
    slot = [0.5, 0.5, size_root, size_root, 0.5]
    output, targets = make_output_and_targets(slot, slot)
    yolov1.loss(output, targets).total.backward()
    assert output.grad.abs().max() <= 10


def test_confidence_target_is_iou_for_responsible_box_and_zero_for_other():
    terms = yolov1.loss(*make_output_and_targets([0.5, 0.5, 0.1, 0.1, 0.4], [0.5, 0.5, 0.5, 0.25, 0.25]))
    assert terms.object.item() == pytest.approx(0, abs=1e-9)
    assert terms.no_object.item() == pytest.approx(0.5 * 0.4**2)


def test_loss_is_mean_over_batch():
    output, targets = make_output_and_targets([0.1] * 5, [0.3] * 5)
    batch_terms = yolov1.loss(output.repeat(4, 1, 1, 1), targets.repeat(4, 1, 1, 1))
    assert torch.isclose(batch_terms.total, yolov1.loss(output, targets).total)


def test_confidence_term_has_no_gradient_for_boxes():
    output, targets = make_output_and_targets([0.4, 0.4, 0.4, 0.4, 0.9], [0] * 5)
    yolov1.loss(output, targets).object.backward()
    assert output.grad.nonzero().tolist() == [[0, 3, 3, 4]]


def test_nearest_box_is_responsible_when_every_iou_is_zero():
    terms = yolov1.loss(*make_output_and_targets([9, 9, 0.1, 0.1, 0], [3.5, 0.5, 0.1, 0.1, 0]))
    assert terms.centre.item() == pytest.approx(5 * 9)


def test_paper_recipe_has_published_schedule():
    learning_rates = [PAPER.compute_learning_rate(epoch / 135, 0) for epoch in (0, 10, 74, 76, 104, 106, 134)]
    assert learning_rates == pytest.approx([1e-3, 1e-2, 1e-2, 1e-3, 1e-3, 1e-4, 1e-4])
    assert (PAPER.batch_size, PAPER.weight_decay, PAPER.default_epochs) == (64, 5e-4, 135)
