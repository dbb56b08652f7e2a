"""Partitions images into splits, keeping related images together and every class in each split."""

import hashlib
import itertools
import logging
import operator
import os
from collections.abc import Mapping, Sequence

from lookonce.datasets.dataset import Sample
from lookonce.datasets.fingerprints import DescriptorCache
from lookonce.datasets.grouping import group_related_images

log = logging.getLogger(__name__)


def partition_samples(
    samples: Sequence[Sample],
    target_sizes: Mapping[str, int],
    descriptor_cache: DescriptorCache | None,
    seed: int = 0,
    max_overshoot: float = float("inf"),
) -> dict[str, list[Sample]]:
    """Return "train" and each split of `target_sizes`. The result depends on file names and content, not on order.

    Args:
        samples: The images, each once.
        target_sizes: The number of images for each split other than train.
        descriptor_cache: See `group_related_images`.
        seed: Selects among the possible partitions.
        max_overshoot: How many times its target a split may grow, to include every class.
    """
    groups = _divide_dominant_group(samples, group_related_images(samples, descriptor_cache), target_sizes)
    groups.sort(key=lambda group: _compute_shuffle_key(samples[group[0]], seed))
    group_classes = [_collect_class_ids(samples, group) for group in groups]
    groups_by_class: dict[int, list[int]] = {}
    for group_index, class_ids in enumerate(group_classes):
        for class_id in class_ids:
            groups_by_class.setdefault(class_id, []).append(group_index)

    assignments: dict[int, str] = {}
    sizes = dict.fromkeys(("train", *target_sizes), 0)
    covered_classes: dict[str, set[int]] = {split: set() for split in sizes}

    def assign_group(group_index: int, split: str) -> None:
        assignments[group_index] = split
        sizes[split] += len(groups[group_index])
        covered_classes[split] |= group_classes[group_index]

    # Rare classes come first, because they have the fewest choices. Train takes the largest group.
    for class_id in sorted(groups_by_class, key=lambda class_id: (len(groups_by_class[class_id]), class_id)):
        for split in sizes:
            free_groups = [index for index in groups_by_class[class_id] if index not in assignments]
            if class_id in covered_classes[split] or not free_groups:
                continue
            if split == "train":
                assign_group(max(free_groups, key=lambda index: len(groups[index])), split)
            elif sizes[split] < max_overshoot * target_sizes[split]:
                assign_group(min(free_groups, key=lambda index: len(groups[index])), split)
    for group_index, group in enumerate(groups):
        if group_index not in assignments:
            open_splits = (split for split, target in target_sizes.items() if sizes[split] + len(group) / 2 < target)
            assign_group(group_index, next(open_splits, "train"))

    split_by_sample = {index: assignments[group_index] for group_index, group in enumerate(groups) for index in group}
    partition: dict[str, list[Sample]] = {split: [] for split in sizes}
    for index, sample in enumerate(samples):
        partition[split_by_sample[index]].append(sample)
    return partition


def _divide_dominant_group(
    samples: Sequence[Sample], groups: list[list[int]], target_sizes: Mapping[str, int]
) -> list[list[int]]:
    """If one group leaves too few other images, as a single video does, cut it into contiguous runs.

    One run for each split is cut off its end. If a run then lacks a class, shorter runs allow a choice.
    """
    largest_group = max(groups, key=len)
    other_count = sum(map(len, groups)) - len(largest_group)
    if other_count >= sum(target_sizes.values()) / 4 or len(largest_group) <= sum(target_sizes.values()):
        return groups
    log.warning(
        "%d images are frames of one video or near-duplicates, so they are split in time; "
        "scores on them overestimate the accuracy on other scenes",
        len(largest_group),
    )
    other_groups = [group for group in groups if group is not largest_group]
    ends = list(itertools.accumulate([len(largest_group), *target_sizes.values()], operator.sub))
    runs = [largest_group[start:end] for end, start in itertools.pairwise([*ends, 0])]
    class_ids = _collect_class_ids(samples, largest_group)
    if any(_collect_class_ids(samples, run) != class_ids for run in runs):
        run_length = max(1, min(target_sizes.values()) // (2 * len(class_ids)))
        runs = list(map(list, itertools.batched(largest_group, run_length, strict=False)))
    return other_groups + runs


def _compute_shuffle_key(sample: Sample, seed: int) -> tuple[bytes, str]:
    return hashlib.sha256(os.fsencode(f"{seed}/{os.path.basename(sample.path)}")).digest(), sample.path


def _collect_class_ids(samples: Sequence[Sample], group: list[int]) -> set[int]:
    arrays = (samples[index].objects for index in group)
    return {class_id for objects in arrays for class_id in objects["class_id"][~objects["crowd"]].tolist()}
