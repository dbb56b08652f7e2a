"""Scores predictions against the annotations of a split. Validation during training and `evaluate` share it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from lookonce.core.detections import Detections
from lookonce.core.errors import UsageError
from lookonce.datasets.dataset import Sample, concatenate_objects
from lookonce.datasets.problems import Problem
from lookonce.metrics import analysis, voc
from lookonce.metrics.coco import DEFAULT_MAX_DETECTIONS, compute_coco_scores
from lookonce.metrics.tables import GroundTruth, Predictions

METRICS = ("voc07", "voc12", "coco")


@dataclass
class Evaluation:
    """The scores of one model or prediction file on one split.

    Attributes:
        map: The mean of `per_class`.
        map50: The mean of `per_class_ap50`.
        per_class: The AP by `metric` of each class that has an object.
        coco: COCO's twelve metrics, if `metric` is "coco".
        capped: The number of detections beyond COCO's `max_detections`.
        not_in_model: The dataset's classes that the model lacks. They score 0.
        not_in_data: The model's classes that the dataset lacks. Their detections are ignored.
        training_images_excluded: The number of the split's images that are not scored, because the model learned them.
        training_images_scored: The number of `samples` that the model learned. They make the scores too high.
        label_model: The model that generated the annotations. If set, the scores are agreement and not accuracy.
    """

    metric: str
    map: float
    map50: float
    per_class: dict[str, float]
    per_class_ap50: dict[str, float] = field(repr=False)
    classes: list[str] = field(repr=False)
    samples: list[Sample] = field(repr=False)
    predictions: Predictions = field(repr=False)
    coco: dict[str, float] | None = field(default=None, repr=False)
    capped: int = field(default=0, repr=False)
    split: str = ""
    not_in_model: list[str] = field(default_factory=list, repr=False)
    not_in_data: list[str] = field(default_factory=list, repr=False)
    problems: list[Problem] = field(default_factory=list, repr=False)
    training_images_excluded: int = field(default=0, repr=False)
    training_images_scored: int = field(default=0, repr=False)
    label_model: str | None = field(default=None, repr=False)

    @property
    def map_of_shared_classes(self) -> float:
        """The mean AP of the classes that the model has."""
        missing_names = set(self.not_in_model)
        shared_aps = [ap for name, ap in self.per_class.items() if name not in missing_names]
        return float(np.mean(shared_aps)) if shared_aps else 0.0

    @cached_property
    def ground_truth(self) -> GroundTruth:
        """The objects of `samples`."""
        return collect_ground_truth(self.samples)

    @cached_property
    def matches(self) -> voc.Matches:
        """The predictions, matched at IoU 0.5."""
        return voc.match_predictions(self.predictions, self.ground_truth, len(self.classes))

    @cached_property
    def operating_point(self) -> analysis.OperatingPoint:
        """The score threshold with the highest F1."""
        return analysis.find_best_f1(self.matches, self.ground_truth)

    @cached_property
    def outcomes(self) -> analysis.Outcomes:
        """The found, false and missed boxes at `operating_point`."""
        return analysis.classify_outcomes(self.matches, self.ground_truth, self.operating_point.score)

    def count_matches(self, score: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the true positives, the false positives and the objects by class id, each (C,), at a threshold."""
        outcomes = analysis.classify_outcomes(self.matches, self.ground_truth, score)
        class_count = len(self.classes)
        return (
            np.bincount(outcomes.true_positives.class_ids, minlength=class_count),
            np.bincount(outcomes.false_positives.class_ids, minlength=class_count),
            voc.count_objects(self.ground_truth, class_count),
        )

    def list_mistakes(self) -> dict[str, dict[str, list[dict[str, Any]]]]:
        """Return the "missed" and the "false" boxes of each class at `operating_point`, each with its file."""
        mistakes: dict[str, dict[str, list[dict[str, Any]]]] = {}
        for kind, table in (("missed", self.outcomes.false_negatives), ("false", self.outcomes.false_positives)):
            rows = zip(
                table.image_indices.tolist(), table.class_ids.tolist(), table.boxes.round(2).tolist(), strict=True
            )
            scores = table.scores.round(5).tolist() if isinstance(table, Predictions) else None
            for row, (image_index, class_id, box) in enumerate(rows):
                entry: dict[str, Any] = {"file": self.samples[image_index].path, "box": box}
                if scores:
                    entry["score"] = scores[row]
                mistakes.setdefault(self.classes[class_id], {"missed": [], "false": []})[kind].append(entry)
        return mistakes

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON output of `eval`."""
        record = {name: getattr(self, name) for name in ("metric", "map", "map50", "per_class")}
        record |= {"images": len(self.samples), "split": self.split}
        record["measure"] = "accuracy" if self.label_model is None else "agreement"
        optional_keys = ("label_model", "training_images_excluded", "training_images_scored")
        for key in (*optional_keys, "not_in_model", "not_in_data", "coco"):
            if getattr(self, key):
                record[key] = getattr(self, key)
        if self.not_in_model:
            record["map_of_shared_classes"] = self.map_of_shared_classes
        if errors := [problem.to_dict() for problem in self.problems if problem.severity == "error"]:
            record["errors"] = errors
        return record | {"operating_point": vars(self.operating_point), "mistakes": self.list_mistakes()}


def check_metric(metric: str) -> None:
    """Raise a UsageError unless `metric` is in METRICS."""
    if metric not in METRICS:
        raise UsageError(f"`metric` must be one of {', '.join(METRICS)}, got {metric!r}")


def score_predictions(
    predictions: Predictions,
    samples: list[Sample],
    classes: list[str],
    metric: str,
    max_detections: int = DEFAULT_MAX_DETECTIONS,
) -> Evaluation:
    """Score `predictions`, whose image indices and class ids index `samples` and `classes`, by one of METRICS."""
    check_metric(metric)
    evaluation = Evaluation(metric, 0.0, 0.0, {}, {}, classes, samples, predictions)
    if metric == "coco":
        ground_truth = collect_ground_truth(samples, use_original=True)  # pycocotools repairs no box
        scores = compute_coco_scores(predictions, ground_truth, len(classes), max_detections)
        evaluation.per_class = {classes[class_id]: ap for class_id, ap in scores.ap_by_class.items()}
        evaluation.per_class_ap50 = {classes[class_id]: ap for class_id, ap in scores.ap50_by_class.items()}
        evaluation.map = max(scores.metrics["AP"], 0.0)
        evaluation.map50 = max(scores.metrics["AP50"], 0.0)
        evaluation.coco = scores.metrics
        evaluation.capped = scores.dropped_count
    elif curves := voc.compute_curves(evaluation.matches, evaluation.ground_truth, len(classes)):
        evaluation.per_class = evaluation.per_class_ap50 = {
            classes[class_id]: curve.compute_eleven_point_ap() if metric == "voc07" else curve.compute_all_point_ap()
            for class_id, curve in curves.items()
        }
        evaluation.map = evaluation.map50 = float(np.mean(list(evaluation.per_class.values())))
    return evaluation


def collect_ground_truth(samples: list[Sample], use_original: bool = False) -> GroundTruth:
    """Return the objects of `samples` as columns. `use_original` prefers their `original_objects`."""
    objects = concatenate_objects(samples, use_original)
    object_counts = [
        len(sample.original_objects if use_original and sample.original_objects is not None else sample.objects)
        for sample in samples
    ]
    image_indices = np.repeat(np.arange(len(samples)), object_counts)
    columns = (objects[name].copy() for name in ("box", "difficult", "crowd", "area"))
    return GroundTruth(image_indices, objects["class_id"].astype(int), *columns)


def convert_to_predictions(
    detections: Detections, image_index: int, class_map: np.ndarray | None = None
) -> Predictions:
    """Return one image's detections as rows. `class_map` has the dataset's id of each model class, or -1 to drop it."""
    class_ids = detections.class_ids if class_map is None else class_map[detections.class_ids]
    image_indices = np.full(len(detections), image_index)
    predictions = Predictions(image_indices, class_ids, detections.boxes.astype(float), detections.scores.astype(float))
    return predictions[class_ids >= 0]
