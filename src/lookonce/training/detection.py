"""The task behind `train`: a detector on labeled boxes."""

import logging
import statistics
from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from lookonce.core.files import write_file
from lookonce.core.metadata import round_input_size
from lookonce.core.model_registry import ONNX_SUFFIX, RUN_INT8_SUFFIX, SAFETENSORS_SUFFIX
from lookonce.core.sampling import select_evenly
from lookonce.core.text import format_truncated_list
from lookonce.datasets.legacy_split import load_legacy_training_data
from lookonce.datasets.split_record import create_split_record
from lookonce.datasets.training_data import TrainingData, load_training_data
from lookonce.evaluation.scoring import Evaluation
from lookonce.exporting.calibration import read_calibration_images
from lookonce.exporting.onnx_graph import check_trainable, export_onnx
from lookonce.exporting.quantization import quantize_model
from lookonce.inference.postprocessing import DEFAULT_SCORE
from lookonce.models.base import Network, Targets
from lookonce.models.dense.base import DenseNetwork
from lookonce.models.factory import build_from_metadata
from lookonce.models.serialization import load_model
from lookonce.reports.training import write_training_report
from lookonce.training.checkpoint import Checkpoint
from lookonce.training.class_retention import prepare_class_addition, select_trained_class_ids
from lookonce.training.config import TrainingConfig
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.data.labels import LabelTable
from lookonce.training.distillation import Teacher
from lookonce.training.distributed import DistributedContext
from lookonce.training.exemplars import Exemplars, collect_exemplars, write_exemplars
from lookonce.training.history import ClassMetrics, History, find_best_row
from lookonce.training.initialization import create_initial_model, read_initial_classes, select_input_size
from lookonce.training.recipe import CLASS_ADDITION, select_recipe
from lookonce.training.replay import ReplayLoss
from lookonce.training.run_directory import RunDirectory
from lookonce.training.summary import TrainingSummary, compute_fitness, discount_fitness, summarize_history
from lookonce.training.task import Task, ValidationResult
from lookonce.training.validation import evaluate_network

REPORT_IMAGE_COUNT = 24
EXEMPLAR_IMAGE_COUNT = 48
CALIBRATION_IMAGE_COUNT = 64
QUANTIZATION_SECONDS = 15
EXEMPLAR_KEY_PREFIX = "exemplars/"  # in a checkpoint
BASE_EXPORT_SECONDS = 5  # two exports, the exemplars and the report
EXPORTED_PARAMETERS_PER_SECOND = 7e6

log = logging.getLogger(__name__)


