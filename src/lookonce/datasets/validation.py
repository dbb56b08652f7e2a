"""`check_dataset`: the statistics of a dataset, and the problems that only decoding its images reveals."""

import itertools
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from lookonce.core.boxes import convert_xyxy_to_cxcywh
from lookonce.core.grid import compute_cell_indices
from lookonce.datasets.dataset import Dataset, Sample, concatenate_objects
from lookonce.datasets.fingerprints import DescriptorCache, find_copies
from lookonce.datasets.loading import DatasetLike, load_dataset
from lookonce.datasets.problems import Problem, ProblemLog, sort_problems
from lookonce.datasets.splits import can_share_images, sort_splits

YOLOV1_GRID_SIZE = 7


@dataclass(frozen=True)
class SplitStatistics:
    """The counts of one split. The field names are keys of the JSON output."""

    images: int
    boxes: int
    background_images: int
    lost_on_7x7_grid: int  # objects that share a cell with another, so YOLOv1 cannot learn them
    per_class: dict[str, int]


@dataclass(frozen=True)
class DatasetSummary:
    """The result of `check_dataset`."""

    format: str
    classes: list[str]
    splits: dict[str, SplitStatistics]
    problems: list[Problem]
    label_model: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON output of `data check`."""
        record = {
            "format": self.format,
            "classes": self.classes,
            "splits": {name: asdict(statistics) for name, statistics in self.splits.items()},
            "problems": [problem.to_dict() for problem in self.problems],
        }
        return record if self.label_model is None else record | {"label_model": self.label_model}

    def to_table(self) -> list[list[object]]:
        """Return a header with the splits, a row for each total, and a row for each class."""
        splits = self.splits.values()
        totals = ("images", "boxes", "background_images", "lost_on_7x7_grid")
        return [
            ["", *self.splits],
            *([total.replace("_", " "), *(getattr(split, total) for split in splits)] for total in totals),
            *([f"  {name}", *(split.per_class[name] for split in splits)] for name in self.classes),
        ]


def check_dataset(dataset: DatasetLike) -> DatasetSummary:
    """Count the images and boxes, decode every image, and find the images that are in two splits, by content.

    Args:
        dataset: A dataset, or its path.

    Raises:
        InputError: As in `load_dataset`.
    """
    dataset = dataset if isinstance(dataset, Dataset) else load_dataset(dataset)
    samples_by_split = sort_splits(dataset.splits)
    problems = ProblemLog()
    descriptor_cache = DescriptorCache()
    paths = [sample.path for sample in dataset.samples()]
    descriptor_cache.get_descriptors(paths)
    for path in filter(descriptor_cache.errors.__contains__, paths):
        problems.add_error(descriptor_cache.errors[path])

    paths_by_split = {name: [sample.path for sample in samples] for name, samples in samples_by_split.items()}
    for earlier_split, split in itertools.combinations(paths_by_split, 2):
        if not can_share_images(earlier_split, split):
            copies = find_copies(paths_by_split[split], paths_by_split[earlier_split], descriptor_cache)
            for path, original_path in copies.items():
                location = path if path == original_path else f"{path} = {original_path}"
                problems.add("note", f"an image is in both {earlier_split} and {split}", location, path)
    splits = {name: _compute_statistics(samples, dataset.classes) for name, samples in samples_by_split.items()}
    all_problems = sort_problems(dataset.problems + problems.to_list())
    return DatasetSummary(dataset.format, dataset.classes, splits, all_problems, dataset.label_model)


def _compute_statistics(samples: list[Sample], classes: list[str]) -> SplitStatistics:
    objects = concatenate_objects(samples)
    object_counts = np.array([len(sample.objects) for sample in samples])
    image_indices = np.repeat(np.arange(len(samples)), object_counts)
    image_sizes = np.array([(sample.width, sample.height) for sample in samples])
    centers = convert_xyxy_to_cxcywh(objects["box"])[:, :2] / image_sizes[image_indices]
    cell_indices = compute_cell_indices(centers, YOLOV1_GRID_SIZE) @ (1, YOLOV1_GRID_SIZE)
    target_cells = (image_indices * YOLOV1_GRID_SIZE**2 + cell_indices)[~objects["crowd"]]
    class_counts = np.bincount(objects["class_id"], minlength=len(classes)).tolist()
    return SplitStatistics(
        images=len(samples),
        boxes=len(objects),
        background_images=int((object_counts == 0).sum()),
        lost_on_7x7_grid=len(target_cells) - len(np.unique(target_cells)),
        per_class=dict(zip(classes, class_counts, strict=True)),
    )
