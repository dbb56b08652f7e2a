"""The output format, box decoding and loss that all dense networks share."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lookonce.core.metadata import NetworkOptions
from lookonce.core.model_registry import ModelSpec
from lookonce.models.base import Network, Targets
from lookonce.models.dense.anchors import STRIDES, compute_anchor_points
from lookonce.models.dense.class_probe import ClassProbe
from lookonce.models.dense.losses import compute_detection_loss

PRIOR_SCORE = 0.001  # the initial score of every class, because almost all cells are background


class DenseNetwork(Network):
    """`forward` returns float32 boxes (N, K, 4) as corners in input pixels, and class logits (N, K, C)."""

    size_step = STRIDES[-1]
    backbone: Any  # maps images to a feature map at each of STRIDES, whose widths are its `channels`
    class_predictor_name: str  # the name of a level's class predictor, with {} for the level
    class_probe: ClassProbe | None

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions, backbone: nn.Module) -> None:
        super().__init__(spec, class_count)
        self.backbone = backbone
        self.class_probe = None
        if options.class_probe:
            self.add_class_probe()

    def add_class_probe(self) -> ClassProbe:
        """Add and return a probe, which changes no output until it is trained."""
        self.options = NetworkOptions(class_probe=True)
        self.class_probe = ClassProbe(self.backbone.channels[-1], self.class_count)
        return self.class_probe

    def run_heads(self, backbone_maps: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Return, for each of STRIDES, the raw box map (N, 4, rows, columns) and the logits (N, C, rows, columns)."""
        raise NotImplementedError

    def predict_maps(self, backbone_maps: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        """Return the result of `run_heads`, with the logits of the class probe added."""
        levels = self.run_heads(backbone_maps)
        if self.class_probe is None:
            return levels
        probe_map = self.class_probe(backbone_maps[-1])
        return [
            (box_map, logit_map + F.interpolate(probe_map, scale_factor=STRIDES[-1] / stride))
            for (box_map, logit_map), stride in zip(levels, STRIDES, strict=True)
        ]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        signs = (torch.arange(4, device=images.device) >= 2).float() * 2 - 1  # (-1, -1, 1, 1), without a host copy
        boxes, logits = [], []
        for (box_map, logit_map), stride in zip(self.predict_maps(self.backbone(images)), STRIDES, strict=True):
            # The distances from the anchor point to the left, top, right and bottom edges.
            distances = F.softplus(_flatten_cells(box_map).float()) * (2.0 * stride)
            points = compute_anchor_points(box_map.shape[2], box_map.shape[3], stride, images.device)
            boxes.append(torch.cat([points, points], 1) + distances * signs)
            logits.append(_flatten_cells(logit_map))
        return torch.cat(boxes, 1), torch.cat(logits, 1)

    def decode_output(self, output: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        boxes, logits = output
        return boxes, logits.float().sigmoid()

    def compute_loss(self, output: tuple[Tensor, Tensor], targets: Targets, size: int) -> dict[str, Tensor]:
        return compute_detection_loss(*output, targets, size)

    def get_class_predictors(self) -> list[Any]:
        """Return the 1x1 convolution that predicts the class logits of each level."""
        return [self.get_submodule(self.class_predictor_name.format(level)) for level in range(len(STRIDES))]

    def get_class_rows(self) -> dict[str, Tensor]:
        names = [self.class_predictor_name.format(level) for level in range(len(STRIDES))]
        if self.class_probe is not None:
            names.append("class_probe.predictor")
        return dict.fromkeys(names, torch.arange(self.class_count))


def build_box_predictor(in_channels: int) -> nn.Conv2d:
    """Return the 1x1 convolution that predicts a cell's four edge distances."""
    return _build_predictor(in_channels, 4, initial_bias=1.0)


def build_class_predictor(in_channels: int, class_count: int) -> nn.Conv2d:
    """Return the 1x1 convolution that predicts a cell's class logits."""
    return _build_predictor(in_channels, class_count, initial_bias=-math.log(1 / PRIOR_SCORE - 1))


def _build_predictor(in_channels: int, out_channels: int, initial_bias: float) -> nn.Conv2d:
    predictor = nn.Conv2d(in_channels, out_channels, 1)
    nn.init.constant_(predictor.get_parameter("bias"), initial_bias)
    return predictor


def _flatten_cells(feature_map: Tensor) -> Tensor:
    """Convert (N, C, rows, columns) to (N, rows * columns, C)."""
    return feature_map.permute(0, 2, 3, 1).flatten(1, 2)
