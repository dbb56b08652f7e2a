"""The checkpoint file. It holds the whole state of a run, so its parts are always from the same step."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec
from torch import Tensor

from lookonce.core.errors import InputError, format_error_message
from lookonce.core.metadata import ModelMetadata
from lookonce.models.serialization import read_tensors, write_tensors
from lookonce.training.config import TrainingConfig
from lookonce.training.history import History
from lookonce.training.recipe import Recipe


class RunDefinition(msgspec.Struct, frozen=True, kw_only=True):
    """The resolved configuration of a run."""

    config: TrainingConfig
    recipe: Recipe
    world_size: int
    data_fingerprint: str
    new_classes: list[str]  # those that the initial model did not know
    has_legacy_split: bool = False  # whether version 0.1.0 started the run


@dataclass(frozen=True)
class Checkpoint:
    """The content of checkpoint.safetensors."""

    tensors: Mapping[str, Tensor]  # from `get_state` of the engine and the task
    metadata: ModelMetadata
    history: History
    definition: RunDefinition | None  # None in a file of version 0.1.0

    @property
    def has_legacy_split(self) -> bool:
        """Whether version 0.1.0 started the run, and selected its validation images."""
        return self.definition is None or self.definition.has_legacy_split


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Replace `path` atomically."""
    header = checkpoint.metadata.to_properties() | {
        "history": msgspec.json.encode(checkpoint.history).decode(),
        "definition": msgspec.json.encode(checkpoint.definition).decode(),
    }
    write_tensors(path, checkpoint.tensors, header)


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a checkpoint.

    Raises:
        InputError: `path` is unreadable, or is not a checkpoint.
    """
    tensors, header = read_tensors(path)
    metadata = ModelMetadata.from_properties(header, path)
    try:
        history = msgspec.json.decode(header["history"], type=History)
        definition = msgspec.json.decode(header.get("definition", "null"), type=RunDefinition | None)
    except (KeyError, RecursionError, msgspec.DecodeError) as error:
        raise InputError(path, f"this is not a valid checkpoint: {format_error_message(error)}") from error
    return Checkpoint(tensors, metadata, history, definition)
