"""The function behind `lookonce import-darknet`."""

from collections.abc import Sequence
from pathlib import Path

from lookonce.core.errors import UsageError
from lookonce.core.files import lock_directory
from lookonce.core.metadata import ModelMetadata
from lookonce.core.model_registry import ONNX_SUFFIX, SAFETENSORS_SUFFIX
from lookonce.core.outputs import check_writable
from lookonce.exporting.onnx_graph import export_onnx
from lookonce.models.darknet.weights import load_darknet
from lookonce.models.serialization import save_model


def import_darknet(
    config: str | Path, weights: str | Path, out: str | Path, names: Sequence[str] | None = None
) -> ModelMetadata:
    """Convert a Darknet YOLOv1 model to model.onnx and model.safetensors, and return their metadata.

    Args:
        config: The .cfg file.
        weights: The .weights file.
        out: The output directory, which must not contain a model.
        names: The class names. By default, the classes are named by their ids.

    Raises:
        InputError: An input file is invalid.
        UsageError: `out` contains a model, or is not writable.
    """
    output_directory = Path(out)
    check_writable(output_directory, "out")
    with lock_directory(output_directory):
        if any(path.suffix.lower() in (ONNX_SUFFIX, SAFETENSORS_SUFFIX) for path in output_directory.iterdir()):
            raise UsageError(f"{output_directory} already contains a model; choose another directory for `out`")
        network, metadata = load_darknet(config, weights, names)
        export_onnx(network, metadata, output_directory / f"model{ONNX_SUFFIX}")
        save_model(output_directory / f"model{SAFETENSORS_SUFFIX}", network, metadata)
    return metadata