class DetectionTask(Task):
    """Trains a detector on the datasets of the run's configuration."""

    network: Network

    def __init__(self, run: RunDirectory, context: DistributedContext) -> None:
        super().__init__(run, context)
        config = run.config
        checkpoint = run.checkpoint
        data = self._data = _load_data(config, checkpoint)
        for problem in data.problems if context.is_main_process else ():
            log.warning("%s", problem)
        self.skipped_input_count = sum(problem.count for problem in data.problems if problem.severity == "error")
        self.train_samples = data.train
        self.val_samples = data.val
        self._exemplar_tensors: dict[str, Tensor] = {}  # of the initial model, if its classes are kept
        if checkpoint:
            self._restore_network(checkpoint)
        else:
            self._create_network()
        self._teacher = Teacher(config.teacher, self.network, data.classes, context.device) if config.teacher else None

        class_ids = self.recipe.trained_class_ids or range(len(data.classes))
        self._trained_class_ids = class_ids
        self._kept_exemplars = Exemplars.from_tensors(self._exemplar_tensors) if self._exemplar_tensors else None
        self._replay = None
        if self.recipe.trained_class_ids and isinstance(self.network, DenseNetwork) and self.network.class_probe:
            self._replay = ReplayLoss(self.network, class_ids, self._kept_exemplars)
        is_trained = np.isin(np.arange(len(data.classes)), class_ids)
        # A trained class that no dataset annotates is background everywhere, so that its scores cannot drift upward.
        labeled_classes = (data.labeled_classes | ~data.labeled_classes.any(0)) & is_trained
        self.labels = LabelTable(data.train, data.dataset_indices, labeled_classes)
        self._val_class_masks = None if config.val else _build_validation_masks(data)
        parameter_count = sum(parameter.numel() for parameter in self.network.parameters())
        self.export_seconds = BASE_EXPORT_SECONDS + parameter_count / EXPORTED_PARAMETERS_PER_SECOND
        self.export_seconds += QUANTIZATION_SECONDS * self.recipe.export_int8

    def _create_network(self) -> None:
        config = self.run.config
        data = self._data
        initial_model = create_initial_model(config, data.classes)
        network = self.network = initial_model.network
        self.new_classes = [name for name in data.classes if name not in initial_model.known_classes]
        has_known_classes = bool(initial_model.known_classes)
        self.recipe = select_recipe(network.architecture, config.preset, self.context.device.type, has_known_classes)
        if trained_class_ids := select_trained_class_ids(data, self.new_classes, config.keep_classes, network):
            self.recipe = replace(
                CLASS_ADDITION, trained_class_ids=trained_class_ids, export_int8=initial_model.has_int8
            )
            size = round_input_size(config.size, initial_model.size, network.size_step)
            log.info(
                "keeping %d known classes unchanged, and training only the classifiers of %s; "
                "`keep_classes=False` trains every layer",
                len(data.classes) - len(trained_class_ids),
                format_truncated_list([data.classes[class_id] for class_id in trained_class_ids]),
            )
            if exemplars := prepare_class_addition(initial_model, data, size, trained_class_ids):
                self._exemplar_tensors = exemplars.to_tensors()
        else:
            size = select_input_size(config.size, initial_model.size, network.size_step, data.train)
        check_trainable(network, size)
        self.metadata = network.build_metadata(data.classes, size)
        self.split_record = create_split_record(data.train, data.val, initial_model.path)

    def _restore_network(self, checkpoint: Checkpoint) -> None:
        """Build the network that the engine loads `checkpoint` into. The initial model may no longer exist."""
        data = self._data
        self.network = build_from_metadata(checkpoint.metadata, len(data.classes))
        self.metadata = self.network.build_metadata(data.classes, checkpoint.metadata.size)
        self.split_record = create_split_record(data.train, data.val)
        self._exemplar_tensors = {
            key.removeprefix(EXEMPLAR_KEY_PREFIX): tensor.clone()
            for key, tensor in checkpoint.tensors.items()
            if key.startswith(EXEMPLAR_KEY_PREFIX)
        }
        if checkpoint.definition:
            self.new_classes = checkpoint.definition.new_classes
            self.recipe = checkpoint.definition.recipe
        else:
            self.new_classes = data.classes
            self.recipe = select_recipe(self.network.architecture, self.run.config.preset)

    def get_state(self) -> dict[str, Tensor]:
        return {EXEMPLAR_KEY_PREFIX + key: tensor for key, tensor in self._exemplar_tensors.items()}

    def compute_losses(self, output: tuple[Tensor, Tensor], targets: Targets, images: Tensor) -> dict[str, Tensor]:
        losses = self.network.compute_loss(output, targets, images.shape[-1])
        if self._replay:
            losses["replay"] = self._replay.compute_loss()
        return self._teacher.add_distillation_loss(losses, output, images) if self._teacher else losses

    def validate_network(self, network: Network, dataset: CachedImageDataset, progress: float) -> ValidationResult:  # type: ignore[override]
        evaluation = evaluate_network(network, dataset, self._data.classes, self.context, self._val_class_masks)
        class_metrics = _compute_class_metrics(evaluation)
        fitness = compute_fitness(class_metrics, self.new_classes)
        if not self.run.config.early_stop:  # which a fitness that rises with progress would delay
            fitness = discount_fitness(fitness, class_metrics, progress)
        metrics = {
            "map": evaluation.map,
            "map50": evaluation.map50,
            "precision": statistics.fmean([row.precision for row in class_metrics] or [0]),
            "recall": statistics.fmean([row.recall for row in class_metrics] or [0]),
            "fitness": fitness,
        }
        return ValidationResult(metrics, class_metrics)

    def export_model(self, name: str) -> None:
        path = self.run.path / (name + SAFETENSORS_SUFFIX)
        network, metadata = load_model(path)
        onnx_model = export_onnx(network, metadata, path.with_suffix(ONNX_SUFFIX), dynamic_size=True)
        if name == "best" and self.recipe.export_int8:
            images = read_calibration_images(self.train_samples, metadata.size, CALIBRATION_IMAGE_COUNT)
            int8_model = quantize_model(onnx_model, images)
            write_file(path.with_suffix(RUN_INT8_SUFFIX), int8_model.SerializeToString(), durable=True)
        if name == "best" and isinstance(network, DenseNetwork):
            exemplars = collect_exemplars(
                network, self.train_samples, metadata.size, EXEMPLAR_IMAGE_COUNT, self._trained_class_ids
            )
            write_exemplars(path, exemplars.concatenate(self._kept_exemplars) if self._kept_exemplars else exemplars)

    def summarize_run(self, history: History) -> TrainingSummary:
        counts = np.bincount(self.labels.class_ids, minlength=len(self._data.classes)).tolist()
        example_counts = {self._data.classes[class_id]: counts[class_id] for class_id in self._trained_class_ids}
        is_held_out = not self._data.validates_on_training_images
        return summarize_history(history, example_counts, len(self.val_samples), is_held_out, self._data.label_model)

    def write_report(self, history: History, dataset: CachedImageDataset) -> None:
        readable_indices = [index for index in range(len(dataset)) if index not in dataset.unreadable]
        indices = select_evenly(readable_indices, REPORT_IMAGE_COUNT)
        network, _ = load_model(self.run.path / f"best{SAFETENSORS_SUFFIX}")
        examples = evaluate_network(
            network,
            CachedImageDataset([dataset.samples[index] for index in indices], dataset.size, cache_bytes=0),
            self._data.classes,
            DistributedContext(torch.device("cpu")),
            None if self._val_class_masks is None else self._val_class_masks[indices],
        )
        best_row = find_best_row(history.rows)
        summary = self.summarize_run(history)
        write_training_report(self.run.report_path, self.metadata, history.rows, best_row, vars(summary), examples)


