"""The in-memory representation that every annotation format is read into."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from lookonce.core.boxes import compute_area
from lookonce.core.errors import InputError
from lookonce.datasets.problems import Problem

# One row per object. `box` is (x0, y0, x1, y1) in pixels of the upright image; `area` is COCO's field.
OBJECT_DTYPE = np.dtype([("box", "f8", 4), ("class_id", "i4"), ("difficult", "?"), ("crowd", "?"), ("area", "f8")])
ALL_CROWDS_MESSAGE = "all boxes are crowds (iscrowd is 1), which are neither learned nor scored"

type CocoId = int | str


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One annotated image.

    Attributes:
        width: Of the upright image, in pixels, as is `height`.
        objects: (N,) of OBJECT_DTYPE, after repairs.
        image_id: The id in a COCO file.
        original_objects: A COCO file's objects before clipping and reordering, if those changed any.
    """

    path: str
    width: int
    height: int
    objects: np.ndarray
    image_id: CocoId | None = None
    original_objects: np.ndarray | None = None

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) as (x0, y0, x1, y1), in pixels."""
        return self.objects["box"]

    @property
    def class_ids(self) -> np.ndarray:
        """(N,) indices into the dataset's classes."""
        return self.objects["class_id"]


@dataclass
class Dataset:
    """The images and annotations of a dataset.

    Attributes:
        format: A name in the format registry.
        splits: The samples of each split that could be read. No list is empty.
        category_ids: COCO's id of each class.
        split_errors: The cause for each split that is declared, but damaged or empty.
        label_model: The model that generated the annotations, if the dataset is marked as model-labelled.
    """

    format: str
    root: Path
    classes: list[str]
    splits: dict[str, list[Sample]]
    problems: list[Problem] = field(default_factory=list)
    category_ids: list[CocoId] | None = None
    is_voc2007: bool = False
    split_errors: dict[str, InputError] = field(default_factory=dict)
    label_model: str | None = None

    @property
    def errors(self) -> list[Problem]:
        """The problems that excluded an image or a split."""
        return [problem for problem in self.problems if problem.severity == "error"]

    def samples(self) -> list[Sample]:
        """Return each image once, even if it is in several splits."""
        return list({sample.path: sample for split in self.splits.values() for sample in split}.values())

    def get_split(self, name: str) -> list[Sample]:
        """Return the samples of a declared split. Raise its InputError if it is damaged or empty."""
        if name in self.split_errors:
            raise self.split_errors[name]
        return self.splits[name]

    def __repr__(self) -> str:
        split_sizes = ", ".join(f"{name} {len(samples)}" for name, samples in self.splits.items())
        return f"<Dataset {self.root}: {self.format}, {len(self.classes)} classes, {split_sizes}>"


def make_objects(boxes: np.ndarray, class_ids: np.ndarray) -> np.ndarray:
    """Return (N,) of OBJECT_DTYPE from `boxes` (N, 4), as (x0, y0, x1, y1) in pixels, and `class_ids` (N,)."""
    objects = np.zeros(len(boxes), OBJECT_DTYPE)
    objects["box"] = boxes
    objects["class_id"] = class_ids
    objects["area"] = compute_area(objects["box"])
    return objects


def concatenate_objects(samples: Iterable[Sample], use_original: bool = False) -> np.ndarray:
    """Return the objects of all `samples` as one array. `use_original` prefers their `original_objects`."""
    arrays = (
        sample.original_objects if use_original and sample.original_objects is not None else sample.objects
        for sample in samples
    )
    # np.concatenate compares the structured dtype of every array, which is 20 times slower.
    return np.frombuffer(bytearray().join(array.tobytes() for array in arrays), OBJECT_DTYPE)


def remap_class_ids(samples: list[Sample], new_ids: np.ndarray) -> list[Sample]:
    """Return `samples` with each class id replaced by its entry in `new_ids` (C,). An entry of -1 drops the object."""
    if (new_ids == np.arange(len(new_ids))).all():
        return samples
    remapped_samples = []
    for sample in samples:
        objects = sample.objects.copy()
        objects["class_id"] = new_ids[sample.class_ids]
        remapped_samples.append(replace(sample, objects=objects[objects["class_id"] >= 0], original_objects=None))
    return remapped_samples
