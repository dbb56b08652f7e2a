"""`evaluate`: the function behind `lookonce eval`."""

import logging
import os
from contextlib import closing

import numpy as np

from lookonce.core.arguments import check_integer
from lookonce.core.class_names import match_class_names
from lookonce.core.errors import InputError, LookonceError, UsageError
from lookonce.core.model_registry import DEFAULT_MODEL, ModelLike
from lookonce.core.progress import show_progress
from lookonce.core.text import format_truncated_list
from lookonce.datasets.builder import DatasetBuilder
from lookonce.datasets.dataset import ALL_CROWDS_MESSAGE, Dataset, Sample, concatenate_objects
from lookonce.datasets.loading import DatasetLike, open_dataset
from lookonce.datasets.problems import ProblemLog, sort_problems
from lookonce.datasets.split_record import read_split_record
from lookonce.datasets.splits import UNSPLIT, select_split
from lookonce.evaluation.prediction_files import read_predictions
from lookonce.evaluation.scoring import Evaluation, check_metric, convert_to_predictions, score_predictions
from lookonce.inference.detector import Detector
from lookonce.metrics.coco import DEFAULT_MAX_DETECTIONS
from lookonce.metrics.tables import Predictions

PREFERRED_SPLITS = ("val", "test")

log = logging.getLogger(__name__)


def evaluate(
    data: DatasetLike,
    model: ModelLike | Detector | None = None,
    *,
    predictions: str | os.PathLike[str] | None = None,
    split: str | None = None,
    metric: str | None = None,
    max_detections: int = DEFAULT_MAX_DETECTIONS,
) -> Evaluation:
    """Score a model, or a file of predictions, on one split of a dataset.

    The images that a training run's model learned from are left out, unless `split` is given or no others remain.

    Args:
        data: A dataset, or its path.
        model: A Detector, or anything that `Detector` takes, such as the result of `train` or `export`.
        predictions: Instead of `model`, a file of COCO results or of the JSON lines of `detect`.
        split: The default is val, else test, else the only one.
        metric: "voc07", "voc12" or "coco". The default is voc07 for VOC2007, voc12 for other VOC data, and else coco.
        max_detections: COCO's limit on the detections per image and class.

    Raises:
        UsageError: An argument is invalid.
        InputError: The split is damaged or has no object to find, or `predictions` is unusable.
        LookonceError: The model cannot be opened, or shares no class with the dataset.
    """
    if model is not None and predictions is not None:
        raise UsageError("give `model` or `predictions`, not both")
    check_integer("max_detections", max_detections, 11)
    check_metric(metric or "coco")
    dataset, split_name = _load_split(data, split)
    samples = dataset.get_split(split_name)
    _check_has_objects(samples, dataset, split_name)
    problems = ProblemLog()
    not_in_model = []
    training_paths: set[str] = set()
    excluded_count = 0
    if predictions is not None:
        samples, table, not_in_data = read_predictions(os.fspath(predictions), dataset, samples, problems)
    else:
        detector = model if isinstance(model, Detector) else Detector(DEFAULT_MODEL if model is None else model)
        class_map = _match_classes(detector, dataset)
        not_in_data = [name for name, class_id in zip(detector.classes, class_map, strict=True) if class_id < 0]
        not_in_model = [dataset.classes[index] for index in np.setdiff1d(range(len(dataset.classes)), class_map)]
        training_paths = _find_training_images(detector, samples, split_name)
        held_out_samples = [sample for sample in samples if sample.path not in training_paths]
        if split is None and any(len(sample.objects) for sample in held_out_samples):
            excluded_count = len(samples) - len(held_out_samples)
            samples = held_out_samples
        samples, table = _detect_samples(detector, samples, class_map, problems)

    default_metric = "coco" if dataset.format != "voc" else "voc07" if dataset.is_voc2007 else "voc12"
    result = score_predictions(table, samples, dataset.classes, metric or default_metric, max_detections)
    result.split = split_name
    result.not_in_model = not_in_model
    result.not_in_data = not_in_data
    result.problems = sort_problems(dataset.problems + problems.to_list())
    result.label_model = dataset.label_model
    result.training_images_excluded = excluded_count
    result.training_images_scored = sum(sample.path in training_paths for sample in samples)
    if result.training_images_scored:
        message = "the model was trained on %d of the %d scored images, so the scores are overestimated"
        log.warning(message, result.training_images_scored, len(samples))
    if omitted_count := sum(problem.count for problem in problems.to_list()):
        log.warning("only %d of the split's %d images are scored", len(samples), len(samples) + omitted_count)
    return result


def _load_split(data: DatasetLike, split: str | None) -> tuple[Dataset, str]:
    if isinstance(data, Dataset):
        return data, select_split([*data.splits, *data.split_errors], PREFERRED_SPLITS, split)
    reader = open_dataset(data)
    split_name = select_split(list(reader.split_locations), PREFERRED_SPLITS, split)
    return DatasetBuilder(reader).build_dataset([split_name]), split_name


def _check_has_objects(samples: list[Sample], dataset: Dataset, split: str) -> None:
    objects = concatenate_objects(samples)
    if not len(objects):
        raise InputError(dataset.root, f"the split {split} has no boxes to score against")
    if objects["crowd"].all():
        raise InputError(dataset.root, f"in the split {split}, {ALL_CROWDS_MESSAGE}")
    if (objects["crowd"] | objects["difficult"]).all():
        raise InputError(dataset.root, f"in the split {split}, all boxes are marked difficult, so none is scored")


def _match_classes(detector: Detector, dataset: Dataset) -> np.ndarray:
    """Return the dataset's class id of each of the model's classes, or -1."""
    class_map = np.array(match_class_names(detector.classes, dataset.classes))
    if (class_map < 0).all():
        raise LookonceError(
            f"the model and the data share no class name. The model has {format_truncated_list(detector.classes)}; "
            f"the data has {format_truncated_list(dataset.classes)}"
        )
    return class_map


def _find_training_images(detector: Detector, samples: list[Sample], split: str) -> set[str]:
    """Return the paths of the samples that the detector's training run recorded as training images."""
    model = detector.resolved_model
    model_path = model.onnx_path or model.safetensors_path
    if model_path is None or model.is_bundled:
        return set()
    record = read_split_record(model_path)
    if record is None:
        if split in ("train", "trainval", UNSPLIT):
            message = "%s has no split.json of its run beside it, so the scored images may include its training images"
            log.warning(message, model)
        return set()
    flags = record.find_training_images(samples)
    return {sample.path for sample, is_training_image in zip(samples, flags, strict=True) if is_training_image}


def _detect_samples(
    detector: Detector, samples: list[Sample], class_map: np.ndarray, problems: ProblemLog
) -> tuple[list[Sample], Predictions]:
    """Return the samples that could be decoded, and the predictions for them."""
    decoded_samples: list[Sample] = []
    parts = []
    postprocessor = detector.postprocessor.configure_for_evaluation()
    with closing(detector.detect_each((sample.path for sample in samples), postprocessor)) as outcomes:
        for sample, outcome in zip(samples, show_progress(outcomes, len(samples)), strict=True):
            if isinstance(outcome, InputError):
                problems.add_error(outcome)
            else:
                parts.append(convert_to_predictions(outcome, len(decoded_samples), class_map))
                decoded_samples.append(sample)
    if not decoded_samples:
        raise LookonceError(f"no image could be read. {problems.to_list()[0]}")
    return decoded_samples, Predictions.concatenate(parts)
