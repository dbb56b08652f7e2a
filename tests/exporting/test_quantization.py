import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional as F

from lookonce import Detector
from lookonce.exporting.activation_statistics import PatchStatistics
from lookonce.exporting.onnx_graph import convert_to_onnx
from lookonce.exporting.quantization import quantize_model
from lookonce.exporting.weight_rounding import MAX_LEVEL, round_weights
from lookonce.media.pixels import resize_image
from lookonce.models import build
from lookonce.models.base import InferenceModel
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, read_pixels


@pytest.mark.parametrize(("groups", "stride", "dilation"), [(1, 1, 1), (2, 2, 1), (8, 1, 2)])
def test_rounding_beats_nearest_level_and_reports_mean_shift(groups, stride, dilation):
    torch.manual_seed(0)
    features = F.interpolate(torch.rand(1, 8, 8, 10), (64, 80), mode="bilinear")  # neighboring inputs are correlated
    weights = torch.randn(8, 8 // groups, 3, 3)
    scales = weights.abs().amax((1, 2, 3)) / MAX_LEVEL
    geometry = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [stride] * 2, "dilations": [dilation] * 2}
    statistics = PatchStatistics(onnx.helper.make_node("Conv", [], [], group=groups, **geometry))
    statistics.add_samples(features.numpy(), 10_000, np.random.default_rng(0))
    levels, mean_shifts = round_weights(weights, scales, statistics)

    def compute_output_errors(levels):
        return F.conv2d(features, levels * scales.view(-1, 1, 1, 1) - weights, None, stride, 1, dilation, groups)

    errors = compute_output_errors(levels)
    nearest_errors = compute_output_errors((weights / scales.view(-1, 1, 1, 1)).round())
    assert levels.abs().max() <= MAX_LEVEL
    assert errors.std((2, 3)).mean() < 0.9 * nearest_errors.std((2, 3)).mean()
    torch.testing.assert_close(mean_shifts, errors.mean((0, 2, 3)), atol=1e-5, rtol=1e-3)


# The second computes its padding from the input's shape, and the third has linear layers with biases.
@pytest.mark.parametrize("name", ["dense2-n", "dense-tf_mobilenetv3_small_minimal_100", "dense-mobilevit_xxs"])
def test_int8_boxes_are_close_to_float_in_both_runtimes(tmp_path, monkeypatch, name):
    monkeypatch.setattr("lookonce.exporting.activation_statistics.MAX_COVARIANCE_SIZE", 300)  # for speed
    torch.manual_seed(0)
    images = np.stack([resize_image(read_pixels(path), 128) for path in (CAT_PATH, ASTRONAUT_PATH)])
    model = InferenceModel(build(name, 3))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            layer.bias.data.uniform_(1, 2)
    with torch.no_grad():
        model(torch.from_numpy(images))  # sets the BatchNorm statistics
        expected_boxes, other_image_boxes = model.eval()(torch.from_numpy(images))[0].numpy()
    float_model = convert_to_onnx(model.network, model.network.build_metadata("abc", 128))
    int8_model = quantize_model(float_model, images)
    assert int8_model.ByteSize() < 0.4 * float_model.ByteSize()
    onnx.save(int8_model, tmp_path / "a.onnx")
    for runtime in ("auto", "onnx"):
        boxes, _ = Detector(tmp_path / "a.onnx", runtime=runtime).runtime.compile((128, 128))(images[:1])
        assert np.abs(boxes - expected_boxes).mean() < 0.25 * np.abs(other_image_boxes - expected_boxes).mean()
