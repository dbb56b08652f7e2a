"""The page of `eval --report`."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lookonce.evaluation.scoring import Evaluation
from lookonce.metrics import analysis, voc
from lookonce.metrics.tables import Predictions
from lookonce.reports.figures import FIGURE_SIZE, Figure, create_figure
from lookonce.reports.page import write_page
from lookonce.reports.plots import LinePlot, create_line_plot

WORST_IMAGE_COUNT = 12
MAX_FIGURES_PER_CLASS = 8
MAX_CLASS_FIGURES = 240  # over all classes
CLASS_FIGURE_RESOLUTION = 320
MAX_LISTED_MISTAKES = 500  # of each kind and class; the JSON output has all
MAX_CURVES = 100
MAX_MATRIX_CLASSES = 30  # the most frequent; the others share one row and one column
_OTHER_CLASSES = -2


class _ClassSection(NamedTuple):
    name: str
    ap: float
    found_count: int
    missed: list[dict[str, Any]]
    false: list[dict[str, Any]]
    plot: LinePlot | None
    figures: list[Figure | None]


def write_evaluation_report(path: str | Path, result: Evaluation, title: str) -> None:
    """Write a self-contained HTML page about `result`. Raises InputError."""
    predictions = result.matches.predictions
    predictions = predictions[predictions.scores >= result.operating_point.score]
    image_directory = os.path.commonpath([os.path.dirname(sample.path) for sample in result.samples])
    write_page(
        path,
        "evaluation.html",
        title=title,
        result=result,
        point=result.operating_point,
        path_prefix=os.path.join(image_directory, ""),
        max_listed=MAX_LISTED_MISTAKES,
        errors=[problem for problem in result.problems if problem.severity == "error"],
        sections=_create_class_sections(result, predictions),
        matrix=_create_matrix(analysis.count_confusions(result.outcomes), result.classes),
        error_types=analysis.compute_error_types(result.matches, result.ground_truth, result.classes),
        figures=_create_worst_figures(result, predictions, None, WORST_IMAGE_COUNT),
    )


def _create_class_sections(result: Evaluation, predictions: Predictions) -> list[_ClassSection]:
    """Return the model's classes by descending AP. A class with false boxes and no object has AP -1."""
    mistakes = result.list_mistakes()
    curves = voc.compute_curves(result.matches, result.ground_truth, len(result.classes))
    found_counts = np.bincount(result.outcomes.true_positives.class_ids, minlength=len(result.classes))
    names = (result.per_class.keys() | mistakes.keys()) - set(result.not_in_model)
    class_ids = [class_id for class_id, name in enumerate(result.classes) if name in names]
    class_ids.sort(key=lambda class_id: -result.per_class.get(result.classes[class_id], -1))
    figure_count = min(MAX_FIGURES_PER_CLASS, MAX_CLASS_FIGURES // max(1, len(class_ids)))
    sections: list[_ClassSection] = []
    for class_id in class_ids:
        name = result.classes[class_id]
        plot = None
        if (curve := curves.get(class_id)) and len(sections) < MAX_CURVES:
            plot = create_line_plot("Precision at IoU 0.5", "recall", {"": (curve.recall, curve.precision)}, 1, 1)
        class_mistakes = mistakes.get(name, {"missed": [], "false": []})
        sections.append(
            _ClassSection(
                name,
                result.per_class.get(name, -1),
                int(found_counts[class_id]),
                class_mistakes["missed"],
                class_mistakes["false"],
                plot,
                _create_worst_figures(result, predictions, class_id, figure_count) if figure_count else [],
            )
        )
    return sections


def _create_worst_figures(
    result: Evaluation, predictions: Predictions, class_id: int | None, figure_count: int
) -> list[Figure | None]:
    """Draw the images with the most mistakes in one class, or in all of the model's classes."""
    if class_id is None:
        is_shown = np.isin(result.classes, result.not_in_model, invert=True)
    else:
        is_shown = np.arange(len(result.classes)) == class_id
    missed_counts, false_counts = (
        np.bincount(table.image_indices[is_shown[table.class_ids]], minlength=len(result.samples))
        for table in (result.outcomes.false_negatives, result.outcomes.false_positives)
    )
    mistake_counts = missed_counts + false_counts
    figures = []
    for index in np.argsort(-mistake_counts, kind="stable")[: min(figure_count, np.count_nonzero(mistake_counts))]:
        sample = result.samples[index]
        figures.append(
            create_figure(
                replace(sample, objects=sample.objects[is_shown[sample.class_ids]]),
                result.classes,
                predictions[(predictions.image_indices == index) & is_shown[predictions.class_ids]],
                f"({missed_counts[index]} missed, {false_counts[index]} false)",
                FIGURE_SIZE if class_id is None else CLASS_FIGURE_RESOLUTION,
            )
        )
    return figures


def _create_matrix(confusions: dict[tuple[int, int], int], classes: list[str]) -> list[tuple[str, list[int]]]:
    """Return the name of each true class, with its counts by predicted class."""
    totals: Counter[int] = Counter()
    for pair, count in confusions.items():
        totals.update({class_id: count for class_id in pair if class_id != analysis.BACKGROUND})
    names = {class_id: classes[class_id] for class_id in sorted(dict(totals.most_common(MAX_MATRIX_CLASSES)))}
    if len(totals) > MAX_MATRIX_CLASSES:
        names[_OTHER_CLASSES] = "(other)"
    names[analysis.BACKGROUND] = "(background)"
    cells: Counter[tuple[int, ...]] = Counter()
    for pair, count in confusions.items():
        cells[tuple(class_id if class_id in names else _OTHER_CLASSES for class_id in pair)] += count
    return [(name, [cells[true_id, predicted_id] for predicted_id in names]) for true_id, name in names.items()]
