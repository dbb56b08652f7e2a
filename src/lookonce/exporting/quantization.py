"""Static int8 quantization of an ONNX model, in the QDQ format, which both ONNX Runtime and OpenVINO run."""

import copy
import logging
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import onnx
import torch
from onnx import numpy_helper
from onnxruntime import quantization

from lookonce.core.metadata import ModelMetadata
from lookonce.exporting.activation_statistics import PatchStatistics, collect_activation_statistics
from lookonce.exporting.weight_rounding import round_weights

WEIGHTED_OPERATORS = ("Conv", "Gemm", "MatMul")
# Attention stays in float, where a runtime fuses it into one kernel.
QUANTIZED_OPERATORS = (*WEIGHTED_OPERATORS, "Relu", "Clip", "Add", "Concat", "MaxPool", "Resize")
# An activation stays in float if its range exceeds this many standard deviations of its median channel, which would
# leave that channel 3 of the 256 quantization levels.
MAX_RANGE_RATIO = 85


def quantize_model(model: onnx.ModelProto, images: np.ndarray) -> onnx.ModelProto:
    """Return an int8 copy of `model`, calibrated on `images` (N, H, W, 3) uint8 RGB. Its outputs stay in float."""
    metadata = ModelMetadata.from_properties({entry.key: entry.value for entry in model.metadata_props}, "the model")
    nodes, predictors = _select_nodes(model.graph)
    statistics = collect_activation_statistics(model, nodes, images)
    float_tensors = {name for name, ratio in statistics.range_ratios.items() if ratio > MAX_RANGE_RATIO}
    nodes = [node for node in nodes if float_tensors.isdisjoint([*node.input, *node.output])]
    # With this range, quantizing the normalized pixels restores the uint8 input, so a runtime skips both steps.
    normalized_pixels = next(node.output[0] for node in model.graph.node if node.op_type == "Mul")
    ranges = statistics.ranges | {normalized_pixels: np.array([0, 1], np.float32)}

    int8_model = _insert_quantization(model, nodes, ranges)
    _remove_output_quantization(int8_model.graph, {node.name for node in predictors})
    _refine_weights(model.graph, int8_model.graph, statistics.patches)
    del int8_model.graph.value_info[:]
    int8_model.producer_name = model.producer_name
    onnx.helper.set_model_props(int8_model, msgspec.structs.replace(metadata, int8=True).to_properties())
    return int8_model


def _select_nodes(graph: onnx.GraphProto) -> tuple[list[onnx.NodeProto], list[onnx.NodeProto]]:
    """Return the nodes to quantize, from the first weighted layer to the last, and those of them that are last."""
    is_weighted = [node.op_type in WEIGHTED_OPERATORS for node in graph.node]
    downstream_tensors: set[str] = set()  # computed from the values, not the shape, of a weighted layer's output
    for node, weighted in zip(graph.node, is_weighted, strict=True):
        if weighted or (node.op_type != "Shape" and downstream_tensors.intersection(node.input)):
            downstream_tensors.update(node.output)
    upstream_tensors: set[str] = set()  # used to compute the input of a weighted layer
    for node, weighted in zip(reversed(graph.node), reversed(is_weighted), strict=True):
        if weighted or upstream_tensors.intersection(node.output):
            upstream_tensors.update(node.input)
    hidden_tensors = downstream_tensors & upstream_tensors
    initializer_names = {tensor.name for tensor in graph.initializer}
    hidden_nodes = [
        node
        for node in graph.node
        if node.output[0] in hidden_tensors
        and node.op_type in QUANTIZED_OPERATORS
        and (node.op_type != "Add" or downstream_tensors.issuperset(node.input))  # not a bias
        and (node.op_type != "MatMul" or node.input[1] in initializer_names)
    ]
    predictors = [node for node in graph.node if node.op_type == "Conv" and node.output[0] not in upstream_tensors]
    return hidden_nodes + predictors, predictors


def _insert_quantization(
    model: onnx.ModelProto, nodes: list[onnx.NodeProto], ranges: dict[str, np.ndarray]
) -> onnx.ModelProto:
    """Quantize `nodes` with ONNX Runtime's quantizer, which reads `ranges` as its calibration cache."""
    tensor_data = {
        name: quantization.TensorData(lowest=np.array(minimum), highest=np.array(maximum))
        for name, (minimum, maximum) in ranges.items()
    }
    logging.disable(logging.WARNING)  # the library recommends a preprocessing step that these graphs do not need
    try:
        with tempfile.TemporaryDirectory() as directory:
            ranges_path = Path(directory, "ranges.json")
            model_path = Path(directory, "int8.onnx")
            calibration = quantization.TensorsData(quantization.CalibrationMethod.MinMax, tensor_data)
            quantization.save_tensors_data(calibration, ranges_path)
            quantization.quantize_static(
                copy.deepcopy(model),
                model_path,
                calibration_cache_path=ranges_path,
                nodes_to_quantize=[node.name for node in nodes],
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                reduce_range=True,  # weights of 7 bits, up to MAX_LEVEL
            )
            return onnx.load(model_path)
    finally:
        logging.disable(logging.NOTSET)


def _remove_output_quantization(graph: onnx.GraphProto, node_names: set[str]) -> None:
    """Give the named nodes float outputs, by removing the QuantizeLinear and DequantizeLinear that follow each."""
    consumers = {node.input[0]: node for node in graph.node if node.op_type in ("QuantizeLinear", "DequantizeLinear")}
    for node in [node for node in graph.node if node.name in node_names and node.output[0] in consumers]:
        quantize_node = consumers[node.output[0]]
        dequantize_node = consumers[quantize_node.output[0]]
        node.output[0] = dequantize_node.output[0]
        graph.node.remove(quantize_node)
        graph.node.remove(dequantize_node)
    used_names = {name for node in graph.node for name in node.input}
    for tensor in [tensor for tensor in graph.initializer if tensor.name not in used_names]:
        graph.initializer.remove(tensor)


def _refine_weights(
    float_graph: onnx.GraphProto, int8_graph: onnx.GraphProto, patch_statistics: dict[str, PatchStatistics]
) -> None:
    """Round each convolution's weights again with `round_weights`, and subtract the resulting shift from its bias."""
    initializers = {tensor.name: tensor for tensor in (*float_graph.initializer, *int8_graph.initializer)}

    def get_tensor(name: str) -> torch.Tensor:
        return torch.tensor(numpy_helper.to_array(initializers[name]))

    def set_tensor(name: str, tensor: torch.Tensor) -> None:
        initializers[name].CopyFrom(numpy_helper.from_array(tensor.numpy(), name))

    for node in float_graph.node:
        if node.name not in patch_statistics or f"{node.input[1]}_quantized" not in initializers:
            continue
        _, weight, *biases = node.input
        scales = get_tensor(f"{weight}_scale").reshape(-1)
        levels, mean_shifts = round_weights(get_tensor(weight), scales, patch_statistics[node.name])
        set_tensor(f"{weight}_quantized", levels)
        if biases and (bias := f"{biases[0]}_quantized") in initializers:
            bias_levels = get_tensor(bias).double() - mean_shifts / get_tensor(f"{bias}_scale")
            set_tensor(bias, bias_levels.round().clamp(-(2**31), 2**31 - 1).int())
