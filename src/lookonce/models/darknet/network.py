"""The network that a Darknet config defines."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lookonce.core.metadata import NetworkOptions
from lookonce.core.model_registry import ModelSpec
from lookonce.models.darknet.config import Section, parse_config
from lookonce.models.yolov1.base import GridNetwork
from lookonce.models.yolov1.decoding import decode
from lookonce.models.yolov1.networks import NEGATIVE_SLOPE

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "leaky": partial(nn.LeakyReLU, NEGATIVE_SLOPE),
    "linear": nn.Identity,
    "relu": nn.ReLU,
    "logistic": nn.Sigmoid,
}


class DarknetNetwork(GridNetwork):
    """The layers of `options.darknet_config`, with the output reordered cell by cell."""

    needs_float32 = True  # so that the output equals Darknet's

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions, pretrained: bool) -> None:
        config = parse_config(options.darknet_config, "its Darknet config", class_count)
        options = NetworkOptions(config.detection["side"], config.detection["num"], False, options.darknet_config)
        super().__init__(spec, class_count, options)
        self.config = config
        self.size = config.size
        self.layers = nn.Sequential(*map(_build_layer, config.layers))

    def forward(self, images: Tensor) -> Tensor:
        S, B, C = self.S, self.B, self.class_count
        # Darknet's output is three consecutive blocks: all class scores, all confidences, all boxes.
        block_sizes = [S * S * C, S * S * B, S * S * B * 4]
        class_scores, confidences, boxes = self.layers(images).flatten(1).split(block_sizes, 1)
        slots = torch.cat([boxes.reshape(-1, S, S, B, 4), confidences.reshape(-1, S, S, B, 1)], 4).flatten(3)
        class_scores = class_scores.reshape(-1, S, S, C)
        return torch.cat([slots, class_scores.softmax(3) if self.config.detection["softmax"] else class_scores], 3)

    def decode_output(self, output: Tensor) -> tuple[Tensor, ...]:
        boxes, scores = decode(output, self.B)
        return boxes * self.size, scores, output  # Darknet does not clamp its scores

    def get_class_rows(self) -> dict[str, Tensor]:
        if self.config.layers[-1].kind != "connected":
            return {}
        cell_count = self.S * self.S
        class_rows = torch.arange(self.class_count).repeat(cell_count)
        box_rows = torch.full((cell_count * self.B * 5,), -1)
        return {f"layers.{len(self.layers) - 1}.0": torch.cat([class_rows, box_rows])}


class FullyConnected(nn.Linear):
    """Maps (N, C, H, W) to (N, out_features, 1, 1)."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(1))[..., None, None]


class LocallyConnected(nn.Module):
    """A convolution with separate filters at each output position."""

    def __init__(self, section: Section) -> None:
        super().__init__()
        self.section = section
        filters, height, width = section.output_shape
        fan_in = section.input_shape[0] * section["size"] ** 2
        self.bias = nn.Parameter(torch.zeros(section.output_shape))
        self.weight = nn.Parameter(torch.empty(height * width, filters, fan_in).normal_(std=math.sqrt(2 / fan_in)))

    def forward(self, features: Tensor) -> Tensor:
        section = self.section
        patches = F.unfold(features, section["size"], padding=section["padding"], stride=section["stride"])
        products = patches.permute(2, 0, 1) @ self.weight.transpose(1, 2)  # (positions, N, filters)
        return products.permute(1, 2, 0).reshape(-1, *section.output_shape) + self.bias


class CenterCrop(nn.Module):
    """Darknet's crop layer at inference: it crops the center, and maps 0..1 to -1..1 unless `noadjust` is set."""

    def __init__(self, section: Section) -> None:
        super().__init__()
        start = (section.input_shape[1] - section.output_shape[1]) // 2
        self.window = slice(start, start + section.output_shape[1])
        self.rescales = not section["noadjust"]

    def forward(self, images: Tensor) -> Tensor:
        images = images[:, :, self.window, self.window]
        return images * 2 - 1 if self.rescales else images


def _build_layer(section: Section) -> nn.Module:
    if section.kind == "crop":
        return CenterCrop(section)
    if section.kind == "dropout":
        return nn.Dropout(section.dropout)
    if section.kind == "maxpool":
        return _build_max_pool(section)
    in_channels = section.input_shape[0]
    out_channels = section.output_shape[0]
    has_bias = not section.has_batch_norm
    layer: nn.Module
    if section.kind == "local":
        layer = LocallyConnected(section)
    elif section.kind == "connected":
        layer = FullyConnected(math.prod(section.input_shape), out_channels, bias=has_bias)
    else:
        layer = nn.Conv2d(
            in_channels, out_channels, section["size"], section["stride"], section["padding"], bias=has_bias
        )
    norm = nn.BatchNorm2d(out_channels) if section.has_batch_norm else nn.Identity()
    return nn.Sequential(layer, norm, _ACTIVATIONS[section.activation]())


def _build_max_pool(section: Section) -> nn.Module:
    pool = nn.MaxPool2d(section["size"], section["stride"])
    leading_padding = section["padding"] // 2
    covered_side = (section.output_shape[1] - 1) * section["stride"] + section["size"]
    trailing_padding = max(covered_side - section.input_shape[1] - leading_padding, 0)
    if not leading_padding and not trailing_padding:
        return pool
    # Replicating the border does not change a maximum, so it equals Darknet's padding with negative infinity.
    return nn.Sequential(nn.ReplicationPad2d((leading_padding, trailing_padding) * 2), pool)
