"""Runs a float ONNX model on calibration images, and collects the statistics that quantization needs."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import onnx
import torch
from onnx import helper
from torch import Tensor

from lookonce.exporting.onnx_graph import INPUT_NAME, create_session

# A tensor's range covers that of this fraction of the images. A narrower one clips the activations of confident
# detections, and a wider one lets one outlier coarsen every level.
RANGE_QUANTILE = 0.9
PATCH_COUNT = 16_384  # sampled per convolution, over all images
MAX_COVARIANCE_SIZE = 3000  # inputs per filter; memory and time grow with its square


class PatchStatistics:
    """The mean and covariance of the input patches of one 2-D convolution, for each group of its filters."""

    def __init__(self, node: onnx.NodeProto) -> None:
        self._attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        self.sample_count = 0
        self._sums = torch.zeros(())  # (groups, patch size)
        self._product_sums: Tensor | None = None  # (groups, patch size, patch size)

    def add_samples(self, activation: np.ndarray, max_count: int, rng: np.random.Generator) -> None:
        """Add up to `max_count` random patches of the convolution's input (1, C, H, W)."""
        patches = torch.from_numpy(self._sample_patches(activation[0], max_count, rng))
        self.sample_count += patches.shape[2]
        self._sums = self._sums + patches.sum(2)
        if self._product_sums is not None:
            self._product_sums.baddbmm_(patches, patches.mT)
        elif patches.shape[1] <= MAX_COVARIANCE_SIZE:
            self._product_sums = patches @ patches.mT

    def _sample_patches(self, feature_map: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
        """Map (C, H, W) to (groups, patch size, count), in the order of a filter's flattened weights."""
        attributes = self._attributes
        top, left, bottom, right = attributes["pads"]
        stride_y, stride_x = attributes["strides"]
        dilation_y, dilation_x = attributes["dilations"]
        window_shape = (np.array(attributes["kernel_shape"]) - 1) * attributes["dilations"] + 1
        padded_map = np.pad(feature_map, ((0, 0), (top, bottom), (left, right)))
        windows = np.lib.stride_tricks.sliding_window_view(padded_map, tuple(window_shape), axis=(1, 2))
        windows = windows[:, ::stride_y, ::stride_x, ::dilation_y, ::dilation_x]
        rows, columns = np.divmod(rng.permutation(math.prod(windows.shape[1:3]))[:max_count], windows.shape[2])
        patches = np.moveaxis(windows[:, rows, columns], 1, -1)
        return np.ascontiguousarray(patches.reshape(attributes["group"], -1, len(rows)))

    def compute_mean(self) -> Tensor:
        """Return (groups, patch size)."""
        return self._sums / self.sample_count

    def compute_covariance(self) -> Tensor | None:
        """Return (groups, patch size, patch size), or None if the patch size exceeds MAX_COVARIANCE_SIZE."""
        if self._product_sums is None:
            return None
        mean = self.compute_mean()
        return self._product_sums / self.sample_count - mean[:, :, None] * mean[:, None]


@dataclass(frozen=True)
class ActivationStatistics:
    """What the calibration images produce in a graph.

    Attributes:
        ranges: By tensor name, the float32 (minimum, maximum) to quantize.
        range_ratios: By tensor name, the mean of an image's range over its median channel's standard deviation.
        patches: By the name of a Conv node.
    """

    ranges: dict[str, np.ndarray]
    range_ratios: dict[str, float]
    patches: dict[str, PatchStatistics]


def collect_activation_statistics(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], images: np.ndarray
) -> ActivationStatistics:
    """Return the statistics of the inputs and outputs of `nodes`, for `images` (N, H, W, 3) uint8 RGB."""
    computed_names = {name for node in model.graph.node for name in node.output}
    names = sorted({name for node in nodes for name in (*node.input, *node.output)} & computed_names)
    probe_model = copy.deepcopy(model)
    probe_model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = create_session(probe_model.SerializeToString())

    weight_ranks = {tensor.name: len(tensor.dims) for tensor in model.graph.initializer}
    convolutions = [node for node in nodes if node.op_type == "Conv" and weight_ranks.get(node.input[1]) == 4]
    patches = {node.name: PatchStatistics(node) for node in convolutions}
    addends = {name for node in nodes if node.op_type == "Add" for name in node.input}
    addends &= {node.output[0] for node in nodes}
    range_ratios = dict.fromkeys(addends | {node.input[0] for node in convolutions}, 0.0)
    extrema = np.zeros((len(names), len(images), 2), np.float32)
    rng = np.random.default_rng(0)
    for image_index, pixels in enumerate(images):
        activations = dict(zip(names, session.run(names, {INPUT_NAME: pixels[None]}), strict=True))
        extrema[:, image_index] = [(array.min(initial=0), array.max(initial=0)) for array in activations.values()]
        for name in range_ratios:
            range_ratios[name] += _compute_range_ratio(activations[name]) / len(images)
        for node in convolutions:
            patches[node.name].add_samples(activations[node.input[0]], math.ceil(PATCH_COUNT / len(images)), rng)

    minima = np.quantile(extrema[..., 0], 1 - RANGE_QUANTILE, axis=1)
    maxima = np.quantile(extrema[..., 1], RANGE_QUANTILE, axis=1)
    ranges = dict(zip(names, np.stack([minima, maxima], 1, dtype=np.float32), strict=True))
    return ActivationStatistics(ranges, range_ratios, patches)


def _compute_range_ratio(activation: np.ndarray) -> float:
    """Return 0 for the output of a ReLU, where most channels are nearly constant and the ratio is meaningless."""
    if activation.min() >= 0:
        return 0
    deviation = np.median(activation.reshape(np.atleast_2d(activation).shape[1], -1).std(1))
    return float(np.ptp(activation) / deviation) if deviation else 0
