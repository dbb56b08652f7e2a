"""A linear classifier on the backbone's last feature map, whose logits are added to those of every level.

A head's features describe only the classes that it was trained on. The backbone's features also separate other
classes, so a class that is added to a frozen network is learned from both.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

NEIGHBORHOOD_SIZE = 5  # cells per side; one cell alone gives twice as many false detections


class ClassProbe(nn.Module):
    """Maps (N, channels, rows, columns) to logits (N, class_count, rows, columns). They are 0 until trained."""

    mean: Tensor
    scale: Tensor

    def __init__(self, channels: int, class_count: int) -> None:
        super().__init__()
        self.predictor = nn.Conv2d(channels, class_count, 1)
        for parameter in self.predictor.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("mean", torch.zeros(1, channels, 1, 1))
        self.register_buffer("scale", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        return pool_neighborhood(self.classify_cells(features))  # equal to pooling first, with fewer channels

    def classify_cells(self, features: Tensor) -> Tensor:
        """Return the logits of `features` that are already pooled."""
        return self.predictor((features - self.mean) * self.scale)

    def fit_normalization(self, features: Tensor) -> None:
        """Center `features` (n, channels) and scale them to a norm of about 10, so one learning rate fits any width."""
        mean = features.mean(0)
        self.mean.copy_(mean.view_as(self.mean))
        self.scale.copy_(10 / (features - mean).norm(dim=1).mean().clamp(min=1e-3))


def pool_neighborhood(feature_map: Tensor) -> Tensor:
    """Average each cell of (N, channels, rows, columns) with its neighbors."""
    return F.avg_pool2d(feature_map, NEIGHBORHOOD_SIZE, 1, NEIGHBORHOOD_SIZE // 2, count_include_pad=False)
