"""The training loop of every task: steps, validations and checkpoints."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn
from tqdm import tqdm

from lookonce.training.checkpoint import Checkpoint, RunDefinition, write_checkpoint
from lookonce.training.data.image_dataset import CachedImageDataset
from lookonce.training.data.loader import Batch, BatchLoader
from lookonce.training.engine import TrainingEngine
from lookonce.training.history import History, find_best_row
from lookonce.training.schedule import RunClock, Schedule, has_crossed_multiple
from lookonce.training.signals import defer_termination_signals
from lookonce.training.task import Task

CHECKPOINT_INTERVAL_SECONDS = 60
MAX_CHECKPOINT_TIME_FRACTION = 0.05
ACCELERATOR_SYNC_INTERVAL = 50  # steps between two reads of the losses
PROGRESS_BAR_FORMAT = "{percentage:3.0f}%|{bar:12}| {elapsed}<{remaining} {desc}"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class StepEvent:
    """The argument of the `on_step` callback, after a step."""

    step: int  # the number of completed steps
    images_seen: int  # by all processes
    progress: float  # from 0 to 1, at the start of the step
    batch: Batch
    network: nn.Module  # the live network, not its average


type StepCallback = Callable[[StepEvent], None]


@dataclass
class Trainer:
    """Runs `engine` on the batches of `loader` until `schedule` ends. Every process takes the same decisions."""

    task: Task
    definition: RunDefinition
    engine: TrainingEngine
    loader: BatchLoader
    val_dataset: CachedImageDataset
    schedule: Schedule
    history: History
    clock: RunClock
    on_step: StepCallback | None = None

    def __post_init__(self) -> None:
        self._context = self.task.context
        self._run = self.task.run
        self._global_batch_size = self.definition.recipe.batch_size * self._context.world_size
        self._next_checkpoint_seconds = self.history.seconds + CHECKPOINT_INTERVAL_SECONDS

    def run_steps(self) -> None:
        """Train until the schedule ends or `early_stop` applies.

        Raises:
            KeyboardInterrupt: SIGINT or SIGTERM arrived. The checkpoint and the best model are saved.
        """
        self.history.is_finished = False
        [progress] = self._context.all_reduce_max(self.schedule.compute_progress(self.history))
        is_interrupted = 0.0
        sync_interval = 1 if self.engine.device.type == "cpu" else ACCELERATOR_SYNC_INTERVAL
        is_hidden = None if self._context.is_main_process else True  # None: unless stderr is a terminal
        progress_bar = tqdm(total=1, initial=min(progress, 1), bar_format=PROGRESS_BAR_FORMAT, disable=is_hidden)
        with progress_bar, defer_termination_signals() as stop_event:
            while (progress < 1 or not self.engine.step_count) and not (is_interrupted or self._should_stop_early()):
                self._run_step(min(progress, 1))
                progress, is_interrupted, is_validation_due, is_checkpoint_due = self._context.all_reduce_max(
                    max(progress, self.schedule.compute_progress(self.history)),
                    stop_event.is_set(),
                    self._is_validation_due(),
                    self.history.seconds > self._next_checkpoint_seconds,
                )
                if self.engine.step_count % sync_interval == 0:
                    self._collect_losses()
                    progress_bar.set_description_str(format_metrics(self.history.compute_mean_losses()), refresh=False)
                progress_bar.update(min(progress, 1) - progress_bar.n)
                if is_validation_due and progress < 1:
                    progress_bar.clear()
                    self._validate_and_save(progress)
                elif is_checkpoint_due:
                    self.save_checkpoint()
            progress_bar.close()
            if not is_interrupted and not self.history.is_validated():
                self._validate_and_save(progress=1)
            # A signal may also have arrived during the last validation.
            [is_interrupted] = self._context.all_reduce_max(stop_event.is_set())
            if is_interrupted:
                self.save_checkpoint()
        if is_interrupted:
            if self._context.is_main_process:
                log.warning("stopped and saved at step %d; continue with `resume=True`", self.engine.step_count)
                if self.history.rows:
                    self.task.export_model("best")
            raise KeyboardInterrupt

    def save_checkpoint(self) -> None:
        """Write the checkpoint, in the main process."""
        self._collect_losses()
        self.history.seconds = self.clock.get_seconds()
        if self._context.is_main_process:
            tensors = self.engine.get_state() | self.task.get_state()
            checkpoint = Checkpoint(tensors, self.task.metadata, self.history, self.definition)
            write_checkpoint(self._run.checkpoint_path, checkpoint)
        duration = self.clock.get_seconds() - self.history.seconds
        interval = max(CHECKPOINT_INTERVAL_SECONDS, duration / MAX_CHECKPOINT_TIME_FRACTION)
        [self._next_checkpoint_seconds] = self._context.all_reduce_max(self.history.seconds + interval)

    def write_validation_files(self) -> None:
        """If the current weights are validated, write metrics.csv, and best.safetensors if they are the best."""
        if self._context.is_main_process and self.history.is_validated():
            if find_best_row(self.history.rows) is self.history.rows[-1]:
                self._run.write_model("best", self.engine.ema.network, self.task.metadata)
            self._run.write_metrics(self.history)

    def _run_step(self, progress: float) -> None:
        recipe = self.definition.recipe
        metadata = self.task.metadata
        size = recipe.compute_input_size(progress, metadata.size, metadata.size_step)
        position = self.history.images_seen + self._context.rank * recipe.batch_size
        batch = self.loader.load_batch(position, progress, size)
        if self.engine.device.type != "cpu":  # on the CPU, prefetching would only compete for the same cores
            self.loader.prefetch_batch(position + self._global_batch_size, progress, size)
        torch.manual_seed(hash((self.definition.config.seed or 0, position)) % 2**63)  # for dropout
        self.engine.run_step(batch, progress)
        self.history.images_seen += self._global_batch_size
        if self.on_step:
            self.on_step(
                StepEvent(self.engine.step_count, self.history.images_seen, progress, batch, self.engine.network)
            )
        self.history.seconds = self.clock.get_seconds()

    def _collect_losses(self) -> None:
        for losses in self.engine.collect_losses():
            self.history.add_losses(losses)

    def _is_validation_due(self) -> bool:
        if self.definition.config.early_stop:
            return has_crossed_multiple(self.history.images_seen, self._global_batch_size, self.history.images)
        return self.schedule.is_validation_due(self.history)

    def _should_stop_early(self) -> bool:
        limit = self.definition.config.early_stop
        if not (limit and self.history.is_validated()) or self.history.count_validations_without_improvement() < limit:
            return False
        if self._context.is_main_process:
            log.info("stopping early: no improvement in %d epochs", limit)
        return True

    def _validate_and_save(self, progress: float) -> None:
        history = self.history
        self._collect_losses()
        start_seconds = self.clock.get_seconds()
        # Each process has its own BatchNorm statistics, and the main process saves its own.
        self._context.broadcast_tensors(self.engine.ema.network.buffers())
        result = self.task.validate_network(self.engine.ema.network, self.val_dataset, progress)
        losses = history.compute_mean_losses()
        position = {"epoch": history.epoch, "step": self.engine.step_count, "seconds": self.clock.get_seconds()}
        history.rows.append(position | losses | result.metrics)
        history.loss_sums = {}
        history.loss_steps = 0
        history.validation_seconds = position["seconds"] - start_seconds
        if find_best_row(history.rows) is history.rows[-1]:
            history.best_class_metrics = result.class_metrics
        if self._context.is_main_process:
            log.info("epoch %.1f  %s  |  %s", history.epoch, format_metrics(losses), format_metrics(result.metrics))
        # The checkpoint comes first: after a kill between the two writes, a resumed run repeats the second.
        self.save_checkpoint()
        self.write_validation_files()


def format_metrics(metrics: dict[str, float]) -> str:
    """Return one line of names and values."""
    return "  ".join(f"{name} {value:.3f}" for name, value in metrics.items())
