"""The interface that every network implements, for training and for inference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lookonce.core.metadata import ModelMetadata, NetworkOptions
from lookonce.core.model_registry import ModelSpec


@dataclass(frozen=True)
class Targets:
    """The M objects of a batch of N images, concatenated, so that the number per image is unlimited.

    Attributes:
        image_indices: (M,) int64, the index of each object's image in the batch.
        class_ids: (M,) int64.
        boxes: (M, 4) as (x0, y0, x1, y1), in input pixels.
        class_mask: (N, C) bool, True for the classes that an image's dataset annotates; None for all classes.
            Outside the annotated objects, the other classes do not contribute to a dense network's loss.
    """

    image_indices: Tensor
    class_ids: Tensor
    boxes: Tensor
    class_mask: Tensor | None = None

    def to(self, device: torch.device) -> Targets:
        """Return a copy on `device`. A copy to CUDA does not block the host."""
        tensors = (self.image_indices, self.class_ids, self.boxes, self.class_mask)
        is_cuda = torch.device(device).type == "cuda"
        return Targets(*(None if t is None else t.to(device, non_blocking=is_cuda) for t in tensors))  # type: ignore[arg-type]


class Network(nn.Module):
    """A detector. `forward` takes (N, 3, H, W) RGB in 0..1, and returns the raw output of its family.

    The factory calls a subclass with (spec, class_count, options, pretrained).
    Attribute names of layers are keys in weight files, and cannot change without a migration.
    """

    size: int  # the default input side, in pixels
    size_step = 0  # H and W can be any multiples of this, from twice its value; if 0, both must equal `size`
    options = NetworkOptions()
    needs_float32 = False
    output_names: tuple[str, ...] = ("boxes", "scores")

    def __init__(self, spec: ModelSpec, class_count: int) -> None:
        super().__init__()
        self.spec = spec
        self.architecture = spec.name
        self.class_count = class_count

    def decode_output(self, output: Any) -> tuple[Tensor, ...]:
        """Return `output_names`: boxes (N, K, 4) as corners in input pixels, scores (N, K, C), and any others."""
        raise NotImplementedError

    def compute_loss(self, output: Any, targets: Targets, size: int) -> dict[str, Tensor]:
        """Return the named terms of the loss, for inputs of `size` x `size` pixels. It does not block on the device."""
        raise NotImplementedError

    def get_class_rows(self) -> dict[str, Tensor]:
        """For each layer that depends on the classes, return the class id of each output, or -1 for a box output."""
        raise NotImplementedError

    def get_stem_layers(self) -> list[nn.Module]:
        """Return the backbone's layers down to stride 4, which fine-tuning freezes."""
        backbone: Any = getattr(self, "backbone", None)
        return [] if backbone is None else backbone.get_stem_layers()

    def build_metadata(self, class_names: Sequence[str], size: int | None = None) -> ModelMetadata:
        """Return the metadata to store with this network's weights. `size` overrides the default input side."""
        return ModelMetadata(
            architecture=self.architecture,
            classes=tuple(class_names),
            size=size or self.size,
            size_step=self.size_step,
            rectangular=bool(self.size_step),
            options=self.options,
            needs_float32=self.needs_float32,
        )


class InferenceModel(nn.Module):
    """Maps (N, H, W, 3) uint8 RGB to boxes (N, K, 4) and class scores (N, K, C), before NMS."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return self.network.decode_output(self.network(normalize_pixels(pixels)))


def normalize_pixels(pixels: Tensor) -> Tensor:
    """Convert (N, H, W, 3) uint8 to (N, 3, H, W) float32 in 0..1, in channels-last memory format."""
    return pixels.float().permute(0, 3, 1, 2) * (1 / 255)
