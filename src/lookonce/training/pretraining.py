"""The task behind `pretrain`: step one of the paper's training, classification at 224 pixels."""

import os
from pathlib import Path

import numpy as np
from torch import Tensor, nn
from torch.nn import functional as F

from lookonce.core.errors import InputError, UsageError
from lookonce.core.metadata import ModelMetadata, NetworkOptions, round_input_size
from lookonce.datasets.dataset import Sample, make_objects
from lookonce.datasets.file_index import FileIndex
from lookonce.datasets.split_record import create_split_record
from lookonce.datasets.training_data import split_validation_set
from lookonce.models.base import Targets, normalize_pixels
from lookonce.models.yolov1.networks import FAST_YOLO_LAYERS, YOLOV1_BACKBONE_LAYERS, Classifier
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.data.labels import LabelTable
from lookonce.training.distributed import DistributedContext
from lookonce.training.initialization import CLASSIFIER_SUFFIX
from lookonce.training.recipe import PRETRAINING
from lookonce.training.run_directory import RunDirectory
from lookonce.training.task import Task, ValidationResult
from lookonce.training.validation import gather_validation_rows, iterate_outputs

LAYERS_BY_MODEL = {"yolov1": YOLOV1_BACKBONE_LAYERS, "fast-yolo": FAST_YOLO_LAYERS}
SIZE_STEP = 32
LABEL_SMOOTHING = 0.1


class ClassificationTask(Task):
    """Trains YOLOv1's first layers on images whose directories are named for their classes."""

    def __init__(self, run: RunDirectory, context: DistributedContext) -> None:
        super().__init__(run, context)
        model = run.config.model or "yolov1"
        if model not in LAYERS_BY_MODEL:
            raise UsageError(f"`model` must be {' or '.join(LAYERS_BY_MODEL)} in pretraining, got {model}")
        class_names, self.train_samples, self.val_samples = _load_class_directories(run.config.data)
        options = NetworkOptions(batch_norm=bool(run.config.batch_norm))
        self.network = Classifier(len(class_names), options.batch_norm, LAYERS_BY_MODEL[model])
        self.metadata = ModelMetadata(
            architecture=model + CLASSIFIER_SUFFIX,
            classes=tuple(class_names),
            size=round_input_size(run.config.size, Classifier.size, SIZE_STEP),
            options=options,
        )
        self.recipe = PRETRAINING
        self.labels = LabelTable(self.train_samples)
        self.split_record = create_split_record(self.train_samples, self.val_samples)
        self.new_classes = class_names

    def compute_losses(self, output: Tensor, targets: Targets, images: Tensor) -> dict[str, Tensor]:
        logits = output[targets.image_indices].float()
        return {"classes": F.cross_entropy(logits, targets.class_ids, label_smoothing=LABEL_SMOOTHING)}

    def validate_network(self, network: nn.Module, dataset: CachedImageDataset, progress: float) -> ValidationResult:
        outputs = iterate_outputs(lambda pixels: [network(normalize_pixels(pixels))], dataset, self.context)
        is_correct = np.array([logits.argmax() == dataset.samples[index].class_ids[0] for index, (logits,) in outputs])
        return ValidationResult({"accuracy": float(gather_validation_rows(is_correct[:, None], self.context).mean())})


def _load_class_directories(directories: list[str]) -> tuple[list[str], list[Sample], list[Sample]]:
    """Return the class names and both splits. For `BatchLoader`, each image has one object that fills it."""
    train_paths = []
    val_paths = []
    for directory in directories:
        file_index = FileIndex(Path(os.path.abspath(directory)))
        train_paths += [path for path in file_index.image_paths if file_index.get_split(path) not in ("val", "test")]
        val_paths += [path for path in file_index.image_paths if file_index.get_split(path) == "val"]
    class_names = sorted({Path(path).parent.name for path in train_paths})
    if len(class_names) < 2:
        raise InputError(
            ", ".join(directories), "expected at least two directories of images, each named for its class"
        )
    full_box = np.array([[0.0, 0, 1, 1]])
    objects = {name: make_objects(full_box, np.array([class_id])) for class_id, name in enumerate(class_names)}

    def create_samples(paths: list[str]) -> list[Sample]:
        return [Sample(path, 1, 1, objects[name]) for path in paths if (name := Path(path).parent.name) in objects]

    train_samples = create_samples(train_paths)
    if val_samples := create_samples(val_paths):
        return class_names, train_samples, val_samples
    return class_names, *split_validation_set(train_samples)
