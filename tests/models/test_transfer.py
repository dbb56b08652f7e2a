import pytest
import torch

from lookonce.models import build
from lookonce.models.base import InferenceModel
from lookonce.models.transfer import transfer_weights


@pytest.mark.parametrize("name", ["dense-n", "dense2-n", "yolov1-lite", "yolov1-dense2-n"])
def test_classes_with_matching_names_keep_their_scores(name):
    torch.manual_seed(0)
    source_network = build(name, 4, S=2)
    target_network = build(name, 4, S=2)
    for layer in source_network.get_class_rows():
        source_network.get_parameter(f"{layer}.bias").data.uniform_(0.1, 0.9)
    copied_names = transfer_weights(
        source_network,
        ["tv", "dog", "couch", "dining table"],
        target_network,
        ["sofa", "raccoon", "diningtable", "Dog"],
    )
    assert copied_names == ["sofa", "diningtable", "Dog"]

    pixels = torch.randint(256, (1, 128, 128, 3), dtype=torch.uint8)
    with torch.no_grad():
        expected_boxes, expected_scores, *_ = InferenceModel(source_network).eval()(pixels)
        boxes, scores, *_ = InferenceModel(target_network).eval()(pixels)
    torch.testing.assert_close(boxes, expected_boxes)
    torch.testing.assert_close(scores[..., [0, 2, 3]], expected_scores[..., [2, 3, 1]])
    assert not torch.allclose(scores[..., 1], expected_scores[..., 0], atol=1e-3)
