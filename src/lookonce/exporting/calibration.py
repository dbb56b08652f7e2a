"""Selects the images that calibrate quantization, and those that measure it. A test split is never read."""

import logging
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookonce.core.errors import InputError
from lookonce.core.sampling import select_evenly
from lookonce.datasets.dataset import Dataset, Sample
from lookonce.datasets.training_data import load_training_data
from lookonce.media.images import read_image
from lookonce.media.pixels import resize_image

MAX_CALIBRATION_IMAGES = 256
MAX_VALIDATION_IMAGES = 1000

log = logging.getLogger(__name__)


class CalibrationData(NamedTuple):
    """The splits are those that `train` uses."""

    images: np.ndarray  # (N, size, size, 3) uint8 RGB, from `train_samples`
    train_samples: list[Sample]
    val_dataset: Dataset  # its only split is "val"


def load_calibration_data(data: str | os.PathLike[str], size: int) -> CalibrationData:
    """Load the dataset `data`, and decode its calibration images at `size`.

    Raises:
        LookonceError: `data` is invalid, or has no readable training image.
    """
    training_data = load_training_data([os.fspath(data)])
    for problem in training_data.problems:
        if problem.severity == "error":
            log.warning("%s", problem)
    images = read_calibration_images(training_data.train, size)
    if not len(images):
        raise InputError(data, "no training image can be read")
    val_samples = select_evenly(training_data.val, MAX_VALIDATION_IMAGES)
    val_dataset = Dataset("coco", Path(data), training_data.classes, {"val": val_samples})
    return CalibrationData(images, training_data.train, val_dataset)


def read_calibration_images(samples: list[Sample], size: int, max_count: int = MAX_CALIBRATION_IMAGES) -> np.ndarray:
    """Return the readable ones of up to `max_count` evenly spaced `samples`, as (N, size, size, 3) uint8 RGB."""
    images = []
    for sample in select_evenly(samples, max_count):
        try:
            images.append(resize_image(read_image(sample.path, min_size=size).pixels, size))
        except InputError as error:
            log.warning("%s; the image is skipped", error)
    return np.array(images, np.uint8)
