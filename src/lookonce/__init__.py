"""lookonce: a real-time object detector.

>>> from lookonce import Detector
>>> result = Detector()("photo.jpg")
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

# These libraries send telemetry unless it is disabled before they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from lookonce.analytics.events import Event as Event
    from lookonce.analytics.line_counter import LineCounter as LineCounter
    from lookonce.analytics.object_counter import ObjectCounter as ObjectCounter
    from lookonce.analytics.zone_counter import ZoneCounter as ZoneCounter
    from lookonce.core.detections import Detections as Detections
    from lookonce.core.errors import LookonceError as LookonceError
    from lookonce.datasets.conversion import convert_dataset as convert_dataset
    from lookonce.datasets.conversion import split_dataset as split_dataset
    from lookonce.datasets.loading import load_dataset as load_dataset
    from lookonce.datasets.validation import check_dataset as check_dataset
    from lookonce.evaluation.api import evaluate as evaluate
    from lookonce.exporting.api import export as export
    from lookonce.inference.detector import Detector as Detector
    from lookonce.inference.result import Result as Result
    from lookonce.labeling.api import label as label
    from lookonce.media.video.writer import VideoWriter as VideoWriter
    from lookonce.sinks.api import process_sources as process_sources
    from lookonce.sinks.config import OutputConfig as OutputConfig
    from lookonce.tracking.byte_track import Tracker as Tracker
    from lookonce.training.api import TrainingResult as TrainingResult
    from lookonce.training.api import train as train
    from lookonce.training.config import AugmentationConfig as AugmentationConfig
    from lookonce.training.config import TrainingConfig as TrainingConfig

__version__ = "0.1.0"

_EXPORT_MODULES = {
    "AugmentationConfig": "training.config",
    "Detections": "core.detections",
    "Detector": "inference.detector",
    "Event": "analytics.events",
    "LineCounter": "analytics.line_counter",
    "LookonceError": "core.errors",
    "ObjectCounter": "analytics.object_counter",
    "OutputConfig": "sinks.config",
    "Result": "inference.result",
    "Tracker": "tracking.byte_track",
    "TrainingConfig": "training.config",
    "TrainingResult": "training.api",
    "VideoWriter": "media.video.writer",
    "ZoneCounter": "analytics.zone_counter",
    "check_dataset": "datasets.validation",
    "convert_dataset": "datasets.conversion",
    "evaluate": "evaluation.api",
    "export": "exporting.api",
    "label": "labeling.api",
    "load_dataset": "datasets.loading",
    "process_sources": "sinks.api",
    "split_dataset": "datasets.conversion",
    "train": "training.api",
}
_TRAIN_EXTRA_NAMES = ("TrainingResult", "train")  # their module imports torch


def __getattr__(name: str) -> Any:
    """Import a public name on first access, so that detection does not import the training dependencies."""
    from lookonce.core.errors import has_extra, require_extra

    if name == "__all__":  # `import *` and help() must work without the train extra
        return [export for export in _EXPORT_MODULES if export not in _TRAIN_EXTRA_NAMES or has_extra("train")]
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 'lookonce' has no attribute {name!r}")
    if name in _TRAIN_EXTRA_NAMES:
        require_extra("train", "training")
    return getattr(importlib.import_module(f"lookonce.{_EXPORT_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *__getattr__("__all__")]
