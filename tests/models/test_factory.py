import pytest
import torch

from lookonce.core.errors import UsageError
from lookonce.core.model_registry import MODEL_SPECS
from lookonce.models import build
from lookonce.models.base import InferenceModel


@pytest.mark.parametrize("name", MODEL_SPECS)
def test_every_model_maps_pixels_to_boxes_and_scores(name):
    with torch.device("meta"):
        network = build(name, 3).eval()
        outputs = InferenceModel(network)(torch.zeros(2, network.size, network.size, 3, dtype=torch.uint8))
    boxes, scores, *_ = outputs
    assert len(outputs) == len(network.output_names)
    assert boxes.shape == (2, scores.shape[1], 4)
    assert scores.shape == (2, boxes.shape[1], 3)


@pytest.mark.parametrize("arguments", [{"classes": 0}, {"S": 1000}, {"B": 1.5}])
def test_invalid_argument_is_named(arguments):
    with pytest.raises(UsageError, match=f"`{next(iter(arguments))}`"):
        build("yolov1", **arguments)
