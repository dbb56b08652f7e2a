"""Selects the training and validation images of one or more datasets. Test images are never among them."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lookonce.core.class_names import match_class_names
from lookonce.core.errors import InputError, UsageError
from lookonce.core.files import MEGABYTE
from lookonce.datasets.builder import DatasetBuilder
from lookonce.datasets.dataset import ALL_CROWDS_MESSAGE, Dataset, Sample, concatenate_objects, remap_class_ids
from lookonce.datasets.fingerprints import DescriptorCache, find_copies, get_file_size
from lookonce.datasets.loading import open_dataset
from lookonce.datasets.partition import partition_samples
from lookonce.datasets.problems import Problem, ProblemLog
from lookonce.datasets.splits import UNSPLIT, select_split

HOLDOUT_FRACTION = 0.1
MAX_HOLDOUT_SIZE = 300
MIN_SPLIT_SIZE = 10  # annotated images
# Above either limit, decoding every image would delay the start, so only identical files count as copies.
MAX_DECODED_IMAGES = 20_000
MAX_DECODED_BYTES = 2048 * MEGABYTE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingData:
    """The images of a training run. Their class ids index `classes`.

    Attributes:
        dataset_indices: (len(train),) the position in `paths` of each training image's dataset.
        val_dataset_indices: (len(val),) likewise. It is 0 for the images of a separate validation dataset.
        labeled_classes: (dataset_count, C) bool, whether a dataset's training images have a box of a class.
        label_model: The model that generated validation labels, if any did.
        validates_on_training_images: Whether some validation images are training images, for lack of others.
    """

    classes: list[str]
    train: list[Sample]
    val: list[Sample]
    problems: list[Problem]
    dataset_indices: np.ndarray
    val_dataset_indices: np.ndarray
    labeled_classes: np.ndarray
    label_model: str | None = None
    validates_on_training_images: bool = False


@dataclass
class _Source:
    dataset: Dataset
    train: list[Sample]
    val: list[Sample]
    test_paths: list[str]


def load_training_data(
    paths: Sequence[str | os.PathLike[str]],
    val: str | os.PathLike[str] | None = None,
    split: str | None = None,
    initial_classes: Sequence[str] = (),
) -> TrainingData:
    """Join datasets by class name, remove the images that leak between splits, and hold out validation images.

    Args:
        paths: The datasets to train on.
        val: The dataset to validate on. The default is each dataset's val split, or else a part of its training images.
        split: The split to train on. The default is train, else trainval, else the only one.
        initial_classes: The first classes of the result, whether or not a dataset has them.

    Raises:
        InputError: A needed split is damaged or empty, or there is no box to learn from.
        UsageError: A dataset has only a test split, or lacks `split`.
    """
    classes = list(initial_classes)
    sources = [load_source(path, split, val is None, classes) for path in paths]
    val_sources = sources if val is None else [load_val_source(val, classes)]
    all_sources = sources if val is None else sources + val_sources
    location = ", ".join(os.fspath(path) for path in paths)
    _check_has_boxes([sample for source in sources for sample in source.train], location)

    test_paths = [path for source in all_sources for path in source.test_paths]
    image_paths = [sample.path for source in all_sources for sample in (*source.train, *source.val)]
    descriptor_cache = _create_descriptor_cache([*image_paths, *test_paths])
    problems = ProblemLog()
    test_copies = find_copies(image_paths, test_paths, descriptor_cache)
    for source in all_sources:
        source.train = _remove_copies(source.train, test_copies, "test", "training", problems)
        source.val = _remove_copies(source.val, test_copies, "test", "validation", problems)
    if not any(source.train for source in sources):
        raise InputError(location, "every training image is also in the test split, which training never uses")
    if val is not None and not val_sources[0].val:
        raise InputError(val, "every validation image is also in a test split, which training never uses")

    for source in sources if val is None else ():
        _ensure_validation_images(source, descriptor_cache)
    val_samples = [sample for source in val_sources for sample in source.val]
    uses_training_images = _remove_validation_images(sources, val_samples, descriptor_cache, problems)
    train_samples = [sample for source in sources for sample in source.train]
    _check_has_boxes(train_samples, location)

    labeled_classes = np.zeros((len(sources), len(classes)), bool)
    for dataset_index, source in enumerate(sources):
        objects = concatenate_objects(source.train)
        labeled_classes[dataset_index, objects["class_id"][~objects["crowd"]]] = True
    return TrainingData(
        classes,
        train_samples,
        val_samples,
        [problem for source in all_sources for problem in source.dataset.problems] + problems.to_list(),
        np.repeat(np.arange(len(sources)), [len(source.train) for source in sources]),
        np.repeat(np.arange(len(val_sources)), [len(source.val) for source in val_sources]),
        labeled_classes,
        next(filter(None, (source.dataset.label_model for source in val_sources)), None),
        uses_training_images,
    )


def split_validation_set(
    samples: list[Sample], descriptor_cache: DescriptorCache | None = None
) -> tuple[list[Sample], list[Sample]]:
    """Return the training and the validation images. Every run on the same files holds out the same ones.

    With too few images, both are `samples`. `descriptor_cache` enables the detection of near-duplicates.
    """
    image_count = sum(bool(len(sample.objects)) for sample in samples)
    if image_count >= MIN_SPLIT_SIZE:
        target_size = min(round(len(samples) * HOLDOUT_FRACTION), MAX_HOLDOUT_SIZE)
        partition = partition_samples(samples, {"val": target_size}, descriptor_cache, max_overshoot=2)
        if _has_targets(partition["val"]):
            log.info("%d of the %d training images are held out for validation", len(partition["val"]), len(samples))
            return partition["train"], partition["val"]
    log.warning(
        "%d annotated images, but a validation split needs %d distinct ones; "
        "mAP is computed on the training set and is overestimated",
        image_count,
        MIN_SPLIT_SIZE,
    )
    return samples, samples


def load_source(path: str | os.PathLike[str], split: str | None, needs_val: bool, classes: list[str]) -> _Source:
    """Load the splits of a training dataset, and append its new class names to `classes`."""
    reader = open_dataset(path)
    available = _remove_test_split(list(reader.split_locations), path)
    train_split = select_split(available, ("train", "trainval", UNSPLIT), split)
    # trainval contains val, so it leaves nothing to validate on.
    has_val = needs_val and "val" in available and train_split not in ("val", "trainval")
    dataset = DatasetBuilder(reader).build_dataset([train_split, "val"] if has_val else [train_split])
    if split is None and train_split != UNSPLIT and UNSPLIT in available:
        log.warning("%s: images outside the split directories are not used", os.fspath(path))
    class_ids = _join_classes(dataset.classes, classes)
    if has_val:
        _check_has_boxes(dataset.get_split(train_split), reader.split_locations[train_split])
        _check_has_boxes(dataset.get_split("val"), reader.split_locations["val"], "validation")
    return _Source(
        dataset,
        remap_class_ids(dataset.get_split(train_split), class_ids),
        remap_class_ids(dataset.get_split("val"), class_ids) if has_val else [],
        reader.list_images("test") if "test" in reader.split_locations else [],
    )


def load_val_source(path: str | os.PathLike[str], classes: list[str]) -> _Source:
    """Load a validation dataset, and append its new class names to `classes`."""
    reader = open_dataset(path)
    split = select_split(_remove_test_split(list(reader.split_locations), path), ("val", UNSPLIT))
    dataset = DatasetBuilder(reader).build_dataset([split])
    samples = remap_class_ids(dataset.get_split(split), _join_classes(dataset.classes, classes))
    return _Source(dataset, [], samples, reader.list_images("test") if "test" in reader.split_locations else [])


def _remove_test_split(splits: list[str], path: str | os.PathLike[str]) -> list[str]:
    if splits == ["test"]:
        raise UsageError(f"{os.fspath(path)} has only a test split, which training never uses")
    return [split for split in splits if split != "test"]


def _join_classes(names: list[str], classes: list[str]) -> np.ndarray:
    """Append the `names` that `classes` lacks, and return the index in `classes` of each name."""
    class_ids = match_class_names(names, classes)
    for position, name in enumerate(names):
        if class_ids[position] < 0:
            class_ids[position] = len(classes)
            classes.append(name)
    return np.array(class_ids, int)


def _has_targets(samples: list[Sample]) -> bool:
    return any(not sample.objects["crowd"].all() for sample in samples)


def _check_has_boxes(samples: list[Sample], location: str, purpose: str = "training") -> None:
    if not _has_targets(samples):
        has_crowds = any(len(sample.objects) for sample in samples)
        reason = ALL_CROWDS_MESSAGE if has_crowds else f"the {purpose} images have no boxes at all"
        raise InputError(location, f"{reason}, so {purpose} is impossible")


def _create_descriptor_cache(paths: list[str]) -> DescriptorCache | None:
    if len(paths) <= MAX_DECODED_IMAGES and sum(map(get_file_size, paths)) <= MAX_DECODED_BYTES:
        return DescriptorCache()
    log.info("in data of this size, only identical files count as copies across splits; data check compares pixels")
    return None


def _remove_copies(
    samples: list[Sample], copies: dict[str, str], split: str, purpose: str, problems: ProblemLog
) -> list[Sample]:
    for path in (sample.path for sample in samples if sample.path in copies):
        location = path if copies[path] == path else f"{path} = {copies[path]}"
        problems.add("repair", f"an image is also in {split}, and is left out of {purpose}", location, path)
    return [sample for sample in samples if sample.path not in copies]


def _ensure_validation_images(source: _Source, descriptor_cache: DescriptorCache | None) -> None:
    """Hold out training images, unless the dataset has a val split with boxes that is not most of its train split."""
    train_paths = [sample.path for sample in source.train]
    copies = find_copies(train_paths, [sample.path for sample in source.val], descriptor_cache)
    if 2 * len(copies) > len(train_paths):
        repeated_paths = {*copies, *copies.values()}
        source.val = [sample for sample in source.val if sample.path not in repeated_paths]
    if source.train and not _has_targets(source.val):
        source.train, source.val = split_validation_set(source.train, descriptor_cache)


def _remove_validation_images(
    sources: list[_Source], val_samples: list[Sample], descriptor_cache: DescriptorCache | None, problems: ProblemLog
) -> bool:
    """Remove the validation images from training. Return whether some had to stay."""
    train_paths = [sample.path for source in sources for sample in source.train]
    copies = find_copies(train_paths, [sample.path for sample in val_samples], descriptor_cache)
    has_overlap = False
    for source in sources:
        copy_count = sum(sample.path in copies for sample in source.train)
        if 2 * copy_count <= len(source.train):
            source.train = _remove_copies(source.train, copies, "val", "training", problems)
            continue
        has_overlap = True
        if source.val is not source.train:
            log.warning("%d training images are validation images too, so mAP is overestimated", copy_count)
    return has_overlap
