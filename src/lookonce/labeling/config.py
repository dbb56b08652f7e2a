"""The validated options of `label` that determine each image's candidates."""

import os
from dataclasses import dataclass
from pathlib import Path

from lookonce.core.arguments import check_integer
from lookonce.inference.config import RuntimeConfig

DEFAULT_LABEL_MODEL = "google/owlvit-base-patch32"
LABEL_PRECISIONS = ("auto", "float32", "int8")
MIN_INPUT_SIZE = 32
MAX_INPUT_SIZE = 1024  # at least the training size of every OWL model
JPEG_QUALITY = 95  # of video frames and converted images


@dataclass(frozen=True)
class LabelingConfig:
    """`prompts` is by class name. For the other fields, see `label`."""

    prompts: dict[str, str]
    model: str
    size: int | None
    stride: int | None
    runtime: RuntimeConfig

    def __post_init__(self) -> None:
        if self.size is not None:
            check_integer("size", self.size, MIN_INPUT_SIZE, MAX_INPUT_SIZE)
        if self.stride is not None:
            check_integer("stride", self.stride, 1)

    @property
    def model_name(self) -> str:
        """The name to store in the dataset, without a local model's parent directories."""
        return Path(self.model).resolve().name if os.path.isdir(self.model) else self.model
