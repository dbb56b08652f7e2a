"""Exemplars: the features of cells in which a dense model detects its classes.

They replace a model's training images when a class is added to it, as examples of what the new class is not.
"""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lookonce.core.errors import InputError
from lookonce.core.model_registry import EXEMPLARS_SUFFIX
from lookonce.core.sampling import select_evenly
from lookonce.datasets.dataset import Sample
from lookonce.media.pixels import resize_image
from lookonce.models.base import normalize_pixels
from lookonce.models.dense.base import DenseNetwork
from lookonce.models.dense.class_probe import pool_neighborhood
from lookonce.models.serialization import read_tensors, write_tensors
from lookonce.training.data.image_dataset import CachedImageDataset

# The candidates of an image on each level. Most objects that resemble a new one are on the coarsest level.
CELL_COUNTS = (2, 4, 10)
EXEMPLARS_PER_CLASS = 64
MIN_EXEMPLAR_COUNT = 256
MAX_EXEMPLAR_COUNT = 2048
MIN_SCORE = 0.02  # a cell below it is background


@dataclass(frozen=True)
class Exemplars:
    """The features of n cells.

    Attributes:
        features: (n, channels) float32. The input of the class probe at the cell, then that of its level's class
            predictor, padded with zeros to the widest level's.
        levels: (n,) int64, indices into STRIDES.
        class_ids: (n,) int64, the class that the model predicts, or -1 if it no longer has that class.
    """

    features: Tensor
    levels: Tensor
    class_ids: Tensor

    def concatenate(self, other: Self) -> Self:
        """Return the cells of both."""
        return type(self)(*map(torch.cat, zip(vars(self).values(), vars(other).values(), strict=True)))

    def to_tensors(self) -> dict[str, Tensor]:
        """Return the tensors of a file, with the features quantized to 8 bits in each channel's range."""
        minimum, maximum = self.features.aminmax(dim=0)
        step = (maximum - minimum).clamp(min=1e-6) / 255
        quantized_features = ((self.features - minimum) / step).round().to(torch.uint8)
        return vars(self) | {"features": quantized_features, "minimum": minimum, "step": step}

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Tensor]) -> Self:
        """Restore the result of `to_tensors`."""
        return cls(tensors["features"] * tensors["step"] + tensors["minimum"], tensors["levels"], tensors["class_ids"])


def collect_exemplars(
    network: DenseNetwork, samples: Sequence[Sample], size: int, image_count: int, class_ids: Sequence[int]
) -> Exemplars:
    """Run `network`, in eval mode on the CPU, on up to `image_count` of `samples`, and sample cells of `class_ids`.

    Raises:
        LookonceError: No image is readable.
    """
    generator = torch.Generator().manual_seed(0)
    dataset = CachedImageDataset(samples, size, cache_bytes=0)
    indices = select_evenly(range(len(samples)), image_count)
    images = (torch.from_numpy(resize_image(dataset.load_next_readable(index)[1], size)) for index in indices)
    candidates = [cells for image in images for cells in _sample_cells(network, image, list(class_ids), generator)]
    features, levels, cell_class_ids, scores = map(torch.cat, zip(*candidates, strict=True))
    weights = scores.sqrt() / cell_class_ids.bincount(scores.sqrt())[cell_class_ids]  # equal for each class
    count = int(np.clip(EXEMPLARS_PER_CLASS * len(class_ids), MIN_EXEMPLAR_COUNT, MAX_EXEMPLAR_COUNT))
    selected = torch.multinomial(weights, min(count, len(weights)), generator=generator)
    return Exemplars(features[selected], levels[selected], cell_class_ids[selected])


@torch.no_grad()
def _sample_cells(
    network: DenseNetwork, image: Tensor, class_ids: list[int], generator: torch.Generator
) -> list[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """Return, for each level of `image` (size, size, 3) uint8, the fields of some cells' Exemplars and their scores."""
    predictors = network.get_class_predictors()
    head_maps: list[Tensor] = []
    with ExitStack() as stack:
        for predictor in predictors:
            stack.enter_context(predictor.register_forward_pre_hook(lambda _, inputs: head_maps.append(inputs[0])))
        backbone_maps = network.backbone(normalize_pixels(image[None]))
        logit_maps = [logit_map for _, logit_map in network.predict_maps(backbone_maps)]
    probe_map = pool_neighborhood(backbone_maps[-1])
    head_width = max(predictor.in_channels for predictor in predictors)
    candidates = []
    for level, (head_map, logit_map, count) in enumerate(zip(head_maps, logit_maps, CELL_COUNTS, strict=True)):
        scores, class_indices = logit_map[0, class_ids].sigmoid().clamp(min=1e-6).flatten(1).max(0)
        weights = torch.where(scores > MIN_SCORE, scores.sqrt(), scores / len(scores))
        cells = torch.multinomial(weights, min(count, len(scores)), generator=generator)
        feature_map = torch.cat([F.interpolate(probe_map, head_map.shape[2:]), head_map], 1)
        features = F.pad(feature_map[0].flatten(1)[:, cells].T, (0, head_width - head_map.shape[1]))
        cell_class_ids = torch.tensor(class_ids)[class_indices[cells]]
        candidates.append((features, torch.full_like(cells, level), cell_class_ids, scores[cells]))
    return candidates


def write_exemplars(model_path: Path, exemplars: Exemplars) -> None:
    """Write `exemplars` in the safetensors format, beside the model `model_path`."""
    write_tensors(model_path.with_suffix(EXEMPLARS_SUFFIX), exemplars.to_tensors(), {})


def read_exemplars(model_path: Path, network: DenseNetwork, class_count: int) -> Exemplars | None:
    """Return the exemplars beside the model `model_path`, or None if it has none.

    Raises:
        InputError: The file is damaged, or does not fit the layers of `network` and a model of `class_count` classes.
    """
    path = model_path.with_suffix(EXEMPLARS_SUFFIX)
    if not path.exists():
        return None
    try:
        exemplars = Exemplars.from_tensors(read_tensors(path)[0])
    except (KeyError, RuntimeError) as error:
        raise InputError(path, "this is not a file of exemplars") from error
    predictors = network.get_class_predictors()
    channels = network.backbone.channels[-1] + max(predictor.in_channels for predictor in predictors)
    if exemplars.features.shape != (len(exemplars.levels), channels) or (exemplars.class_ids >= class_count).any():
        raise InputError(path, f"these are not the exemplars of {model_path.name}")
    return exemplars
