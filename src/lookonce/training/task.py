"""The interface between the trainer and what it trains: detection or classification."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor, nn

from lookonce.core.metadata import ModelMetadata
from lookonce.datasets.dataset import Sample, concatenate_objects
from lookonce.datasets.split_record import SplitRecord
from lookonce.models.base import Targets
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.data.labels import LabelTable
from lookonce.training.distributed import DistributedContext
from lookonce.training.history import ClassMetrics, History
from lookonce.training.recipe import Recipe
from lookonce.training.run_directory import RunDirectory
from lookonce.training.summary import TrainingSummary


@dataclass(frozen=True)
class ValidationResult:
    """The scores of one validation."""

    metrics: dict[str, float]  # columns of metrics.csv
    class_metrics: list[ClassMetrics] = field(default_factory=list)


class Task(ABC):
    """A subclass loads the data and creates the network in its constructor, and sets these attributes."""

    network: nn.Module
    metadata: ModelMetadata
    recipe: Recipe  # before the user's overrides
    train_samples: list[Sample]
    val_samples: list[Sample]
    labels: LabelTable
    split_record: SplitRecord
    new_classes: list[str]  # those that the initial model did not know
    skipped_input_count = 0  # files that the dataset loader could not read
    export_seconds = 1.0  # an estimate of the time that the exports and the report take

    def __init__(self, run: RunDirectory, context: DistributedContext) -> None:
        self.run = run
        self.context = context

    @abstractmethod
    def compute_losses(self, output: Any, targets: Targets, images: Tensor) -> dict[str, Tensor]:
        """Return the scalar loss terms of the network's `output` for `images` (N, 3, size, size)."""

    @abstractmethod
    def validate_network(self, network: nn.Module, dataset: CachedImageDataset, progress: float) -> ValidationResult:
        """Score `network` on `dataset`, at `progress` from 0 to 1. The processes share the work and the result."""

    def compute_data_fingerprint(self) -> str:
        """Return a digest of the images, their order and their labels, which does not depend on any path."""
        samples = [*self.train_samples, *self.val_samples]
        objects = concatenate_objects(samples)
        columns = [objects["box"], objects["class_id"], objects["crowd"], [len(sample.objects) for sample in samples]]
        digest = hashlib.sha256(self.split_record.fingerprint.encode())
        for column in (*columns, self.labels.dataset_indices):
            digest.update(np.asarray(column, "<f4").tobytes())
        return digest.hexdigest()

    def get_state(self) -> dict[str, Tensor]:
        """Return the tensors that the constructor reads from a checkpoint, beside those of the engine."""
        return {}

    def export_model(self, name: str) -> None:  # noqa: B027
        """Write the deployable form of the saved model `name`, "best" or "last"."""

    def summarize_run(self, history: History) -> TrainingSummary | None:
        """Return the summary of a finished run, if this task has one."""
        return None

    def write_report(self, history: History, dataset: CachedImageDataset) -> None:  # noqa: B027
        """Write the report of a finished run. `dataset` holds the validation images."""
