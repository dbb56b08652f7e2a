"""The report of a training run: its verdict, its curves, and the best model's detections."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lookonce.core.metadata import ModelMetadata
from lookonce.evaluation.scoring import Evaluation
from lookonce.inference.postprocessing import DEFAULT_SCORE
from lookonce.reports.figures import create_figure
from lookonce.reports.page import write_page
from lookonce.reports.plots import create_line_plot

PLOTTED_METRICS = ("map50", "map", "precision", "recall")
NON_LOSS_COLUMNS = ("epoch", "step", "seconds", "fitness", *PLOTTED_METRICS)


def write_training_report(
    path: Path,
    metadata: ModelMetadata,
    rows: Sequence[Mapping[str, float]],
    best_row: Mapping[str, float],
    summary: Mapping[str, Any],
    examples: Evaluation,
) -> None:
    """Write the report to `path`.

    Args:
        path: The HTML file.
        metadata: Describes the trained model.
        rows: The rows of metrics.csv. Their columns may differ.
        best_row: The row of the best model.
        summary: The fields of the run's TrainingSummary.
        examples: The best model's predictions on the validation images to show.
    """
    curves = {
        name: ([row["epoch"] for row in rows if name in row], [row[name] for row in rows if name in row])
        for name in rows[-1]
    }
    plots = [
        create_line_plot("Validation", "epoch", {name: curves[name] for name in PLOTTED_METRICS if name in curves}, 1),
        create_line_plot(
            "Training loss", "epoch", {name: curves[name] for name in curves if name not in NON_LOSS_COLUMNS}
        ),
    ]
    predictions = examples.predictions[examples.predictions.scores > DEFAULT_SCORE]
    figures = [
        create_figure(sample, examples.classes, predictions[predictions.image_indices == index])
        for index, sample in enumerate(examples.samples)
    ]
    write_page(
        path,
        "training.html",
        metadata=metadata,
        best_row=best_row,
        last_row=rows[-1],
        summary=summary,
        score=DEFAULT_SCORE,
        plots=plots,
        figures=figures,
    )
