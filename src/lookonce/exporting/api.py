"""`export`: the function behind the command of that name."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from lookonce.core.errors import UsageError, require_extra
from lookonce.core.files import write_file
from lookonce.core.metadata import round_input_size
from lookonce.core.model_registry import ONNX_SUFFIX, WEIGHTS_DIRECTORY, ModelLike, resolve_model
from lookonce.core.outputs import ONNX_MODEL, Output, check_outputs
from lookonce.exporting.calibration import load_calibration_data
from lookonce.exporting.comparison import ExportMetrics, measure_model
from lookonce.inference.postprocessing import PostProcessor

if TYPE_CHECKING:
    from lookonce.inference.detector import Detector


@dataclass(frozen=True)
class ExportResult:
    """An exported model. It can be passed wherever a model is expected.

    Attributes:
        path: The ONNX file.
        float_metrics: With `int8`, the accuracy and latency before quantization.
        int8_metrics: With `int8`, the accuracy and latency after quantization.
    """

    path: Path
    float_metrics: ExportMetrics | None = None
    int8_metrics: ExportMetrics | None = None

    def __fspath__(self) -> str:
        return os.fspath(self.path)


def export(
    model: ModelLike | Detector,
    out: str | os.PathLike[str],
    *,
    size: int | None = None,
    dynamic: bool = False,
    int8: bool = False,
    data: str | os.PathLike[str] | None = None,
    nms: bool = False,
    score: float | None = None,
    iou: float | None = None,
) -> ExportResult:
    """Write a model as one ONNX file that takes (N, size, size, 3) uint8 RGB, for any N.

    Args:
        model: A bundled name, a safetensors file, a training run's directory, what `train` returned, or a Detector.
        out: The .onnx file. It may replace only an earlier export.
        size: The input side in pixels. Default: the model's own.
        dynamic: Accept every input size that the network does, including rectangular ones.
        int8: Quantize to 8 bits, and measure the change in accuracy and latency. It needs `data`.
        data: A dataset, whose training images calibrate `int8` and whose validation images measure it.
        nms: Add the output `detections`, (n, 7) as (image index, x0, y0, x1, y1, score, class id).
        score: The score threshold of `nms`. Default: 0.25.
        iou: The IoU threshold of `nms`. Default: 0.5.

    Raises:
        LookonceError: An argument, the model or the data is invalid, or the graph's output differs from torch's.
    """
    require_extra("train", "export")
    from lookonce.exporting.onnx_graph import convert_to_onnx
    from lookonce.exporting.onnx_nms import add_nms
    from lookonce.exporting.quantization import quantize_model
    from lookonce.models.serialization import load_model

    if not isinstance(out, str | os.PathLike) or Path(out).suffix.lower() != ONNX_SUFFIX:
        raise UsageError(f"`out` must be a path that ends in {ONNX_SUFFIX}, got {out!r}")
    if int8 != (data is not None):
        raise UsageError("`int8=True` and `data` must be given together: quantization is calibrated on that dataset")
    files = resolve_model(model)
    inputs = [files.safetensors_path, files.onnx_path, WEIGHTS_DIRECTORY, data]
    check_outputs(Output("out", Path(out), ONNX_MODEL), inputs=inputs)
    network, metadata = load_model(files)
    postprocessor = PostProcessor(metadata.classes).apply_overrides(score, iou)
    metadata = msgspec.structs.replace(metadata, size=round_input_size(size, metadata.size, metadata.size_step))

    onnx_model = convert_to_onnx(network, metadata, dynamic_size=dynamic)
    result = ExportResult(Path(out))
    if data is not None:
        calibration_images, _, val_dataset = load_calibration_data(data, metadata.size)
        float_metrics = measure_model(onnx_model.SerializeToString(), val_dataset)
        onnx_model = quantize_model(onnx_model, calibration_images)
        result = ExportResult(Path(out), float_metrics, measure_model(onnx_model.SerializeToString(), val_dataset))
    if nms:
        add_nms(onnx_model, postprocessor.score, postprocessor.iou)
    write_file(result.path, onnx_model.SerializeToString(), durable=True)
    return result