def _load_data(config: TrainingConfig, checkpoint: Checkpoint | None) -> TrainingData:
    if checkpoint and checkpoint.has_legacy_split:
        return load_legacy_training_data(config.data, config.val, config.split, checkpoint.metadata.classes)
    initial_classes: Sequence[str] = ()
    if config.keep_classes:
        initial_classes = checkpoint.metadata.classes if checkpoint else read_initial_classes(config)
    return load_training_data(config.data, config.val, config.split, initial_classes)


def _build_validation_masks(data: TrainingData) -> np.ndarray:
    """Return (len(data.val), C) bool: the classes that have a box anywhere in each validation image's dataset."""
    dataset_masks = data.labeled_classes.copy()
    for sample, dataset_index in zip(data.val, data.val_dataset_indices, strict=True):
        dataset_masks[dataset_index, sample.class_ids] = True
    return dataset_masks[data.val_dataset_indices]


def _compute_class_metrics(evaluation: Evaluation) -> list[ClassMetrics]:
    counts = zip(
        evaluation.classes, *(array.tolist() for array in evaluation.count_matches(DEFAULT_SCORE)), strict=True
    )
    return [
        ClassMetrics(
            name=name,
            object_count=object_count,
            ap=evaluation.per_class[name],
            ap50=evaluation.per_class_ap50[name],
            precision=true_positives / max(true_positives + false_positives, 1),
            recall=true_positives / object_count,
        )
        for name, true_positives, false_positives, object_count in counts
        if object_count and name in evaluation.per_class
    ]
