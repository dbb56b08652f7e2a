"""Writes a trained model as the package's files for one name: NAME.safetensors, .onnx, -int8.onnx and .exemplars.

The float weights are stored once, as float16: NAME.onnx refers to NAME.safetensors as its external data.
Afterwards, set `is_bundled` and `has_int8` for the name in core/model_registry.py.
"""

import argparse
import json
from pathlib import Path

import onnx
from onnx import external_data_helper, helper, numpy_helper

from lookonce.core.files import write_file
from lookonce.core.metadata import ModelMetadata
from lookonce.core.model_registry import MODEL_SPECS, WEIGHTS_DIRECTORY
from lookonce.datasets.formats.yolo_names import read_class_names
from lookonce.exporting.calibration import CalibrationData, load_calibration_data
from lookonce.exporting.comparison import measure_model
from lookonce.exporting.onnx_graph import convert_to_onnx
from lookonce.exporting.quantization import quantize_model
from lookonce.models.base import Network
from lookonce.models.factory import build
from lookonce.models.serialization import load_model, read_tensors, write_tensors
from lookonce.training.exemplars import collect_exemplars, write_exemplars

MAX_INT8_MAP_LOSS = 0.003
EXEMPLAR_IMAGE_COUNT = 2000


def load_state_dict(path: Path, architecture: str, class_names: list[str]) -> tuple[Network, ModelMetadata]:
    """Load a safetensors file that has no metadata."""
    network = build(architecture, len(class_names))
    network.load_state_dict(read_tensors(path)[0])
    return network.eval(), network.build_metadata(class_names)


def save_half_precision(path: Path, network: Network, metadata: ModelMetadata) -> None:
    """Store the layers' weights as float16. Biases and statistics are small, and need float32's range."""
    weights = {
        name: tensor.half() if name.endswith(".weight") and tensor.ndim > 1 else tensor
        for name, tensor in network.state_dict().items()
    }
    write_tensors(path, weights, metadata.to_properties())


def link_weights(model: onnx.ModelProto, weights_path: Path) -> None:
    """Replace each initializer that is float16 in `weights_path` with a Cast of its bytes in that file."""
    with open(weights_path, "rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_offset = file.tell()
    for tensor in model.graph.initializer:
        entry = header.get(tensor.name.removeprefix("network."))
        if entry is None or entry["dtype"] != "F16":
            continue
        half_name = f"{tensor.name}.float16"
        model.graph.node.insert(0, helper.make_node("Cast", [half_name], [tensor.name], to=onnx.TensorProto.FLOAT))
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("float16"), half_name))
        start, end = entry["data_offsets"]
        external_data_helper.set_external_data(tensor, weights_path.name, data_offset + start, end - start)
        tensor.ClearField("raw_data")


def write_int8_model(path: Path, network: Network, metadata: ModelMetadata, data: CalibrationData) -> None:
    """Quantize and write the model, and exit with an error if it loses more than MAX_INT8_MAP_LOSS."""
    float_model = convert_to_onnx(network, metadata, dynamic_size=True)
    int8_content = quantize_model(float_model, data.images).SerializeToString()
    write_file(path, int8_content)
    float_metrics = measure_model(float_model.SerializeToString(), data.val_dataset)
    int8_metrics = measure_model(int8_content, data.val_dataset)
    print(float_metrics, int8_metrics, sep="\n")
    if float_metrics.map - int8_metrics.map > MAX_INT8_MAP_LOSS:
        raise SystemExit(f"{path} loses more than {100 * MAX_INT8_MAP_LOSS:g} mAP")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=MODEL_SPECS, help="the name to bundle it under")
    parser.add_argument("model", type=Path, help="a safetensors file or a training run's directory")
    parser.add_argument("--data", type=Path, help="its training data, for the int8 file and the exemplars")
    parser.add_argument("--names", type=Path, help="for a file without metadata: its class names, one per line")
    parser.add_argument("--architecture", help="for a file without metadata, if it differs from the name")
    parser.add_argument("--out", type=Path, default=WEIGHTS_DIRECTORY, help="default: the package's directory")
    args = parser.parse_args()

    if args.names:
        network, metadata = load_state_dict(args.model, args.architecture or args.name, read_class_names(args.names))
    else:
        network, metadata = load_model(args.model)
    weights_path = args.out / f"{args.name}.safetensors"
    save_half_precision(weights_path, network, metadata)
    network, metadata = load_model(weights_path)  # the ONNX files are made from the rounded weights
    float_model = convert_to_onnx(network, metadata, dynamic_size=True, fold_constants=False)
    link_weights(float_model, weights_path)
    write_file(args.out / f"{args.name}.onnx", float_model.SerializeToString())
    if args.data:
        data = load_calibration_data(args.data, metadata.size)
        class_ids = range(network.class_count)
        exemplars = collect_exemplars(network, data.train_samples, metadata.size, EXEMPLAR_IMAGE_COUNT, class_ids)
        write_exemplars(weights_path, exemplars)
        write_int8_model(args.out / f"{args.name}-int8.onnx", network, metadata, data)


if __name__ == "__main__":
    main()
