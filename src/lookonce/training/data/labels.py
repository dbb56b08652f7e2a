"""The labels of a training set in flat arrays, from which a batch's targets are gathered without a Python loop."""

from collections.abc import Sequence

import numpy as np
import torch

from lookonce.datasets.dataset import Sample
from lookonce.models.base import Targets
from lookonce.training.data.augmentation import TILE_COUNT, AugmentationParameters, transform_boxes


class LabelTable:
    """Every object of `samples` except crowd regions, in the order of the images.

    Args:
        samples: The training images.
        dataset_indices: (image_count,) the dataset that each image is from. None: all are from one.
        labeled_classes: (dataset_count, C) bool, the classes that each dataset labels. None: all of them.

    Attributes:
        boxes: (n, 4) as (x0, y0, x1, y1), in fractions of the image.
        class_ids: (n,)
        image_indices: (n,)
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        dataset_indices: np.ndarray | None = None,
        labeled_classes: np.ndarray | None = None,
    ) -> None:
        objects = np.concatenate([sample.objects for sample in samples])
        image_indices = np.repeat(np.arange(len(samples)), [len(sample.objects) for sample in samples])
        image_sizes = np.array([(sample.width, sample.height) * 2 for sample in samples])
        is_target = ~objects["crowd"]
        self.image_indices = image_indices[is_target]
        self.boxes = objects["box"][is_target] / image_sizes[self.image_indices]
        self.class_ids = objects["class_id"][is_target].astype(np.int64)
        self.dataset_indices = np.zeros(len(samples), int) if dataset_indices is None else dataset_indices
        self._labeled_classes = None if labeled_classes is None or labeled_classes.all() else labeled_classes
        self._offsets = np.searchsorted(self.image_indices, np.arange(len(samples) + 1))

    def build_targets(self, source_indices: np.ndarray, parameters: AugmentationParameters) -> Targets:
        """Return a batch's targets, on the host. `source_indices` is (N, 4), the image of each tile or -1."""
        used_tiles = np.flatnonzero(source_indices >= 0)
        sources = source_indices.ravel()[used_tiles]
        counts = self._offsets[sources + 1] - self._offsets[sources]
        tile_indices = np.repeat(used_tiles, counts)
        rows = np.arange(counts.sum()) + np.repeat(self._offsets[sources + 1] - counts.cumsum(), counts)
        boxes, is_kept = transform_boxes(self.boxes[rows], tile_indices, parameters)

        class_mask = None
        if self._labeled_classes is not None:
            tile_masks = self._labeled_classes[self.dataset_indices[source_indices]] | (source_indices < 0)[..., None]
            class_mask = torch.from_numpy(tile_masks.all(1))
        return Targets(
            torch.from_numpy(tile_indices[is_kept] // TILE_COUNT),
            torch.from_numpy(self.class_ids[rows[is_kept]]),
            torch.from_numpy(boxes[is_kept].astype(np.float32)),
            class_mask,
        )
