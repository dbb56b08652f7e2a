"""The interface of a runtime."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from lookonce.core.metadata import ModelMetadata
from lookonce.inference.config import Device, RuntimeConfig

# Maps (1, height, width, 3) uint8 RGB to the requested outputs. It is thread-safe. The returned arrays are valid
# until the same thread's next call.
type Forward = Callable[[np.ndarray], Sequence[np.ndarray]]

DETECTION_OUTPUTS = ("boxes", "scores")


class Runtime(Protocol):
    """A model file, opened in an inference library.

    Attributes:
        name: The key in `factory.RUNTIMES`.
        device: The device that runs the model.
        precision: "float32", "bfloat16", "float16" or "int8".
        metadata: The metadata stored in the model file.
        output_names: The names of the model's outputs.
    """

    name: str
    device: Device
    precision: str
    metadata: ModelMetadata
    output_names: list[str]

    def __init__(self, path: Path, config: RuntimeConfig) -> None:
        """Open the model by path, since its weights may be in a file beside it. Raise UsageError for a bad device."""

    def compile(
        self, input_size: tuple[int, int], stream_count: int = 1, output_names: Sequence[str] = DETECTION_OUTPUTS
    ) -> Forward:
        """Compile for inputs of (width, height), and for `stream_count` concurrent calls that share the CPU threads."""
