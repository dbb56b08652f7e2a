"""The setup that `train` and `pretrain` share: from a configuration to a finished run."""

import logging
import os
import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import torch

from lookonce.core.concurrency import get_cpu_count
from lookonce.core.errors import InputError, UsageError, format_error_message
from lookonce.core.files import lock_directory
from lookonce.training.checkpoint import Checkpoint, RunDefinition
from lookonce.training.config import TrainingConfig
from lookonce.training.data.device_loader import DeviceBatchLoader, fits_in_device_memory
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.data.loader import BatchLoader
from lookonce.training.distributed import DistributedContext, initialize_distributed
from lookonce.training.engine import TrainingEngine
from lookonce.training.history import History, MetricsRow, find_best_row
from lookonce.training.recipe import Recipe, apply_overrides
from lookonce.training.run_directory import RunDirectory
from lookonce.training.schedule import ImageSchedule, RunClock, Schedule, TimeSchedule
from lookonce.training.summary import TrainingSummary
from lookonce.training.task import Task
from lookonce.training.trainer import StepCallback, Trainer

# Compilation takes about a minute for each input size, so it is the default only in runs of at least this length.
MIN_COMPILED_MINUTES = 30
MIN_COMPILED_IMAGES = {"cpu": 200_000, "cuda": 5_000_000}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingResult:
    """A finished run. It can be passed wherever a model is expected."""

    folder: Path  # the run's directory
    history: list[MetricsRow] = field(repr=False)  # the rows of metrics.csv
    skipped: int  # the number of inputs that could not be read
    wrote_files: bool  # False under torchrun, except in the main process
    summary: TrainingSummary | None = field(repr=False)  # of a detector

    @property
    def best(self) -> MetricsRow:
        """The row of `history` that describes the best model."""
        return find_best_row(self.history)

    def __fspath__(self) -> str:
        return os.fspath(self.folder)


def run_task(
    create_task: Callable[[RunDirectory, DistributedContext], Task],
    requested_config: TrainingConfig,
    output_directory: Path,
    *,
    resume: bool,
    device: str | None,
    start_time: float | None,
    on_step: StepCallback | None,
) -> TrainingResult:
    """Start or resume a run, and train it to the end. `train` documents the arguments and errors."""
    start_time = start_time or time.monotonic()
    for path in requested_config.data:
        if not os.path.exists(path):
            raise InputError(path, "no such file or directory")
    with (
        initialize_distributed(device) as context,
        lock_directory(output_directory) if context.is_main_process else nullcontext(),
    ):
        context.wait_for_all()
        run = RunDirectory(output_directory, requested_config, resume)
        torch.set_num_threads(min(torch.get_num_threads(), get_cpu_count()))  # torch ignores a cgroup's CPU quota
        torch.manual_seed(run.config.seed or 0)
        task = create_task(run, context)
        trainer = _create_trainer(task, start_time, on_step)
        is_complete = _is_complete(trainer, run.checkpoint)
        if is_complete and requested_config.minutes:
            raise UsageError(
                f"{run.path} is finished after {trainer.history.seconds / 60:.1f} minutes. `minutes` is the total "
                f"over all restarts, got {requested_config.minutes:g}; give a larger total to train further"
            )
        context.wait_for_all()  # every process has read the directory before the main process changes it
        if is_complete:
            log.warning("%s is already finished; give a larger total of `epochs` to train further", run.path)
        else:
            if context.is_main_process:
                run.write_config()
                run.write_split_record(task.split_record)
                _log_plan(trainer)
            trainer.write_validation_files()
            trainer.run_steps()
        return _finish_run(trainer)


def _create_trainer(task: Task, start_time: float, on_step: StepCallback | None) -> Trainer:
    config = task.run.config
    checkpoint = task.run.checkpoint
    context = task.context
    image_count = len(task.train_samples)
    saved_definition = checkpoint.definition if checkpoint else None
    recipe = saved_definition.recipe if saved_definition else apply_overrides(task.recipe, config, image_count)
    definition = RunDefinition(
        config=config,
        recipe=recipe,
        world_size=context.world_size,
        data_fingerprint=task.compute_data_fingerprint(),
        new_classes=task.new_classes,
        has_legacy_split=bool(checkpoint and checkpoint.has_legacy_split),
    )
    total_images = config.images or (config.epochs or recipe.default_epochs or 0) * image_count
    schedule: Schedule = ImageSchedule(total_images, recipe.batch_size * context.world_size)
    if config.minutes:
        schedule = TimeSchedule(config.minutes, task.export_seconds, len(task.val_samples))

    use_compile = _should_compile(config, total_images, context.device)
    engine = TrainingEngine(task.network, task.compute_losses, recipe, context, use_compile)
    history = History(images=image_count)
    if checkpoint:
        _check_same_data(task, checkpoint, definition)
        history = _restore_checkpoint(engine, checkpoint, definition, task.run.checkpoint_path)
    loader = _create_loader(task, recipe, use_compile)
    val_dataset = CachedImageDataset(task.val_samples, task.metadata.size, cache_bytes=0)
    clock = RunClock(history, start_time)
    return Trainer(task, definition, engine, loader, val_dataset, schedule, history, clock, on_step)


