import numpy as np
import pytest
import timm
import torch

from lookonce import Detector
from lookonce.core.errors import UsageError
from lookonce.exporting.onnx_graph import check_trainable, export_onnx
from lookonce.models import build
from lookonce.models.backbone import TimmBackbone
from lookonce.models.base import InferenceModel


@pytest.mark.parametrize("name", ["resnet18", "mambaout_femto"])
def test_features_are_channels_first_and_use_timm_normalization(name):
    backbone = TimmBackbone(name, (8, 16, 32)).eval()
    config = timm.get_pretrained_cfg(name)
    mean_image = torch.tensor(config.mean).view(1, 3, 1, 1).expand(1, 3, 64, 96)
    with torch.no_grad():
        feature_maps = backbone(mean_image)
        expected_maps = backbone.body(torch.zeros(1, 3, 64, 96))
    for actual, expected, channels, stride in zip(
        feature_maps, expected_maps, backbone.channels, (8, 16, 32), strict=True
    ):
        assert actual.shape == (1, channels, 64 // stride, 96 // stride)
        assert torch.allclose(actual.flatten().sort().values, expected.flatten().sort().values, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "requested_size", "expected_size"),
    [("dense-mambaout_femto", (160, 96), (160, 96)), ("dense-mobilevit_xxs", 192, (128, 128))],
)
def test_exported_file_equals_torch_at_every_size_it_accepts(tmp_path, name, requested_size, expected_size):
    network = build(name, 3)
    export_onnx(network, network.build_metadata("abc", 128), tmp_path / "a.onnx", dynamic_size=True)
    detector = Detector(tmp_path / "a.onnx", size=requested_size, runtime="onnx")
    assert detector.input_size == expected_size
    pixels = np.random.default_rng(0).integers(0, 256, (1, *expected_size[::-1], 3), np.uint8)
    with torch.no_grad():
        expected_outputs = InferenceModel(network)(torch.from_numpy(pixels))
    for actual, expected in zip(detector.runtime.compile(expected_size)(pixels), expected_outputs, strict=True):
        assert np.allclose(actual, expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("backbone_name", "message"),
    [
        ("swin_tiny_patch4_window7_224", "is not supported"),
        ("maxvit_pico_rw_256", "is not supported"),
        ("vit_tiny_patch16_224", "has the strides"),
        ("resnet18.unknown_tag", "unknown_tag"),
        ("unknown", "timm has no backbone"),
        ("hf-hub:timm/resnet18", "timm has no backbone"),
    ],
)
def test_unsupported_backbone_is_refused(backbone_name, message):
    with pytest.raises(UsageError, match=message):
        check_trainable(build(f"dense-{backbone_name}", 3), 128)
