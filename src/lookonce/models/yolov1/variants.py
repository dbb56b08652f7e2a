"""The paper's output tensor and loss, on other backbones."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from lookonce.core.metadata import NetworkOptions
from lookonce.core.model_registry import ModelSpec
from lookonce.models.backbone import TimmBackbone
from lookonce.models.dense.dense2 import VARIANTS, Dense2Backbone
from lookonce.models.layers import Bottleneck, ConvNormAct, InvertedResidual, SeparableConv, build_context_block
from lookonce.models.yolov1.base import GridNetwork
from lookonce.models.yolov1.networks import YOLOV1_NECK_LAYERS, FullyConnectedYolo, build_convolutions


class YoloV1Timm(FullyConnectedYolo):
    """The paper's detection layers on a timm backbone, as the paper does with VGG-16."""

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions, pretrained: bool) -> None:
        super().__init__(spec, class_count, options)
        self.backbone = TimmBackbone(spec.timm_backbone, [32], pretrained)
        self.added = build_convolutions(YOLOV1_NECK_LAYERS, self.backbone.channels[0], options.batch_norm)
        self.add_head()

    def forward(self, images: Tensor) -> Tensor:
        return self.predict_grid(self.added(self.backbone(images)[0]))


class YoloV1Small(GridNetwork):
    """A dense2 backbone, with 1x1 convolutions instead of the fully connected layers and their 211 million weights.

    The backbone's self-attention gives each cell the whole image as its receptive field.
    """

    predictor_name = "predictor"

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions, pretrained: bool) -> None:
        super().__init__(spec, class_count, options)
        variant = VARIANTS[spec.variant]
        self.backbone = Dense2Backbone(variant)
        self.neck = nn.Sequential(ConvNormAct(variant.widths[3], 256, 3, 2), Bottleneck(256), ConvNormAct(256, 512))
        self.predictor = nn.Conv2d(512, self.cell_channels, 1)
        self.initialize_predictor(self.predictor)

    def forward(self, images: Tensor) -> Tensor:
        features = self.neck(self.backbone(images)[2])
        # bfloat16 has too few significant bits for coordinates.
        with nullcontext() if images.is_meta else torch.autocast(images.device.type, enabled=False):
            return self.predictor(features.float()).permute(0, 2, 3, 1)


class YoloV1Lite(GridNetwork):
    """dense-n's backbone and context block, with separable convolutions instead of the fully connected layers."""

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions, pretrained: bool) -> None:
        super().__init__(spec, class_count, options)
        self.backbone = TimmBackbone(spec.timm_backbone, [32], pretrained)
        self.top5 = build_context_block(self.backbone.channels[0], 160)  # the same key as in dense-n
        self.added = nn.Sequential(
            ConvNormAct(160, 256, 3, 2), InvertedResidual(256), InvertedResidual(256), SeparableConv(256, 512, 3)
        )
        self.last = nn.Conv2d(512, self.cell_channels, 1)
        self.initialize_predictor(self.last)

    def forward(self, images: Tensor) -> Tensor:
        return self.last(self.added(self.top5(self.backbone(images)[0]))).permute(0, 2, 3, 1)
