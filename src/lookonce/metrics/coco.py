"""COCO's twelve metrics. hotcoco does the matching; the tests compare it with pycocotools."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import hotcoco
import numpy as np

from lookonce.core.boxes import convert_xyxy_to_xywh
from lookonce.metrics.tables import GroundTruth, Predictions

DEFAULT_MAX_DETECTIONS = 100  # per image and class
CLASS_BATCH_SIZE = 20  # hotcoco allocates dense tables for each class
IOU_COUNT = 10
AREA_COUNT = 4  # all, and those of _AREA_SUFFIXES
_AREA_SUFFIXES = {1: "_small", 2: "_medium", 3: "_large"}


@dataclass(frozen=True)
class CocoScores:
    """The result of `compute_coco_scores`. The dictionaries by class id have the classes with an object."""

    metrics: dict[str, float]  # in pycocotools' order; -1 if the data has no object of that size
    ap_by_class: dict[int, float]  # averaged over IoU 0.5 to 0.95
    ap50_by_class: dict[int, float]
    dropped_count: int  # the detections beyond `max_detections`


def compute_coco_scores(
    predictions: Predictions,
    ground_truth: GroundTruth,
    class_count: int,
    max_detections: int = DEFAULT_MAX_DETECTIONS,
) -> CocoScores:
    """Score `predictions`, of which only the best `max_detections` per image and class count."""
    limits = [1, 10, max_detections]
    precision = np.full((IOU_COUNT, class_count, AREA_COUNT), -1.0)
    recall = np.full((IOU_COUNT, class_count, AREA_COUNT, len(limits)), -1.0)
    for batch in itertools.batched(np.unique(ground_truth.class_ids).tolist(), CLASS_BATCH_SIZE, strict=False):
        batch_predictions = predictions[np.isin(predictions.class_ids, batch)]
        batch_truth = ground_truth[np.isin(ground_truth.class_ids, batch)]
        precision[:, batch], recall[:, batch] = _evaluate_classes(batch_predictions, batch_truth, batch, limits)

    selections = {"AP": precision[..., 0], "AP50": precision[0, :, 0], "AP75": precision[5, :, 0]}
    selections |= {f"AP{suffix}": precision[..., area] for area, suffix in _AREA_SUFFIXES.items()}
    selections |= {f"AR{limit}": recall[:, :, 0, index] for index, limit in enumerate(limits)}
    selections |= {f"AR{suffix}": recall[:, :, area, -1] for area, suffix in _AREA_SUFFIXES.items()}
    class_ids = np.flatnonzero(precision[0, :, 0] > -1).tolist()
    _, counts = np.unique(predictions.image_indices * class_count + predictions.class_ids, return_counts=True)
    return CocoScores(
        {name: _average_defined(values) for name, values in selections.items()},
        {class_id: _average_defined(precision[:, class_id, 0]) for class_id in class_ids},
        {class_id: float(precision[0, class_id, 0]) for class_id in class_ids},
        int((counts - max_detections).clip(min=0).sum()),
    )


def _evaluate_classes(
    predictions: Predictions, ground_truth: GroundTruth, class_ids: Sequence[int], limits: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the AP (IoU, class, area) and the recall (IoU, class, area, limit) of ascending `class_ids`, or -1."""
    # The ids count from 1, so that those in the dataset's file cannot change a score.
    image_ids = np.union1d(predictions.image_indices, ground_truth.image_indices) + 1
    annotations = hotcoco.COCO.from_arrays(
        images=[{"id": image_id, "width": 0, "height": 0} for image_id in image_ids.tolist()],
        categories=[{"id": class_id + 1, "name": str(class_id)} for class_id in class_ids],
        image_ids=ground_truth.image_indices + 1,
        category_ids=ground_truth.class_ids + 1,
        boxes=convert_xyxy_to_xywh(ground_truth.boxes),
        area=ground_truth.areas,
        iscrowd=ground_truth.ignored,
    )
    boxes = convert_xyxy_to_xywh(predictions.boxes)
    rows = np.column_stack([predictions.image_indices + 1, boxes, predictions.scores, predictions.class_ids + 1])
    evaluator = hotcoco.COCOeval(annotations, annotations.load_res(rows), "bbox")
    evaluator.params.max_dets = limits
    evaluator.evaluate()
    evaluator.accumulate()
    tables = evaluator.eval
    assert tables is not None
    return np.asarray(tables["precision"])[..., -1].mean(1), np.asarray(tables["recall"])


def _average_defined(values: np.ndarray) -> float:
    defined_values = values[values > -1]
    return float(defined_values.mean()) if defined_values.size else -1.0
