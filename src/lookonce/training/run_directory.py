"""The files of a training run."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec
from torch import nn

from lookonce.core.errors import InputError, UsageError, format_error_message
from lookonce.core.files import (
    MEGABYTE,
    is_temporary_file,
    read_text,
    remove_temporary_files,
    wrap_write_errors,
    write_file,
)
from lookonce.core.metadata import ModelMetadata
from lookonce.core.model_registry import EXEMPLARS_SUFFIX, ONNX_SUFFIX, RUN_INT8_SUFFIX
from lookonce.datasets.split_record import SPLIT_RECORD_NAME, SplitRecord, write_split_record
from lookonce.models.serialization import save_model
from lookonce.training.checkpoint import Checkpoint, read_checkpoint
from lookonce.training.config import TrainingConfig, merge_resumed_config
from lookonce.training.history import History

log = logging.getLogger(__name__)


class RunDirectory:
    """Opens a new or a resumed run without writing to it. The main process must hold the directory's lock.

    Args:
        path: The run's directory.
        requested_config: The user's settings.
        resume: Whether to continue a run that `path` holds.

    Attributes:
        config: `requested_config`, merged into the saved settings if the run is resumed.
        checkpoint: The state to resume from. None in a new run, and in one that ended before its first checkpoint.

    Raises:
        UsageError: `path` holds other files, or a run that `resume` or `requested_config` does not allow.
        InputError: The saved settings or the checkpoint are damaged.
    """

    def __init__(self, path: Path, requested_config: TrainingConfig, resume: bool) -> None:
        self.path = path
        self.settings_path = path / "settings.json"
        self.checkpoint_path = path / "checkpoint.safetensors"
        self.report_path = path / "report.html"
        self.config = requested_config
        self.checkpoint: Checkpoint | None = None
        if self.settings_path.is_file():
            if not resume:
                raise UsageError(
                    f"{path} holds an earlier run; continue it with `resume=True`, or choose another `out`"
                )
            self.config = merge_resumed_config(self._read_config(), requested_config)
            if self.checkpoint_path.exists():
                self.checkpoint = read_checkpoint(self.checkpoint_path)
        elif not all(map(is_temporary_file, path.iterdir())):
            raise UsageError(f"{path} is not empty; `out` must be a new or empty directory")

    def _read_config(self) -> TrainingConfig:
        try:
            return msgspec.json.decode(read_text(self.settings_path, MEGABYTE), type=TrainingConfig)
        except (RecursionError, msgspec.DecodeError) as error:
            raise InputError(self.settings_path, format_error_message(error)) from error

    def write_config(self) -> None:
        """Write settings.json, and delete the temporary files of a killed process."""
        write_file(self.settings_path, msgspec.json.format(msgspec.json.encode(self.config)), durable=True)
        remove_temporary_files(self.path)

    def write_split_record(self, record: SplitRecord) -> None:
        """Write split.json. A resumed run keeps its own, which also lists the initial model's training images."""
        if not (self.checkpoint and (self.path / SPLIT_RECORD_NAME).exists()):
            write_split_record(self.path, record)

    def write_model(self, name: str, network: nn.Module, metadata: ModelMetadata) -> None:
        """Write `name`.safetensors. The files derived from its predecessor are deleted first, so none is ever stale."""
        derived_paths = [self.path / (name + suffix) for suffix in (RUN_INT8_SUFFIX, ONNX_SUFFIX, EXEMPLARS_SUFFIX)]
        for derived_path in (*derived_paths, self.report_path):
            with wrap_write_errors(derived_path):
                derived_path.unlink(missing_ok=True)
        save_model(self.path / f"{name}.safetensors", network, metadata)

    def write_metrics(self, history: History) -> None:
        """Write metrics.csv, or metrics-latest.csv while a program such as Excel keeps that from being replaced."""
        fallback_path = self.path / "metrics-latest.csv"
        for path in (self.path / "metrics.csv", fallback_path):
            try:
                write_file(path, history.format_csv())
            except InputError as error:
                if not isinstance(error.__cause__, PermissionError):
                    raise
                log.warning(
                    "%s. Training continues; the rows go to %s, and into the checkpoint", error, fallback_path.name
                )
                continue
            if path != fallback_path:
                with suppress(PermissionError):
                    fallback_path.unlink(missing_ok=True)
            return
