"""The page of `data check --report`."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lookonce.core.boxes import compute_area
from lookonce.core.sampling import select_evenly
from lookonce.datasets.dataset import Dataset, Sample, concatenate_objects
from lookonce.datasets.problems import Problem
from lookonce.datasets.validation import DatasetSummary
from lookonce.reports.figures import Figure, create_figure, create_thumbnail
from lookonce.reports.page import write_page
from lookonce.reports.plots import create_line_plot

EXAMPLE_COUNT = 12
MAX_THUMBNAILS_PER_PROBLEM = 48
MAX_THUMBNAILS = 480  # of about 10 KB each
THUMBNAIL_RESOLUTION = 240
SIZE_BIN_EDGES = np.linspace(0, 1, 21)


class _ProblemSection(NamedTuple):
    problem: Problem
    locations: list[str]  # relative to the dataset
    image_count: int
    figures: list[Figure]


def write_dataset_report(path: str | Path, dataset: Dataset, summary: DatasetSummary) -> None:
    """Write a self-contained HTML page about `dataset` and the result of `check_dataset`. Raises InputError."""
    samples = dataset.samples()
    size_lines = {name: _count_by_size(split) for name, split in dataset.splits.items()}
    density_lines = {name: _count_by_object_count(split) for name, split in dataset.splits.items()}
    class_counts = np.bincount(concatenate_objects(samples)["class_id"], minlength=len(dataset.classes)).tolist()
    examples = select_evenly(samples, EXAMPLE_COUNT)
    write_page(
        path,
        "dataset.html",
        root=dataset.root,
        summary=summary,
        image_count=len(samples),
        box_count=sum(class_counts),
        sections=_create_problem_sections(summary.problems, dataset, samples),
        plots=[
            create_line_plot("Boxes by size", "side, as a fraction of the image's", size_lines),
            create_line_plot("Images by number of boxes", "boxes", density_lines),
        ],
        class_counts=sorted(zip(dataset.classes, class_counts, strict=True), key=lambda row: -row[1]),
        figures=[create_figure(sample, dataset.classes) for sample in examples],
    )


def _create_problem_sections(problems: list[Problem], dataset: Dataset, samples: list[Sample]) -> list[_ProblemSection]:
    samples_by_path = {sample.path: sample for sample in samples}
    thumbnail_limit = min(MAX_THUMBNAILS_PER_PROBLEM, max(1, MAX_THUMBNAILS // max(1, len(problems))))
    sections = []
    for index, problem in enumerate(problems):
        image_paths = list(dict.fromkeys(filter(None, problem.image_paths.values())))
        figures = [
            create_figure(samples_by_path[path], dataset.classes, resolution=THUMBNAIL_RESOLUTION)
            if path in samples_by_path
            else create_thumbnail(path, THUMBNAIL_RESOLUTION)
            for path in image_paths[: thumbnail_limit if index < MAX_THUMBNAILS else 0]
        ]
        locations = [location.replace(f"{dataset.root}{os.sep}", "") for location in problem.locations]
        sections.append(_ProblemSection(problem, locations, len(image_paths), list(filter(None, figures))))
    return sections


def _count_by_size(samples: list[Sample]) -> tuple[np.ndarray, np.ndarray]:
    image_areas = np.repeat([sample.width * sample.height for sample in samples], [len(s.objects) for s in samples])
    sides = np.sqrt(compute_area(concatenate_objects(samples)["box"]) / image_areas)
    return (SIZE_BIN_EDGES[1:] + SIZE_BIN_EDGES[:-1]) / 2, np.histogram(sides, SIZE_BIN_EDGES)[0]


def _count_by_object_count(samples: list[Sample]) -> tuple[np.ndarray, np.ndarray]:
    image_counts = np.bincount([len(sample.objects) for sample in samples])
    return np.arange(len(image_counts)), image_counts
