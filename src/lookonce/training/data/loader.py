"""Builds batches on CPU threads, from images that stream from disk."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import torch

from lookonce.core.concurrency import get_cpu_count
from lookonce.models.base import Targets
from lookonce.training.data.augmentation import TILE_COUNT, AugmentationParameters, render_image, sample_parameters
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.data.labels import LabelTable
from lookonce.training.data.sampler import ImageSampler, compute_repeat_factors
from lookonce.training.recipe import Recipe

MAX_WORKER_COUNT = 16


@dataclass(frozen=True)
class Batch:
    """The input of one training step."""

    pixels: torch.Tensor  # (N, size, size, 3) uint8 RGB
    targets: Targets
    source_indices: np.ndarray  # (N, 4) the training image in each tile, or -1

    def copy_to_device(self, device: torch.device) -> Batch:
        """Return this batch with its tensors on `device`."""
        tensors = {
            name: copy_to_device(value, device) for name, value in vars(self.targets).items() if value is not None
        }
        return Batch(copy_to_device(self.pixels, device), replace(self.targets, **tensors), self.source_indices)


def copy_to_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy through pinned memory on CUDA, where a copy from pageable memory would wait for the device."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


class BatchLoader:
    """A batch is a function of the seed and the arguments of `load_batch`. A small dataset's images repeat."""

    def __init__(self, dataset: CachedImageDataset, labels: LabelTable, recipe: Recipe, seed: int) -> None:
        self.dataset = dataset
        self._labels = labels
        self._recipe = recipe
        self._seed = seed
        weights = np.ones(len(dataset))
        if recipe.balance_classes:
            weights = compute_repeat_factors(labels.image_indices, labels.class_ids, len(dataset))
        weights *= np.bincount(labels.dataset_indices)[labels.dataset_indices] ** (recipe.dataset_size_exponent - 1.0)
        self._sampler = ImageSampler(weights, labels.dataset_indices, seed)
        self._executor = ThreadPoolExecutor(min(get_cpu_count(), MAX_WORKER_COUNT))
        self._prefetch_executor = ThreadPoolExecutor(1)
        self._prefetched: dict[int, Future[Batch]] = {}

    def load_batch(self, position: int, progress: float, size: int) -> Batch:
        """Return a batch.

        Args:
            position: The index of the batch's first image in the sampler's sequence.
            progress: From 0 to 1 over the run. It sets the mosaic probability.
            size: The side of the output images.

        Raises:
            LookonceError: No training image is readable.
        """
        future = self._prefetched.pop(position, None)
        return future.result() if future else self._build_batch(position, progress, size)

    def prefetch_batch(self, position: int, progress: float, size: int) -> None:
        """Start to build the batch that the next `load_batch` at `position` returns."""
        self._prefetched[position] = self._prefetch_executor.submit(self._build_batch, position, progress, size)

    def _build_batch(self, position: int, progress: float, size: int) -> Batch:
        rng = np.random.default_rng([self._seed, 1, position])
        first_indices = self._sampler.get_indices(position, self._recipe.batch_size)
        # A mosaic stays within one dataset, so that one class mask is right for all its tiles.
        other_indices = self._sampler.sample_from_same_dataset(first_indices, TILE_COUNT - 1, rng)
        parameters = sample_parameters(self._recipe, progress, len(first_indices), size, rng)
        bounds = parameters.compute_tile_bounds()
        is_used = (bounds[..., 2:] > bounds[..., :2]).all(2)
        requested_indices = np.where(is_used, np.column_stack([first_indices, other_indices]), -1)
        pixels, source_indices = self._render_images(requested_indices, parameters)
        return Batch(pixels, self._labels.build_targets(source_indices, parameters), source_indices)

    def _render_images(
        self, requested_indices: np.ndarray, parameters: AugmentationParameters
    ) -> tuple[torch.Tensor, np.ndarray]:
        """Return the pixels, and `requested_indices` (N, 4) with each unreadable image's replacement."""
        pixels = np.empty((len(requested_indices), parameters.size, parameters.size, 3), np.uint8)
        source_indices = requested_indices.copy()
        bounds = parameters.compute_tile_bounds()

        def render_output(index: int) -> None:
            sources = {}
            for tile, requested_index in enumerate(requested_indices[index].tolist()):
                if requested_index >= 0:
                    source_indices[index, tile], sources[tile] = self.dataset.load_next_readable(requested_index)
            pixels[index] = render_image(sources, parameters, index, bounds[index])

        list(self._executor.map(render_output, range(len(pixels))))
        return torch.from_numpy(pixels), source_indices
