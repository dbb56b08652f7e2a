"""Backbones from timm."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn

from lookonce.core.errors import LookonceError, UsageError, format_error_message
from lookonce.models.hub import limit_hub_timeouts

STEM_STRIDE = 4


class TimmBackbone(nn.Module):
    """Maps (N, 3, H, W) RGB in 0..1 to one feature map (N, channels[i], H / stride, W / stride) per stride.

    Raises:
        UsageError: timm has no model `name`, or the model has no feature map at one of `strides`.
        LookonceError: The pretrained weights cannot be downloaded.
    """

    body: Any
    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str | None, strides: Sequence[int], pretrained: bool = False) -> None:
        super().__init__()
        # With a prefix such as "hf-hub:", a model file's metadata could trigger a download.
        if not name or ":" in name or not timm.is_model(name):
            raise UsageError(f"timm has no backbone named {name!r}; try resnet18 or mobilenetv3_large_100")
        try:
            with torch.device("meta"):
                probe: Any = timm.create_model(name, features_only=True)
            available_strides = probe.feature_info.reduction()
        except (ValueError, RuntimeError, AttributeError, AssertionError, TypeError) as error:
            raise UsageError(f"timm cannot build {name} as a backbone: {format_error_message(error)}") from error
        if not set(strides) <= set(available_strides):
            raise UsageError(f"the backbone {name} has the strides {available_strides}, but needs {list(strides)}")
        stage_indices = [available_strides.index(stride) for stride in strides]
        limit_hub_timeouts()
        try:
            self.body = timm.create_model(name, pretrained, features_only=True, out_indices=stage_indices)
        except Exception as error:  # the hub client has no common exception class
            raise LookonceError(f"cannot download timm's weights for {name}: {format_error_message(error)}") from error
        self.channels: list[int] = self.body.feature_info.channels()
        self.is_channels_last = getattr(self.body, "output_fmt", None) == "NHWC"
        self.register_buffer("mean", torch.tensor(self.body.pretrained_cfg["mean"]).view(1, 3, 1, 1))
        self.register_buffer("deviation", torch.tensor(self.body.pretrained_cfg["std"]).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        feature_maps = self.body((images - self.mean) / self.deviation)
        return [features.permute(0, 3, 1, 2) for features in feature_maps] if self.is_channels_last else feature_maps

    def get_stem_layers(self) -> list[nn.Module]:
        """Return the layers that have parameters, up to the end of the last stage at STEM_STRIDE or finer."""
        stages = [stage["module"] for stage in self.body.feature_info.info if stage["reduction"] <= STEM_STRIDE]
        if not stages:
            return []
        layers = [(name, layer) for name, layer in self.body.named_modules() if list(layer.parameters(recurse=False))]
        # timm flattens nested module names by replacing dots with underscores.
        prefix = f"{stages[-1]}.".replace(".", "_")
        indices = [index for index, (name, _) in enumerate(layers) if f"{name}.".replace(".", "_").startswith(prefix)]
        return [layer for _, layer in layers[: max(indices, default=-1) + 1]]
