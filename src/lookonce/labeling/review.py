"""The review page of a model-labelled dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from lookonce.core.concurrency import get_cpu_count, map_in_threads
from lookonce.core.detections import Detections
from lookonce.datasets.dataset import Sample
from lookonce.labeling.config import LabelingConfig
from lookonce.labeling.thresholds import Thresholds, compute_uncertainties, select_labels
from lookonce.reports.figures import FIGURE_SIZE, MAX_BOXES, BoxKind, Figure, FigureBox, create_thumbnail
from lookonce.reports.page import render_template

MAX_FIGURE_COUNT = 300
MIN_REJECTED_RATIO = 0.6  # a rejected candidate is drawn if its score is above this fraction of the threshold


def render_review_page(
    samples: Sequence[Sample],
    file_names: Sequence[str],
    candidates: Sequence[Detections],
    thresholds: Thresholds,
    box_counts: Mapping[str, int],
    config: LabelingConfig,
) -> str:
    """Return a self-contained HTML page with the least certain images first.

    Args:
        samples: The source images, with their labels.
        file_names: Each image's name in the dataset.
        candidates: Each image's candidates.
        thresholds: The thresholds that selected the labels.
        box_counts: By class name.
        config: The model and its prompts.
    """
    uncertainties = compute_uncertainties(candidates, thresholds)
    indices = np.argsort(-uncertainties, kind="stable")[:MAX_FIGURE_COUNT]

    def create_figure(index: int) -> Figure | None:
        sample = samples[index]
        figure = create_thumbnail(sample.path, FIGURE_SIZE)
        if figure is None:
            return None
        scale = FIGURE_SIZE / max(sample.width, sample.height)
        ratios = thresholds.compute_ratios(candidates[index])
        rejected = candidates[index][(ratios > MIN_REJECTED_RATIO) & (ratios <= 1)]
        labels = select_labels(candidates[index], thresholds)
        return replace(
            figure,
            caption=f"{file_names[index]} — boxes: {len(labels)}, uncertainty: {uncertainties[index]:.2f}",
            boxes=_convert_boxes("ignored", rejected, scale) + _convert_boxes("found", labels, scale),
        )

    columns = (box_counts, config.prompts.values(), thresholds.regular, thresholds.best, box_counts.values())
    return render_template(
        "review.html",
        model_name=config.model_name,
        image_count=len(samples),
        empty_image_count=sum(not len(sample.objects) for sample in samples),
        classes=list(zip(*columns, strict=True)),
        figures=list(map_in_threads(create_figure, indices, get_cpu_count())),
    )


def _convert_boxes(kind: BoxKind, detections: Detections, scale: float) -> list[FigureBox]:
    return [
        FigureBox(
            kind, f"{record['label']} {record['score']:.2f}", [round(scale * value, 1) for value in record["box"]]
        )
        for record in detections[:MAX_BOXES].to_records()
    ]
