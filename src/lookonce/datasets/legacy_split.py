"""The training and validation images that version 0.1.0 selected, so that its runs resume on the same split."""

import os
import zlib
from collections.abc import Sequence

import numpy as np

from lookonce.datasets.dataset import Sample
from lookonce.datasets.training_data import TrainingData, load_source, load_val_source

HOLDOUT_FRACTION = 0.1
MAX_HOLDOUT_SIZE = 300
MIN_SPLIT_SIZE = 10


def load_legacy_training_data(
    paths: Sequence[str], val: str | None, split: str | None, initial_classes: Sequence[str]
) -> TrainingData:
    """Like `load_training_data`, but treat the datasets as one, and compare images by path instead of by content."""
    classes = list(initial_classes)
    sources = [load_source(path, split, val is None, classes) for path in paths]
    if val is not None:
        sources.append(load_val_source(val, classes))
    train_samples = [sample for source in sources for sample in source.train]
    val_samples = [sample for source in sources for sample in source.val]
    train_paths = {sample.path for sample in train_samples}
    unseen_samples = [sample for sample in val_samples if sample.path not in train_paths]
    if val is None or len(unseen_samples) == len(val_samples):
        val_samples = unseen_samples
        if not any(len(sample.objects) for sample in val_samples):
            train_samples, val_samples = _split_by_file_name(train_samples)
    return TrainingData(
        classes,
        train_samples,
        val_samples,
        problems=[problem for source in sources for problem in source.dataset.problems],
        dataset_indices=np.zeros(len(train_samples), int),
        val_dataset_indices=np.zeros(len(val_samples), int),
        labeled_classes=np.ones((1, len(classes)), bool),
        validates_on_training_images=not {s.path for s in val_samples}.isdisjoint(s.path for s in train_samples),
    )


def _split_by_file_name(samples: list[Sample]) -> tuple[list[Sample], list[Sample]]:
    annotated_samples = [sample for sample in samples if len(sample.objects)]
    if len(annotated_samples) < MIN_SPLIT_SIZE:
        return samples, samples
    ranked_samples = sorted(samples, key=lambda sample: zlib.crc32(os.fsencode(os.path.basename(sample.path))))
    val_samples = ranked_samples[: min(round(len(samples) * HOLDOUT_FRACTION), MAX_HOLDOUT_SIZE)]
    if not any(len(sample.objects) for sample in val_samples):
        val_samples.append(annotated_samples[0])
    val_paths = {sample.path for sample in val_samples}
    return [sample for sample in samples if sample.path not in val_paths], val_samples
