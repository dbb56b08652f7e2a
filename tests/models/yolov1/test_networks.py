import pytest
import torch

from lookonce.core.model_registry import MODEL_SPECS
from lookonce.models import build
from lookonce.models.yolov1.networks import Classifier

YOLOV1_NAMES = [spec.name for spec in MODEL_SPECS.values() if spec.family == "yolov1"]


@pytest.fixture(autouse=True)
def use_meta_device():
    with torch.device("meta"):
        yield


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(("name", "parameter_count"), [("yolov1", 271_703_550), ("fast-yolo", 45_089_374)])
def test_paper_network_has_published_shape(name, parameter_count):
    network = build(name, classes=20)
    assert count_parameters(network) == parameter_count
    assert network(torch.zeros(2, 3, 448, 448)).shape == (2, 7, 7, 30)


def test_paper_network_has_24_convolutions():
    assert sum(isinstance(layer, torch.nn.Conv2d) for layer in build("yolov1").modules()) == 24


def test_classifier_parameter_count():
    assert count_parameters(Classifier()) == 23_428_136


@pytest.mark.parametrize("name", [*YOLOV1_NAMES, "yolov1-resnet18"])
def test_s_b_and_c_are_parameters(name):
    assert build(name, classes=4, S=5, B=3)(torch.zeros(2, 3, 320, 320)).shape == (2, 5, 5, 19)
