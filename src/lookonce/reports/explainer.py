"""The page of `lookonce explain`. The library computes every value; the page's script only displays them."""

import filecmp
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lookonce.core.boxes import compute_iou, convert_xyxy_to_cxcywh
from lookonce.core.class_names import match_class_names
from lookonce.core.detections import Detections
from lookonce.core.errors import InputError, UsageError
from lookonce.core.grid import compute_cell_indices, select_last_per_cell
from lookonce.core.nms import apply_nms
from lookonce.core.outputs import HTML_REPORT, Output, check_outputs
from lookonce.datasets.dataset import Dataset, Sample
from lookonce.datasets.loading import load_dataset
from lookonce.inference.postprocessing import PostProcessor
from lookonce.inference.runtimes.factory import create_runtime
from lookonce.media.images import read_image
from lookonce.media.pixels import resize_image
from lookonce.models.yolov1.losses import find_responsible_boxes, loss
from lookonce.models.yolov1.targets import encode_targets
from lookonce.reports.page import encode_data_url, get_css_color, write_page

DEFAULT_EXPLAINER_MODEL = "yolov1-lite"
MIN_SCORE = 0.01  # the minimum of the page's score slider
MAX_CANDIDATES = 500
IOU_STEP_COUNT = 20  # NMS is run at the thresholds 0, 1/20, ..., 1


def write_explainer(
    out: str | Path, image: str | Path, model: str | Path = DEFAULT_EXPLAINER_MODEL, data: str | Path | None = None
) -> None:
    """Write a self-contained HTML page that shows each stage of YOLOv1 on one image.

    Args:
        out: The HTML file to write.
        image: The image file.
        model: A model of the YOLOv1 family: a bundled name, a model file or a run directory.
        data: A dataset that annotates `image`. If given, the page also shows the training target and the loss.

    Raises:
        UsageError: `model` is of another family, or `out` would overwrite a file that is not a report.
        InputError: An input cannot be read, or `image` is not in `data`.
    """
    check_outputs(Output("out", out, HTML_REPORT), inputs=[image, model, data])
    runtime = create_runtime(model)
    if "grid" not in runtime.output_names:
        raise UsageError(
            f"{model} is not a YOLOv1 model and has no grid output; use `model={DEFAULT_EXPLAINER_MODEL!r}`"
        )
    size = runtime.metadata.size
    class_names = runtime.metadata.classes
    boxes_per_cell = runtime.metadata.options.B
    pixels = resize_image(read_image(image, min_size=size).pixels, size)
    forward = runtime.compile((size, size), output_names=("boxes", "scores", "grid"))
    boxes, scores, grid = (output[0] for output in forward(pixels[None]))
    postprocessor = PostProcessor(class_names, score=MIN_SCORE, iou=1)  # no box is suppressed
    candidates = postprocessor.select_detections(boxes, scores, size, width=1, height=1)[:MAX_CANDIDATES]
    training = (
        None if data is None else _describe_training(load_dataset(data), image, class_names, grid, boxes_per_cell)
    )
    page_data = {
        "grid_size": len(grid),
        "boxes_per_cell": boxes_per_cell,
        "class_names": class_names,
        "class_colors": [get_css_color(class_id) for class_id in range(len(class_names))],
        "grid": _round_to_list(grid),  # (S, S, 5B + C)
        "boxes": _round_to_list(boxes / size),  # (S * S * B, 4) as (x0, y0, x1, y1) in image fractions
        "scores": _round_to_list(scores),  # (S * S * B, C)
        "candidates": _describe_candidates(candidates, boxes / size, scores),
        **_describe_suppression(candidates),
        "training": training,
    }
    write_page(
        out,
        "explainer.html",
        image_name=Path(image).name,
        image_url=encode_data_url(pixels),
        model_name=Path(model).name,
        input_size=size,
        min_score=MIN_SCORE,
        data=page_data,
    )


