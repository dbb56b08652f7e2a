"""Adapts a network with YOLOv1's output tensor to the Network interface."""

import torch
from torch import Tensor, nn

from lookonce.core.boxes import convert_xyxy_to_cxcywh
from lookonce.core.metadata import NetworkOptions
from lookonce.core.model_registry import ModelSpec
from lookonce.models.base import Network, Targets
from lookonce.models.yolov1.decoding import decode
from lookonce.models.yolov1.losses import loss

CELL_SIZE = 64  # input pixels per cell: 448 / 7


class GridNetwork(Network):
    """`forward` returns (N, S, S, 5B + C). A subclass ends in a layer without activation, named `predictor_name`."""

    output_names = ("boxes", "scores", "grid")
    predictor_name = "last"

    def __init__(self, spec: ModelSpec, class_count: int, options: NetworkOptions) -> None:
        super().__init__(spec, class_count)
        self.options = options
        self.S = options.S
        self.B = options.B
        self.cell_channels = 5 * self.B + class_count
        self.size = CELL_SIZE * self.S

    @torch.no_grad()
    def initialize_predictor(self, predictor: nn.Linear | nn.Conv2d) -> None:
        """Center each box in its cell with confidence 0, so that the first gradients are small."""
        size_roots = torch.linspace(0.45, 0.7, self.B)  # different sizes, so that the boxes specialize
        offsets = torch.full_like(size_roots, 0.5)
        slots = torch.stack([offsets, offsets, size_roots, size_roots, torch.zeros_like(size_roots)], 1)
        cell_bias = torch.cat([slots.flatten(), torch.full((self.class_count,), 1 / self.class_count)])
        predictor.weight.mul_(0.05)
        predictor.get_parameter("bias").copy_(cell_bias.repeat(len(predictor.weight) // self.cell_channels))

    def decode_output(self, output: Tensor) -> tuple[Tensor, ...]:
        boxes, scores = decode(output, self.B)
        return boxes * self.size, scores.clamp(0, 1), output  # the predictor is linear, so scores are unbounded

    def compute_loss(self, output: Tensor, targets: Targets, size: int) -> dict[str, Tensor]:
        return loss(output.float(), self.encode_batch(targets, len(output), size), self.B)._asdict()

    def encode_batch(self, targets: Targets, batch_size: int, size: int) -> Tensor:
        """Return `encode_targets` of every image, (N, S, S, 5B + C), computed on the device without blocking."""
        S = self.S
        device = targets.boxes.device
        centers, box_sizes = convert_xyxy_to_cxcywh(targets.boxes.float() / size).split(2, 1)
        positions = (centers * S).long().clamp(0, S - 1)
        slots = torch.cat([centers * S - positions, box_sizes, torch.ones_like(centers[:, :1])], 1)
        one_hot = targets.class_ids[:, None] == torch.arange(self.class_count, device=device)
        rows = torch.cat([slots.repeat(1, self.B), one_hot], 1)
        rows = torch.cat([rows.new_zeros(1, self.cell_channels), rows])  # row 0 is an empty cell

        cell_indices = (targets.image_indices * S + positions[:, 1]) * S + positions[:, 0]
        row_indices = torch.arange(1, len(rows), dtype=torch.int32, device=device)
        last_rows = row_indices.new_zeros(batch_size * S * S).scatter_reduce(0, cell_indices, row_indices, "amax")
        return rows[last_rows].view(batch_size, S, S, self.cell_channels)

    def get_class_rows(self) -> dict[str, Tensor]:
        cell_rows = (torch.arange(self.cell_channels) - 5 * self.B).clamp(min=-1)
        output_count = len(self.get_parameter(f"{self.predictor_name}.bias"))
        return {self.predictor_name: cell_rows.repeat(output_count // self.cell_channels)}
