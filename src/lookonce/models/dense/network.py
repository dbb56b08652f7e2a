"""The dense networks: a timm backbone, and a neck and heads of depthwise separable convolutions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lookonce.core.metadata import NetworkOptions
from lookonce.core.model_registry import ModelSpec
from lookonce.models.backbone import TimmBackbone
from lookonce.models.dense.anchors import STRIDES
from lookonce.models.dense.base import DenseNetwork, build_box_predictor, build_class_predictor
from lookonce.models.layers import ConvNormAct, InvertedResidual, SeparableConv, build_context_block

# By variant, at each of STRIDES. "" is for dense-<timm name>.
NECK_WIDTHS = {"n": (64, 128, 160), "l": (192, 256, 320), "": (96, 160, 224)}
BOX_HEAD_WIDTH = 64


class Dense(DenseNetwork):
    """A top-down and a bottom-up path over the levels 3 to 5 (strides 8 to 32), with two heads per level."""

    size = 352
    class_predictor_name = "cls.{}.1"

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions, pretrained: bool) -> None:
        super().__init__(spec, class_count, options, TimmBackbone(spec.timm_backbone, STRIDES, pretrained))
        channels3, channels4, channels5 = self.backbone.channels
        widths = NECK_WIDTHS[spec.variant]
        width3, width4, width5 = widths
        self.top5 = build_context_block(channels5, width5)
        self.top4 = nn.Sequential(ConvNormAct(width5 + channels4, width4), InvertedResidual(width4))
        self.out3 = nn.Sequential(ConvNormAct(width4 + channels3, width3), InvertedResidual(width3))
        self.down3 = SeparableConv(width3, width4, 3, 2)
        self.out4 = nn.Sequential(InvertedResidual(width4), InvertedResidual(width4))
        self.down4 = SeparableConv(width4, width5, 3, 2)
        self.out5 = nn.Sequential(InvertedResidual(width5), InvertedResidual(width5))
        self.box = nn.ModuleList(
            nn.Sequential(SeparableConv(width, BOX_HEAD_WIDTH), build_box_predictor(BOX_HEAD_WIDTH)) for width in widths
        )
        self.cls = nn.ModuleList(
            nn.Sequential(SeparableConv(width, width), build_class_predictor(width, class_count)) for width in widths
        )

    def run_heads(self, backbone_maps: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        c3, c4, c5 = backbone_maps
        p5 = self.top5(c5)
        p4 = self.top4(torch.cat([F.interpolate(p5, scale_factor=2.0), c4], 1))
        p3 = self.out3(torch.cat([F.interpolate(p4, scale_factor=2.0), c3], 1))
        p4 = self.out4(p4 + self.down3(p3))
        p5 = self.out5(p5 + self.down4(p4))
        return [
            (box_head(features), class_head(features))
            for features, box_head, class_head in zip((p3, p4, p5), self.box, self.cls, strict=True)
        ]
