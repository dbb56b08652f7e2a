"""Keeps every training image in device memory, and renders batches there. Its batches equal `BatchLoader`'s."""

import itertools
import logging

import numpy as np
import torch
from torch import Tensor

from lookonce.core.concurrency import get_cpu_count, map_in_threads
from lookonce.core.files import MEGABYTE
from lookonce.core.progress import show_progress
from lookonce.training.data.augmentation import PADDING_VALUE, AugmentationParameters
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.data.labels import LabelTable
from lookonce.training.data.loader import BatchLoader, copy_to_device
from lookonce.training.recipe import Recipe

MAX_MEMORY_FRACTION = 0.5  # of the free device memory; the rest is for activations
UPLOAD_IMAGE_COUNT = 256  # images in one copy to the device
MAX_RENDERED_PIXELS = 1 << 23  # in one call; each needs about 60 bytes of temporary memory

log = logging.getLogger(__name__)


class DeviceBatchLoader(BatchLoader):
    """Decodes each image once, into one buffer on `device`. Sampling and labels stay on the host."""

    def __init__(
        self,
        dataset: CachedImageDataset,
        labels: LabelTable,
        recipe: Recipe,
        seed: int,
        device: torch.device,
        use_compile: bool = False,
    ) -> None:
        super().__init__(dataset, labels, recipe, seed)
        self._render = torch.compile(render_batch, dynamic=False) if use_compile else render_batch
        self._buffer = torch.empty(count_pixels(dataset), 3, dtype=torch.uint8, device=device)
        self._locations = np.zeros((len(dataset), 3), np.int64)  # each image's offset in the buffer, width and height
        log.info("loading the training images into %d MB on %s", self._buffer.nbytes // MEGABYTE, device)
        self._upload_images()
        self._replacement_indices = np.arange(len(dataset))
        for index in list(dataset.unreadable):
            self._replacement_indices[index] = dataset.load_next_readable(index)[0]

    def prefetch_batch(self, position: int, progress: float, size: int) -> None:
        """Do nothing: the device's queue already runs behind the host."""

    def _upload_images(self) -> None:
        images = map_in_threads(self.dataset.load_image, range(len(self.dataset)), get_cpu_count())
        indexed_images = enumerate(show_progress(images, len(self.dataset)))
        readable_images = ((index, pixels) for index, pixels in indexed_images if pixels is not None)
        offset = 0
        for chunk in itertools.batched(readable_images, UPLOAD_IMAGE_COUNT):  # noqa: B911
            chunk_offset = offset
            for index, pixels in chunk:
                height, width = pixels.shape[:2]
                self._locations[index] = offset, width, height
                offset += width * height
            chunk_pixels = np.concatenate([pixels.reshape(-1, 3) for _, pixels in chunk])
            self._buffer[chunk_offset:offset] = torch.from_numpy(chunk_pixels)

    def _render_images(
        self, requested_indices: np.ndarray, parameters: AugmentationParameters
    ) -> tuple[Tensor, np.ndarray]:
        source_indices = np.where(requested_indices >= 0, self._replacement_indices[requested_indices], -1)
        # No pixel of an unused tile is selected, but its addresses must be valid.
        locations = self._locations[np.where(source_indices >= 0, source_indices, source_indices[:, :1])]
        geometry = (parameters.origins, parameters.extents, parameters.color_matrices)
        arrays = [locations, parameters.split_points, *(array.astype(np.float32) for array in geometry)]
        chunk_count = -(-len(source_indices) * parameters.size**2 // MAX_RENDERED_PIXELS)
        chunks = [copy_to_device(torch.from_numpy(array), self._buffer.device).chunk(chunk_count) for array in arrays]
        outputs = [self._render(self._buffer, parameters.size, *chunk) for chunk in zip(*chunks, strict=True)]
        return torch.cat(outputs), source_indices


def count_pixels(dataset: CachedImageDataset) -> int:
    """Return an upper bound on the pixels of all the decoded images of `dataset`."""
    sizes = np.array([(sample.width, sample.height) for sample in dataset.samples], np.int64)
    return int(sizes.clip(max=dataset.max_size).prod(1).sum())


def fits_in_device_memory(dataset: CachedImageDataset, device: torch.device) -> bool:
    """Return whether the decoded images of `dataset` fit on the CUDA device `device`."""
    free_bytes, _ = torch.cuda.mem_get_info(device)
    return 3 * count_pixels(dataset) <= MAX_MEMORY_FRACTION * free_bytes


def render_batch(
    buffer: Tensor,
    size: int,
    locations: Tensor,
    split_points: Tensor,
    origins: Tensor,
    extents: Tensor,
    color_matrices: Tensor,
) -> Tensor:
    """Warp with bilinear interpolation, and transform the colors. Return (N, size, size, 3) uint8 RGB.

    Args:
        buffer: (pixel_count, 3) uint8, the source images in row-major order, end to end.
        size: The side of the output.
        locations: (N, 4, 3) long, the offset in `buffer`, the width and the height of each tile's source.
        split_points, origins, extents, color_matrices: As in AugmentationParameters.
    """
    offsets, widths, heights = locations[..., None].unbind(2)  # each (N, 4, 1)
    centers = torch.arange(size, device=buffer.device) + 0.5
    is_right = (centers > split_points[:, :1])[:, None, :]  # (N, 1, size)
    is_bottom = (centers > split_points[:, 1:])[:, :, None]  # (N, size, 1)

    def select_by_column(values: Tensor) -> Tensor:
        """(N, 4, size), for each tile and output column -> (N, size, size)."""
        top_left, top_right, bottom_left, bottom_right = values[:, :, None, :].unbind(1)
        return bottom_right.where(is_right, bottom_left).where(is_bottom, top_right.where(is_right, top_left))

    def select_by_row(values: Tensor) -> Tensor:
        """(N, 4, size), for each tile and output row -> (N, size, size)."""
        top_left, top_right, bottom_left, bottom_right = values[:, :, :, None].unbind(1)
        return bottom_right.where(is_bottom, top_right).where(is_right, bottom_left.where(is_bottom, top_left))

    column_taps = _compute_taps((centers - origins[..., :1]) / extents[..., :1], widths)
    row_taps = _compute_taps((centers - origins[..., 1:]) / extents[..., 1:], heights)
    pixels = torch.full((len(locations), size, size, 3), float(PADDING_VALUE), device=buffer.device)
    for (rows, row_weights), (columns, column_weights) in itertools.product(row_taps, column_taps):
        addresses = select_by_row(offsets + rows * widths) + select_by_column(columns)
        weights = select_by_row(row_weights) * select_by_column(column_weights)
        pixels = pixels.addcmul(weights[..., None], buffer[addresses].float() - PADDING_VALUE)

    colors = color_matrices[:, None, None, :, 3]
    for channel in range(3):
        colors = colors.addcmul(color_matrices[:, None, None, :, channel], pixels[..., channel, None])
    return colors.round().clamp(0, 255).to(torch.uint8)


def _compute_taps(fractions: Tensor, lengths: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the two source indices around each of `fractions`, with their weights. Outside the source, it is 0."""
    positions = fractions * lengths - 0.5
    first_indices = positions.floor()
    taps = []
    for indices in (first_indices, first_indices + 1):
        weights = (1 - (positions - indices).abs()) * ((indices >= 0) & (indices < lengths))
        taps.append((indices.long().clamp(min=0).minimum(lengths - 1), weights))
    return taps
