"""The order of the training images: a function of the seed and of the position in the run, so that a run resumes."""

from functools import lru_cache

import numpy as np

REPEAT_THRESHOLD = 0.02  # a class in a smaller fraction of the images is oversampled
MIN_CLASS_FREQUENCY = 1e-3
BACKGROUND_WEIGHT = 0.3  # of an image without objects


class ImageSampler:
    """An endless sequence of shuffled epochs. In each, an image appears in proportion to its weight.

    Args:
        weights: (image_count,) positive. With equal weights, an epoch holds each image once.
        dataset_indices: (image_count,) the dataset that each image is from.
        seed: Selects the sequence.
    """

    def __init__(self, weights: np.ndarray, dataset_indices: np.ndarray, seed: int) -> None:
        self._seed = seed
        self._dataset_indices = dataset_indices
        self._order = np.argsort(dataset_indices, stable=True)
        self._cumulative_weights = np.cumsum(weights[self._order], dtype=np.float64)
        self._dataset_bounds = np.cumsum([0, *np.bincount(dataset_indices, weights)])
        self._get_epoch = lru_cache(4)(self._sample_epoch)

    def get_indices(self, position: int, count: int) -> np.ndarray:
        """Return (count,) image indices from `position` on. They continue into the next epoch."""
        epochs, offsets = np.divmod(np.arange(position, position + count), len(self._order))
        return np.concatenate([self._get_epoch(int(epoch))[offsets[epochs == epoch]] for epoch in np.unique(epochs)])

    def sample_from_same_dataset(self, indices: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return (len(indices), count) image indices. Each row is from the dataset of that element of `indices`."""
        datasets = self._dataset_indices[indices, None]
        low = self._dataset_bounds[datasets]
        high = self._dataset_bounds[datasets + 1]
        return self._find_indices(rng.uniform(low, high, (len(indices), count)))

    def _sample_epoch(self, epoch: int) -> np.ndarray:
        """Systematic resampling: an image's count differs from its expected count by less than 1."""
        rng = np.random.default_rng([self._seed, 0, epoch])
        image_count = len(self._order)
        points = (np.arange(image_count) + rng.random()) * (self._cumulative_weights[-1] / image_count)
        return rng.permutation(self._find_indices(points))

    def _find_indices(self, points: np.ndarray) -> np.ndarray:
        return self._order[np.searchsorted(self._cumulative_weights[:-1], points, side="right")]


def compute_repeat_factors(image_indices: np.ndarray, class_ids: np.ndarray, image_count: int) -> np.ndarray:
    """Return (image_count,) sampling weights that favor rare classes (Gupta et al., LVIS, 2019).

    Args:
        image_indices: (n,) the image of each object.
        class_ids: (n,) the class of each object.
        image_count: The number of images, including those without objects.
    """
    class_count = int(class_ids.max(initial=0)) + 1
    unique_pairs = np.unique(image_indices * class_count + class_ids)
    pair_images, pair_classes = np.divmod(unique_pairs, class_count)
    frequencies = np.bincount(pair_classes, minlength=class_count) / image_count
    class_factors = np.sqrt(REPEAT_THRESHOLD / frequencies.clip(min=MIN_CLASS_FREQUENCY)).clip(min=1)
    weights = np.full(image_count, BACKGROUND_WEIGHT)
    np.maximum.at(weights, pair_images, class_factors[pair_classes])
    return weights
