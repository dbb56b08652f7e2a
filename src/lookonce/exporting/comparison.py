"""Measures the accuracy and the latency of an ONNX model, to compare int8 with float."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from lookonce.datasets.dataset import Dataset
from lookonce.evaluation.api import evaluate
from lookonce.inference.benchmark import measure_network_latency
from lookonce.inference.detector import Detector


@dataclass(frozen=True)
class ExportMetrics:
    """COCO's mAP, from 0 to 1, on `image_count` images, and the median duration of one forward pass."""

    precision: str
    map50: float
    map: float
    milliseconds: float
    image_count: int


def measure_model(serialized_model: bytes, val_dataset: Dataset) -> ExportMetrics:
    """Evaluate an ONNX model on the only split of `val_dataset`, in the default runtime."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        path.write_bytes(serialized_model)
        detector = Detector(path)
        evaluation = evaluate(val_dataset, detector, metric="coco")
        milliseconds = measure_network_latency(detector)
    precision = detector.runtime.precision
    return ExportMetrics(precision, evaluation.map50, evaluation.map, milliseconds, len(evaluation.samples))
