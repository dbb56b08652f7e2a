"""The dense2 networks: full 3x3 convolutions with ReLU, which CPUs run in int8 far faster than depthwise ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional as F

from lookonce.core.metadata import NetworkOptions
from lookonce.core.model_registry import ModelSpec
from lookonce.models.dense.base import DenseNetwork, build_box_predictor, build_class_predictor
from lookonce.models.layers import Bottleneck, ConvNormAct, Residual, pool_pyramid

PATCH_SIZE = 4
ATTENTION_HEAD_WIDTH = 32
MIN_CLASS_HEAD_WIDTH = 96


@dataclass(frozen=True)
class Variant:
    size: int  # the default input side
    widths: tuple[int, int, int, int]  # channels at strides 4, 8, 16 and 32
    depths: tuple[int, int, int]  # bottlenecks at strides 8, 16 and 32
    head_widths: tuple[int, int, int]  # at strides 8, 16 and 32


VARIANTS = {
    "n": Variant(320, (32, 64, 128, 256), (2, 3, 1), (64, 128, 128)),
    "s": Variant(384, (48, 96, 192, 320), (2, 4, 2), (96, 160, 192)),
}


class ReducedPyramidPooling(nn.Module):
    """Spatial pyramid pooling on half the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = ConvNormAct(channels, channels // 2)
        self.fuse = ConvNormAct(channels // 2 * 3, channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.fuse(pool_pyramid(self.reduce(features), 2))


class SelfAttention(nn.Module):
    """Multi-head self-attention among the cells of a feature map, on half the channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.head_count = channels // 2 // ATTENTION_HEAD_WIDTH
        self.width = self.head_count * ATTENTION_HEAD_WIDTH
        self.qkv = ConvNormAct(channels, 3 * self.width, relu=False)
        self.projection = ConvNormAct(self.width, channels, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        batch_size, _, row_count, column_count = features.shape
        qkv = self.qkv(features).permute(0, 2, 3, 1).reshape(batch_size, -1, 3, self.head_count, ATTENTION_HEAD_WIDTH)
        query, key, value = qkv.permute(2, 0, 3, 1, 4).unbind()  # each (N, heads, cells, head width)
        attended = F.scaled_dot_product_attention(query, key, value, scale=ATTENTION_HEAD_WIDTH**-0.5)
        attended = attended.transpose(1, 2).reshape(batch_size, row_count, column_count, self.width)
        return self.projection(attended.permute(0, 3, 1, 2))


class Dense2Backbone(nn.Module):
    """Maps (N, 3, H, W) RGB in 0..1 to feature maps at strides 8, 16 and 32."""

    def __init__(self, variant: Variant) -> None:
        super().__init__()
        widths = variant.widths
        self.channels = widths[1:]
        self.stem = nn.Sequential(
            ConvNormAct(3, widths[0], PATCH_SIZE, PATCH_SIZE), Residual(ConvNormAct(widths[0], widths[0], 3))
        )
        self.stages = nn.ModuleList(
            nn.Sequential(ConvNormAct(in_channels, width, 3, 2), *(Bottleneck(width) for _ in range(depth)))
            for in_channels, width, depth in zip(widths[:-1], widths[1:], variant.depths, strict=True)
        )
        self.context = nn.Sequential(
            Residual(ReducedPyramidPooling(widths[3])),
            Residual(SelfAttention(widths[3])),
            Residual(ConvNormAct(widths[3], widths[3]), ConvNormAct(widths[3], widths[3])),
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        c3 = self.stages[0](self.stem(images))
        c4 = self.stages[1](c3)
        return c3, c4, self.context(self.stages[2](c4))

    def get_stem_layers(self) -> list[nn.Module]:
        """Return the layers at stride 4."""
        return [self.stem]


class Head(nn.Module):
    """Maps one level's features to its raw box map and class logits."""

    def __init__(self, in_channels: int, width: int, class_count: int) -> None:
        super().__init__()
        class_width = max(MIN_CLASS_HEAD_WIDTH, width)
        self.shared = ConvNormAct(in_channels, width, 3)
        self.class_hidden = ConvNormAct(width, class_width)
        self.class_predictor = build_class_predictor(class_width, class_count)
        self.box_predictor = build_box_predictor(width)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        features = self.shared(features)
        return self.box_predictor(features), self.class_predictor(self.class_hidden(features))


class Dense2(DenseNetwork):
    """A top-down and a bottom-up path over the levels 3 to 5 (strides 8 to 32), merged by addition."""

    class_predictor_name = "heads.{}.class_predictor"

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions, pretrained: bool) -> None:
        variant = VARIANTS[spec.variant]
        super().__init__(spec, class_count, options, Dense2Backbone(variant))
        self.size = variant.size
        _, width3, width4, width5 = variant.widths
        self.lateral5 = ConvNormAct(width5, width4)
        self.top_down4 = Bottleneck(width4)
        self.lateral4 = ConvNormAct(width4, width3)
        self.top_down3 = Bottleneck(width3)
        self.downsample3 = ConvNormAct(width3, width4, 3, 2)
        self.bottom_up4 = Bottleneck(width4)
        self.downsample4 = ConvNormAct(width4, width5, 3, 2)
        self.heads = nn.ModuleList(
            Head(in_channels, width, class_count)
            for in_channels, width in zip(variant.widths[1:], variant.head_widths, strict=True)
        )

    def run_heads(self, backbone_maps: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
        c3, c4, c5 = backbone_maps
        p4 = self.top_down4(c4 + F.interpolate(self.lateral5(c5), scale_factor=2.0))
        p3 = self.top_down3(c3 + F.interpolate(self.lateral4(p4), scale_factor=2.0))
        p4 = self.bottom_up4(p4 + self.downsample3(p3))
        p5 = c5 + self.downsample4(p4)
        return [head(features) for head, features in zip(self.heads, (p3, p4, p5), strict=True)]