def _should_compile(config: TrainingConfig, total_images: int, device: torch.device) -> bool:
    has_compiler = shutil.which(os.environ.get("CXX", "g++")) is not None
    if config.compile and not has_compiler:
        raise UsageError("`compile=True` needs g++, or another C++ compiler named by the environment variable CXX")
    if config.compile is not None:
        return config.compile
    if config.preset != "scratch" or not has_compiler or device.type not in MIN_COMPILED_IMAGES:
        return False
    return (
        config.minutes >= MIN_COMPILED_MINUTES if config.minutes else total_images >= MIN_COMPILED_IMAGES[device.type]
    )


def _create_loader(task: Task, recipe: Recipe, use_compile: bool) -> BatchLoader:
    device = task.context.device
    seed = task.run.config.seed or 0
    uncached_dataset = CachedImageDataset(task.train_samples, task.metadata.size, cache_bytes=0)
    # The paper's preset needs HSV, which only the CPU loader has.
    if device.type == "cuda" and not recipe.paper_augmentation and fits_in_device_memory(uncached_dataset, device):
        return DeviceBatchLoader(uncached_dataset, task.labels, recipe, seed, device, use_compile)
    return BatchLoader(CachedImageDataset(task.train_samples, task.metadata.size), task.labels, recipe, seed)


def _check_same_data(task: Task, checkpoint: Checkpoint, definition: RunDefinition) -> None:
    """A checkpoint of version 0.1.0 has no fingerprint, only the classes and the image count."""
    if (
        checkpoint.metadata.classes != task.metadata.classes
        or checkpoint.history.images != len(task.train_samples)
        or (checkpoint.definition and checkpoint.definition.data_fingerprint != definition.data_fingerprint)
    ):
        raise UsageError(
            f"the data has changed: its images, labels or splits differ from those of {task.run.path}. "
            f"Start a new run from that one's weights, with `model={str(task.run.path)!r}` and another `out`"
        )


def _restore_checkpoint(
    engine: TrainingEngine, checkpoint: Checkpoint, definition: RunDefinition, path: Path
) -> History:
    try:
        engine.load_state(checkpoint.tensors)
    except (KeyError, RuntimeError) as error:
        raise InputError(path, f"its tensors do not fit this run: {format_error_message(error)}") from error
    history = checkpoint.history
    if checkpoint.definition is None:  # version 0.1.0 counted steps, and did not store the world size
        global_batch_size = definition.recipe.batch_size * definition.world_size
        if history.rows:
            global_batch_size = round(history.rows[-1]["epoch"] * history.images / history.rows[-1]["step"])
        history.images_seen = engine.step_count * global_batch_size
    elif checkpoint.definition.world_size != definition.world_size:
        log.warning(
            "the run had %d processes and now has %d; the schedule holds, but the images in a step change",
            checkpoint.definition.world_size,
            definition.world_size,
        )
    return history


def _is_complete(trainer: Trainer, checkpoint: Checkpoint | None) -> bool:
    """Return whether a resumed run was finished, and the configuration asks for no more."""
    if checkpoint is None:
        return False
    is_at_end = trainer.schedule.compute_progress(trainer.history) >= 1
    if checkpoint.definition is None:  # version 0.1.0 did not record the end
        return is_at_end and trainer.history.is_validated()
    if not checkpoint.history.is_finished:
        return False
    saved_config = checkpoint.definition.config
    config = trainer.definition.config
    has_same_end = (config.length, config.early_stop) == (saved_config.length, saved_config.early_stop)
    return has_same_end or is_at_end


def _log_plan(trainer: Trainer) -> None:
    metadata = trainer.task.metadata
    length = trainer.definition.config.length or {"epochs": trainer.definition.recipe.default_epochs or 0}
    [(unit, amount)] = length.items()
    log.info(
        "training %s on %d images of %d classes, at %d pixels, for %.10g %s, on %s",
        metadata.architecture,
        trainer.history.images,
        len(metadata.classes),
        metadata.size,
        amount,
        unit,
        trainer.engine.device,
    )


def _finish_run(trainer: Trainer) -> TrainingResult:
    task = trainer.task
    history = trainer.history
    if task.context.is_main_process:
        task.run.write_model("last", trainer.engine.ema.network, task.metadata)
        task.run.write_metrics(history)
        task.export_model("best")
        task.export_model("last")
        task.write_report(history, trainer.val_dataset)
    if not history.is_finished:
        history.is_finished = True
        trainer.save_checkpoint()
    skipped_count = (
        task.skipped_input_count + len(trainer.loader.dataset.unreadable) + len(trainer.val_dataset.unreadable)
    )
    summary = task.summarize_run(history)
    return TrainingResult(task.run.path, history.rows, skipped_count, task.context.is_main_process, summary)
