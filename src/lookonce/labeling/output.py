"""Writes the labels and their review page as one dataset."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lookonce.core.errors import LookonceError
from lookonce.datasets.dataset import Sample, concatenate_objects, make_objects
from lookonce.datasets.writer import DatasetWriter
from lookonce.labeling.config import JPEG_QUALITY, LabelingConfig
from lookonce.labeling.review import render_review_page
from lookonce.labeling.thresholds import Thresholds, select_labels
from lookonce.media.encoding import MAX_JPEG_SIDE, encode_image
from lookonce.media.images import read_image

if TYPE_CHECKING:
    from lookonce.labeling.pipeline import ImageCandidates

REVIEW_FILE_NAME = "review.html"
PORTABLE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")  # both CVAT's importers and web browsers read these


def write_dataset(
    writer: DatasetWriter, images: Sequence[ImageCandidates], thresholds: Thresholds, config: LabelingConfig
) -> list[Sample]:
    """Write the candidates above `thresholds`, and return the samples. The dataset appears with its review page.

    Raises:
        LookonceError: No candidate is above its threshold.
    """
    candidates = [image.candidates for image in images]
    labels = [select_labels(image_candidates, thresholds) for image_candidates in candidates]
    if not any(map(len, labels)):
        max_score = max(image_candidates.scores.max(initial=0) for image_candidates in candidates)
        raise LookonceError(
            f"no box reaches its threshold in {len(images)} images; the highest score is {max_score:.3f}. Describe "
            "the objects differently in `classes`, as name=description, or set a lower `score`"
        )
    samples = [
        Sample(image.path, image.width, image.height, make_objects(image_labels.boxes, image_labels.class_ids))
        for image, image_labels in zip(images, labels, strict=True)
    ]
    with writer:
        file_names = [_add_sample(writer, sample).name for sample in samples]
        box_counts = count_boxes(samples, list(config.prompts))
        page = render_review_page(samples, file_names, candidates, thresholds, box_counts, config)
        writer.write_file(REVIEW_FILE_NAME, page)
    return samples


def count_boxes(samples: Sequence[Sample], class_names: Sequence[str]) -> dict[str, int]:
    """Return the number of boxes, by class name."""
    box_counts = np.bincount(concatenate_objects(samples)["class_id"], minlength=len(class_names))
    return dict(zip(class_names, box_counts.tolist(), strict=True))


def _add_sample(writer: DatasetWriter, sample: Sample) -> Path:
    """Copy a portable image, or convert another, and return its path in the dataset."""
    stem, suffix = os.path.splitext(sample.path)
    if suffix.lower() in PORTABLE_SUFFIXES:
        return writer.add_image(sample)
    suffix = ".jpg" if max(sample.width, sample.height) <= MAX_JPEG_SIDE else ".png"
    content = encode_image(read_image(sample.path).pixels, suffix, JPEG_QUALITY)
    return writer.add_image(replace(sample, path=stem + suffix), content=content)