def _describe_candidates(candidates: Detections, boxes: np.ndarray, scores: np.ndarray) -> list[dict[str, Any]]:
    """List the candidates, each with its index in the network's `boxes` (K, 4) and `scores` (K, C)."""
    descriptions = []
    for box, score, class_id in zip(candidates.boxes, candidates.scores, candidates.class_ids.tolist(), strict=True):
        differences = np.abs(boxes.clip(0, 1) - box).sum(-1) + np.abs(scores[:, class_id] - score)
        descriptions.append(
            {
                "box": _round_to_list(box),
                "score": float(score),
                "class_id": class_id,
                "box_index": int(differences.argmin()),
            }
        )
    return descriptions


def _describe_suppression(candidates: Detections) -> dict[str, Any]:
    """For each IoU threshold and candidate, return the index of its suppressor (or -1), and their IoU."""
    is_same_class = candidates.class_ids[:, None] == candidates.class_ids
    ious = compute_iou(candidates.boxes[:, None], candidates.boxes) * is_same_class
    indices = np.arange(len(candidates))
    suppressors = np.full((IOU_STEP_COUNT + 1, len(candidates)), -1)
    for step in range(IOU_STEP_COUNT + 1):
        threshold = step / IOU_STEP_COUNT
        kept_indices = apply_nms(candidates.boxes, candidates.scores, candidates.class_ids, threshold)
        for index in np.setdiff1d(indices, kept_indices):
            # The first kept box above the threshold. If rounding leaves none above it, the one with the highest IoU.
            kept_ious = ious[index, kept_indices]
            suppressors[step, index] = kept_indices[np.argmax(kept_ious >= min(threshold + 1e-9, kept_ious.max()))]
    return {"suppressors": suppressors.tolist(), "suppressor_ious": _round_to_list(ious[indices, suppressors])}


def _find_sample(dataset: Dataset, image: str | Path) -> Sample:
    """Return the sample of the file `image`, or else of an identical copy."""
    for sample in sorted(dataset.samples(), key=lambda sample: not os.path.samefile(sample.path, image)):
        if filecmp.cmp(sample.path, image, shallow=False):
            return sample
    raise InputError(image, f"not an annotated image of the dataset {dataset.root}")


def _describe_training(
    dataset: Dataset, image: str | Path, class_names: Sequence[str], grid: np.ndarray, boxes_per_cell: int
) -> dict[str, Any]:
    """Return the target tensor of `image`, each object's assignment, and the loss of `grid` (S, S, 5B + C)."""
    sample = _find_sample(dataset, image)
    grid_size = len(grid)
    objects = sample.objects[~sample.objects["crowd"]]
    class_ids = np.array(match_class_names(dataset.classes, class_names), int)[objects["class_id"]]
    is_known = class_ids >= 0
    class_ids = class_ids[is_known]
    xyxy_boxes = objects["box"][is_known] / (sample.width, sample.height, sample.width, sample.height)
    cxcywh_boxes = convert_xyxy_to_cxcywh(xyxy_boxes)
    centers = cxcywh_boxes[:, :2]
    target = encode_targets(cxcywh_boxes, class_ids, grid_size, boxes_per_cell, len(class_names))
    [responsible_mask], [ious] = find_responsible_boxes(grid[None], target[None], boxes_per_cell)
    loss_terms = loss(grid[None], target[None], boxes_per_cell)
    encoded_indices = select_last_per_cell(centers, grid_size)
    return {
        "target": _round_to_list(target),
        "loss_terms": {name: float(value) for name, value in loss_terms._asdict().items()},
        "unknown_classes": sorted({dataset.classes[class_id] for class_id in objects["class_id"][~is_known]}),
        "objects": [
            {
                "box": _round_to_list(xyxy_boxes[index]),
                "class_id": int(class_ids[index]),
                "row": row,
                "column": column,
                "is_dropped": index not in encoded_indices,
                "responsible_slot": int(responsible_mask[row, column].argmax()),
                "ious": _round_to_list(ious[row, column]),
            }
            for index, (column, row) in enumerate(compute_cell_indices(centers, grid_size).tolist())
        ],
    }


def _round_to_list(array: np.ndarray) -> Any:
    return array.astype(float).round(4).tolist()
