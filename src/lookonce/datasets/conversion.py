"""Writes a copy of a dataset: in another format, with other classes, or with new splits."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lookonce.core.arguments import check_integer, check_number
from lookonce.core.class_names import match_class_names
from lookonce.core.errors import InputError, UsageError
from lookonce.core.progress import show_progress
from lookonce.core.text import format_truncated_list
from lookonce.datasets.builder import DatasetBuilder
from lookonce.datasets.dataset import Dataset, Sample, concatenate_objects, remap_class_ids
from lookonce.datasets.fingerprints import DescriptorCache, find_copies
from lookonce.datasets.formats.registry import WRITABLE_FORMATS
from lookonce.datasets.loading import DatasetLike, open_dataset
from lookonce.datasets.partition import partition_samples
from lookonce.datasets.problems import Problem
from lookonce.datasets.splits import sort_splits
from lookonce.datasets.writer import check_output_directory, check_writable_format, create_writer

DEFAULT_VAL_FRACTION = 0.2

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConversionResult:
    """A written dataset. It can be passed wherever a dataset's path is expected.

    Attributes:
        split_sizes: The number of images in each split.
        losses: What `format` cannot represent, and how often that occurred.
        problems: Those of the source dataset.
    """

    directory: Path
    format: str
    split_sizes: dict[str, int]
    losses: Counter[str]
    problems: list[Problem]

    def __fspath__(self) -> str:
        return os.fspath(self.directory)


def convert_dataset(
    data: DatasetLike,
    to: str,
    out: str | os.PathLike[str],
    *,
    rename: Mapping[str, str] | None = None,
    keep: Sequence[str] | None = None,
) -> ConversionResult:
    """Copy a dataset's images and annotations. `out` does not exist until it is complete.

    Args:
        data: A dataset, or its path.
        to: "yolo", "voc" or "coco".
        out: A new or empty directory.
        rename: The new name of each class to rename. Classes with the same new name are merged.
        keep: The classes to keep, after renaming. An image without any becomes a background image.

    Raises:
        UsageError: An argument is invalid, or names an unknown class.
        InputError: A split is damaged or empty, or a file cannot be written.
    """
    check_writable_format(to)
    check_output_directory(out)
    keep = [keep] if isinstance(keep, str) else keep
    dataset = _load_complete_dataset(data, [*(rename or ()), *(keep or ())])
    return _write_dataset(_change_classes(dataset, rename or {}, keep), to, out)


def split_dataset(
    data: DatasetLike,
    out: str | os.PathLike[str],
    *,
    val: float = DEFAULT_VAL_FRACTION,
    test: float = 0,
    seed: int = 0,
    to: str | None = None,
) -> ConversionResult:
    """Copy a dataset into new train, val and test splits.

    Near-duplicates and the frames of one video stay in one split, and each split gets every class that occurs in enough
    unrelated images. An existing test split stays as it is, so that no test image becomes a training image.

    Args:
        data: A dataset, or its path.
        out: A new or empty directory.
        val: The fraction of the images for validation.
        test: The fraction of the images for testing.
        seed: Selects among the possible splits.
        to: The format to write. The default is the dataset's own if it is writable, and otherwise COCO.

    Raises:
        UsageError: An argument is invalid.
        InputError: There are too few unrelated images, a split is damaged, or a file cannot be written.
    """
    fractions = {"val": check_number("val", val, 0, 1), "test": check_number("test", test, 0, 1)}
    check_integer("seed", seed, 0)
    if not 0 < val + test < 1:
        raise UsageError(f"the sum of `val` and `test` must be above 0 and below 1, got {val + test:g}")
    if to is not None:
        check_writable_format(to)
    check_output_directory(out)
    dataset = _load_complete_dataset(data, ())
    descriptor_cache = DescriptorCache()
    samples = dataset.samples()
    test_samples = dataset.splits.get("test", []) if len(dataset.splits) > 1 else []
    if test_samples:
        suffix = ", so `test` is ignored" if test else ""
        log.info("the existing test split of %d images is kept%s", len(test_samples), suffix)
        paths = [sample.path for sample in samples]
        copies = find_copies(paths, [sample.path for sample in test_samples], descriptor_cache)
        samples = [sample for sample in samples if sample.path not in copies]
        del fractions["test"]
    target_sizes = {name: max(1, round(len(samples) * fraction)) for name, fraction in fractions.items() if fraction}
    splits = partition_samples(samples, target_sizes, descriptor_cache, seed) if samples else {"train": []}
    for name, split in splits.items():
        if not split:
            raise InputError(dataset.root, f"too few unrelated images remain for the split {name}")
    _report_missing_classes(splits, dataset.classes)
    if test_samples:
        splits["test"] = test_samples
    format_name = to or (dataset.format if dataset.format in WRITABLE_FORMATS else "coco")
    return _write_dataset(replace(dataset, splits=splits), format_name, out)


def _load_complete_dataset(data: DatasetLike, trusted_names: Sequence[str]) -> Dataset:
    """Refuse a damaged split: in a copy without it, another split would take its role."""
    dataset = data if isinstance(data, Dataset) else DatasetBuilder(open_dataset(data), trusted_names).build_dataset()
    error_messages = {problem.message for problem in dataset.errors}
    for split, error in dataset.split_errors.items():
        if split != "test" or error.reason in error_messages:
            raise error
    return dataset


def _change_classes(dataset: Dataset, rename: Mapping[str, str], keep: Sequence[str] | None) -> Dataset:
    if not rename and keep is None:
        return dataset
    new_names = list(dataset.classes)
    for class_id, new_name in zip(_find_classes(list(rename), new_names, "rename"), rename.values(), strict=True):
        if not new_name.strip():
            raise UsageError(f"`rename` gives the class {new_names[class_id]!r} an empty name")
        new_names[class_id] = new_name.strip()
    classes = list(dict.fromkeys(new_names))
    if keep is not None:
        classes = list(dict.fromkeys(classes[class_id] for class_id in _find_classes(keep, classes, "keep")))
    if not classes:
        raise UsageError("`keep` must name at least one class")
    class_ids = {name: class_id for class_id, name in enumerate(classes)}
    new_ids = np.array([class_ids.get(name, -1) for name in new_names])
    category_ids = dataset.category_ids and [dataset.category_ids[new_names.index(name)] for name in classes]
    splits = {name: remap_class_ids(samples, new_ids) for name, samples in dataset.splits.items()}
    return replace(dataset, classes=classes, splits=splits, category_ids=category_ids)


def _find_classes(names: Sequence[str], classes: list[str], parameter: str) -> list[int]:
    class_ids = match_class_names(names, classes)
    if -1 in class_ids:
        name = names[class_ids.index(-1)]
        raise UsageError(f"`{parameter}` names {name!r}, but the classes are {format_truncated_list(classes, 100)}")
    return class_ids


def _report_missing_classes(splits: dict[str, list[Sample]], classes: list[str]) -> None:
    class_ids = {name: set(concatenate_objects(samples)["class_id"].tolist()) for name, samples in splits.items()}
    used_ids = set().union(*class_ids.values())
    for name, present_ids in class_ids.items():
        if missing_names := [classes[class_id] for class_id in sorted(used_ids - present_ids)]:
            log.warning(
                "%s lacks classes with too few unrelated images: %s", name, format_truncated_list(missing_names)
            )


def _write_dataset(dataset: Dataset, format_name: str, directory: str | os.PathLike[str]) -> ConversionResult:
    splits_by_path: dict[str, list[str]] = {}
    for split, samples in dataset.splits.items():
        for sample in samples:
            splits_by_path.setdefault(sample.path, []).append(split)
    with create_writer(
        format_name, directory, dataset.classes, label_model=dataset.label_model, category_ids=dataset.category_ids
    ) as writer:
        for sample in show_progress(dataset.samples()):
            writer.add_image(sample, splits_by_path[sample.path])
    split_sizes = {name: len(samples) for name, samples in sort_splits(dataset.splits).items()}
    return ConversionResult(Path(directory), format_name, split_sizes, writer.losses, dataset.problems)
