"""Building blocks that several networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ConvNormAct(nn.Sequential):
    """A convolution, batch normalization and an optional ReLU. An odd kernel is padded; an even one is not."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 1,
        stride: int = 1,
        groups: int = 1,
        relu: bool = True,
    ) -> None:
        padding = kernel_size // 2 if kernel_size % 2 else 0
        super().__init__(
            nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True) if relu else nn.Identity(),
        )


class SeparableConv(nn.Sequential):
    """A depthwise convolution followed by a pointwise one."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 5, stride: int = 1) -> None:
        super().__init__(
            ConvNormAct(in_channels, in_channels, kernel_size, stride, groups=in_channels, relu=False),
            ConvNormAct(in_channels, out_channels),
        )


class Residual(nn.Sequential):
    """Adds the output of its layers to their input."""

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class Bottleneck(Residual):
    """A residual block of two 3x3 convolutions, with half the channels between them."""

    def __init__(self, channels: int) -> None:
        super().__init__(ConvNormAct(channels, channels // 2, 3), ConvNormAct(channels // 2, channels, 3))


class InvertedResidual(nn.Module):
    """A residual block of a depthwise 5x5 convolution and two pointwise ones, with twice the channels between them."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            SeparableConv(channels, 2 * channels), ConvNormAct(2 * channels, channels, relu=False)
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.body(features)


class SpatialPyramidPooling(nn.Module):
    """Enlarges the receptive field with three chained 5x5 max pools."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = ConvNormAct(4 * channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.mix(pool_pyramid(features, 3))


def pool_pyramid(features: Tensor, pool_count: int) -> Tensor:
    """Concatenate `features` (N, C, H, W) with its chained 5x5 max pools, into (N, (pool_count + 1) * C, H, W)."""
    levels = [features]
    for _ in range(pool_count):
        levels.append(F.max_pool2d(levels[-1], 5, 1, 2))
    return torch.cat(levels, 1)


def build_context_block(in_channels: int, channels: int) -> nn.Sequential:
    """Return the block that projects a stride-32 feature map to `channels` and enlarges its receptive field."""
    return nn.Sequential(
        ConvNormAct(in_channels, channels), SpatialPyramidPooling(channels), InvertedResidual(channels)
    )
