"""The interface of a sink."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from lookonce.core.errors import ErrorHandler
from lookonce.core.outputs import FileKind
from lookonce.inference.result import Result
from lookonce.sinks.config import OutputConfig
from lookonce.sinks.sequence_state import SequenceState


class StopRequested(Exception):
    """Raised when the preview window is closed, or q or Escape is pressed."""


@dataclass(frozen=True)
class SinkContext:
    """What every sink is constructed from."""

    config: OutputConfig
    model_name: str
    class_names: Sequence[str]
    on_error: ErrorHandler  # receives a failure that affects only one result


class Sink(ABC):
    """Receives results in order. The results of concurrent live sources interleave.

    Attributes:
        file_kind: The kind of file that the sink writes, if its parameter names one.
        writes_directory: Whether its parameter names a directory.
    """

    file_kind: ClassVar[FileKind | None] = None
    writes_directory: ClassVar[bool] = False

    def __init__(self, context: SinkContext) -> None:
        self.config = context.config
        self.on_error = context.on_error

    @abstractmethod
    def write(self, result: Result, state: SequenceState) -> None:
        """Process one result. `state` belongs to its sequence, and is up to date."""

    def end_sequence(self, state: SequenceState) -> None:  # noqa: B027
        """Called after the last result of a sequence, also if the run is interrupted."""

    def close(self) -> None:  # noqa: B027
        """Finish the output."""
