"""Decodes and caches the images of a list of samples."""

import logging
import threading
from collections.abc import Sequence

import cv2
import numpy as np

from lookonce.core.errors import InputError, LookonceError
from lookonce.core.files import MEGABYTE
from lookonce.datasets.dataset import Sample
from lookonce.media.images import read_image

DEFAULT_CACHE_BYTES = 512 * MEGABYTE
MAX_SIZE_RATIO = 1.5  # augmentation zooms in, so images are kept up to this much larger than the input

log = logging.getLogger(__name__)


class CachedImageDataset:
    """Thread-safe access to downscaled images by index. An unreadable image is logged once, and then skipped.

    Args:
        samples: The images and their objects.
        size: The network's input size.
        cache_bytes: Decoded images are cached up to this total. The others are decoded on each access.

    Attributes:
        unreadable: The error of each image that failed to decode, by index.
    """

    def __init__(self, samples: Sequence[Sample], size: int, cache_bytes: int = DEFAULT_CACHE_BYTES) -> None:
        self.samples = samples
        self.size = size
        self.max_size = int(size * MAX_SIZE_RATIO)
        self.unreadable: dict[int, InputError] = {}
        self._cache: dict[int, np.ndarray] = {}
        self._remaining_cache_bytes = cache_bytes
        self._cache_lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.samples)

    def load_image(self, index: int) -> np.ndarray | None:
        """Return (H, W, 3) uint8 RGB with no side above `max_size`, or None if the image is unreadable."""
        if index in self._cache or index in self.unreadable:
            return self._cache.get(index)
        try:
            pixels = self._decode_image(self.samples[index].path)
        except InputError as error:
            if self.unreadable.setdefault(index, error) is error:
                log.warning("%s; the image is skipped", error)
            return None
        with self._cache_lock:
            if pixels.nbytes <= self._remaining_cache_bytes and index not in self._cache:
                self._cache[index] = pixels
                self._remaining_cache_bytes -= pixels.nbytes
        return pixels

    def load_next_readable(self, start_index: int) -> tuple[int, np.ndarray]:
        """Return the index and the pixels of the first readable image from `start_index` on, wrapping around.

        Raises:
            LookonceError: No image is readable.
        """
        for offset in range(len(self)):
            index = (start_index + offset) % len(self)
            if (pixels := self.load_image(index)) is not None:
                return index, pixels
        raise LookonceError(f"none of the {len(self)} training images can be read")

    def _decode_image(self, path: str) -> np.ndarray:
        pixels = read_image(path, min_size=self.size).pixels
        height, width = pixels.shape[:2]
        if max(width, height) <= self.max_size:
            return pixels
        interpolation = cv2.INTER_AREA if max(width, height) > 2 * self.max_size else cv2.INTER_LINEAR
        return cv2.resize(pixels, (min(width, self.max_size), min(height, self.max_size)), interpolation=interpolation)
