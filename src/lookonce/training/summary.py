"""The fitness that selects the best detector, and the verdict at the end of its run."""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from lookonce.core.text import format_truncated_list
from lookonce.inference.postprocessing import DEFAULT_SCORE
from lookonce.training.history import ClassMetrics, History, find_best_row

MIN_EXAMPLE_COUNT = 20  # training boxes of a class
MIN_RECALL = 0.3  # a class below this is not learned
MIN_STEP_COUNT = 100
MAX_FINAL_MAP_GAIN = 0.1  # relative, in the last third of the run
MAX_FINAL_MAP_LOSS = 0.1  # relative, from the best epoch to the last
FITNESS_NOISE = 0.4  # over the square root of the object count, about the relative standard error of mAP


@dataclass(frozen=True)
class TrainingSummary:
    """The validation result of a run's best model."""

    classes: list[ClassMetrics]  # those with a validation object
    validation_image_count: int
    verdict: str  # "too short", "overfitted", "too few examples", "poor", "not validated" or "good"
    explanation: str
    label_model: str | None = None  # if set, it made the validation labels, and the scores are agreement with it


def compute_fitness(class_metrics: Sequence[ClassMetrics], new_classes: Collection[str]) -> float:
    """Return the mAP, adjusted so that the best model is one that finds the user's classes at the default score.

    New and known classes are averaged separately. The known ones only scale the value of the new ones by 0.5 to 1,
    so they cannot hide an unlearned class. A group's mAP counts half at a recall of 0, and fully from a recall equal
    to its AP50.
    """
    values = []
    for is_new in (True, False):
        if group := [metrics for metrics in class_metrics if (metrics.name in new_classes) == is_new]:
            mean_ap = statistics.fmean(metrics.ap for metrics in group)
            recall = statistics.fmean(metrics.recall for metrics in group)
            mean_ap50 = statistics.fmean(metrics.ap50 for metrics in group)
            values.append(mean_ap * (1 + min(1, recall / mean_ap50)) / 2 if mean_ap50 else 0)
    if len(values) < 2:
        return sum(values, 0.0)
    new_value, known_value = values
    return new_value * (1 + known_value) / 2


def discount_fitness(fitness: float, class_metrics: Sequence[ClassMetrics], progress: float) -> float:
    """Lower the fitness at `progress` from 0 to 1, so that an earlier model must be better by more than noise.

    On a small validation set, the maximum of several scores otherwise selects a lucky model, not a good one.
    """
    object_count = max(sum(metrics.object_count for metrics in class_metrics), 1)
    return fitness * (1 - (1 - progress) * FITNESS_NOISE / math.sqrt(object_count))


def summarize_history(
    history: History,
    example_counts: Mapping[str, int],
    validation_image_count: int,
    is_held_out: bool,
    label_model: str | None = None,
) -> TrainingSummary:
    """Summarize a finished run.

    Args:
        history: Has at least one row.
        example_counts: The number of training boxes of each class.
        validation_image_count: The number of validation images.
        is_held_out: Whether the validation images differ from the training images.
        label_model: The model that generated the validation labels, if any did.
    """
    verdict, explanation = _select_verdict(history, example_counts, is_held_out)
    return TrainingSummary(history.best_class_metrics, validation_image_count, verdict, explanation, label_model)


def _select_verdict(history: History, example_counts: Mapping[str, int], is_held_out: bool) -> tuple[str, str]:
    best_row = find_best_row(history.rows)
    last_row = history.rows[-1]
    unlearned_classes = [metrics.name for metrics in history.best_class_metrics if metrics.recall < MIN_RECALL]
    recall_message = (
        f"recall at score {DEFAULT_SCORE} is below {MIN_RECALL} for {format_truncated_list(unlearned_classes)}"
    )
    rare_classes = [f"{name} ({count})" for name, count in example_counts.items() if 0 < count < MIN_EXAMPLE_COUNT]
    earlier_maps = [row["map"] for row in history.rows if row["epoch"] <= last_row["epoch"] * 2 / 3]

    if unlearned_classes and last_row["step"] < MIN_STEP_COUNT:
        return "too short", f"the run ended at step {last_row['step']:.0f}, and {recall_message}. Train longer."
    if not is_held_out:
        return "too few examples", "no images are held out, so these scores are on training images. Label more."
    if rare_classes:
        names = format_truncated_list(rare_classes)
        return "too few examples", f"fewer than {MIN_EXAMPLE_COUNT} training boxes of {names}. Label more."
    if last_row["map"] < (1 - MAX_FINAL_MAP_LOSS) * best_row["map"] and best_row["step"] >= MIN_STEP_COUNT:
        return "overfitted", (
            f"validation mAP fell from {best_row['map']:.3f} at epoch {best_row['epoch']:.0f} to "
            f"{last_row['map']:.3f}. The best model is from that epoch. Add images, not epochs."
        )
    if last_row["step"] < MIN_STEP_COUNT:
        return "too short", f"the run ended at step {last_row['step']:.0f}. Train longer."
    if earlier_maps and last_row["map"] > (1 + MAX_FINAL_MAP_GAIN) * max(earlier_maps):
        return "too short", (
            f"validation mAP rose from {max(earlier_maps):.3f} to {last_row['map']:.3f} in the last third. "
            "Train longer."
        )
    if unlearned_classes:
        return "poor", f"validation mAP has leveled off, but {recall_message}. Check the labels, or add images."
    validated_classes = {metrics.name for metrics in history.best_class_metrics}
    if names := format_truncated_list(
        [n for n, count in example_counts.items() if count and n not in validated_classes]
    ):
        return "not validated", f"there is no validation result for {names}."
    return "good", f"validation mAP has leveled off, and every class has a recall of at least {MIN_RECALL}."
