"""Converts a network to an ONNX graph, and verifies the graph against torch."""

import copy
import io
import logging
import warnings
from pathlib import Path

import cv2
import msgspec
import numpy as np
import onnx
import onnxruntime
import torch
from onnx import helper

from lookonce.core.concurrency import get_cpu_count
from lookonce.core.errors import LookonceError, UsageError, format_error_message
from lookonce.core.files import write_file
from lookonce.core.metadata import ModelMetadata
from lookonce.core.model_registry import MODEL_SPECS
from lookonce.models.base import InferenceModel, Network

OPSET = 17
INPUT_NAME = "images"
TOLERANCE = 2e-3  # of scores, and of boxes as a fraction of the input side
# (height, width) at which a dynamic graph is verified, with an odd and an even number of stride-32 cells.
PROBE_SHAPES = ((96, 160), (128, 64))

log = logging.getLogger(__name__)


class ExportError(LookonceError):
    """A network cannot be converted to ONNX, or the graph's output differs from torch's."""


def export_onnx(network: Network, metadata: ModelMetadata, path: Path, dynamic_size: bool = False) -> onnx.ModelProto:
    """Write the result of `convert_to_onnx` to `path`, as one self-contained file, and return it."""
    model = convert_to_onnx(network, metadata, dynamic_size)
    write_file(path, model.SerializeToString(), durable=True)
    return model


def convert_to_onnx(
    network: Network, metadata: ModelMetadata, dynamic_size: bool = False, fold_constants: bool = True
) -> onnx.ModelProto:
    """Return a verified graph that maps (N, H, W, 3) uint8 RGB to the network's `output_names`, for any N.

    Args:
        network: It is moved to the CPU and set to eval mode.
        metadata: Stored in the graph. Its `size` is the input side.
        dynamic_size: Accept every input size that the network does, if its layers can be traced that way.
        fold_constants: Merge batch normalization into the convolutions. If False, the initializers are the state dict.

    Raises:
        ExportError: The conversion failed, or an output differs from torch's by more than TOLERANCE.
    """
    module = InferenceModel(network).cpu().eval()
    if dynamic_size and metadata.size_step:
        try:
            return _trace_model(module, msgspec.structs.replace(metadata, rectangular=True), fold_constants)
        except ExportError:
            model = convert_to_onnx(network, metadata, False, fold_constants)
            log.warning("the ONNX graph of %s accepts only the size %d", metadata.architecture, metadata.size)
            return model
    return _trace_model(module, msgspec.structs.replace(metadata, size_step=0, rectangular=False), fold_constants)


def check_trainable(network: Network, size: int) -> None:
    """Check that a network with an arbitrary timm backbone runs at its input sizes, and can be exported at `size`.

    Raises:
        UsageError: It does not, so training would fail or produce no ONNX file.
    """
    backbone_name = network.spec.timm_backbone
    if backbone_name is None or network.architecture in MODEL_SPECS:
        return
    try:
        trial_network = copy.deepcopy(network).cpu().eval()
        with torch.no_grad():
            for shape in PROBE_SHAPES if network.size_step else ():
                trial_network(torch.zeros(1, 3, *shape))
        convert_to_onnx(trial_network, network.build_metadata(["class"] * network.class_count, size))
    except (ExportError, RuntimeError, AssertionError, ValueError) as error:
        raise UsageError(
            f"the backbone {backbone_name} is not supported: it must accept the input sizes of {network.architecture} "
            f"and export to ONNX ({format_error_message(error)}). Try resnet18 or mobilenetv3_large_100"
        ) from error


def _trace_model(module: InferenceModel, metadata: ModelMetadata, fold_constants: bool) -> onnx.ModelProto:
    output_names = list(module.network.output_names)
    dynamic_axes = {name: {0: "batch"} for name in (INPUT_NAME, *output_names)}
    input_shapes = [(metadata.size, metadata.size)]
    if metadata.size_step:
        dynamic_axes[INPUT_NAME] |= {1: "height", 2: "width"}
        input_shapes.extend(PROBE_SHAPES)
    batches = [_generate_pixels(height, width) for height, width in input_shapes]
    buffer = io.BytesIO()
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")  # the tracer warns of possible errors, which the comparison detects
            torch.onnx.export(
                module,
                (torch.from_numpy(batches[0][:1]),),
                buffer,  # type: ignore[arg-type]
                input_names=[INPUT_NAME],
                output_names=output_names,
                dynamic_axes=dynamic_axes,
                opset_version=OPSET,
                do_constant_folding=fold_constants,
                dynamo=False,
            )
            expected_outputs = [[output.numpy() for output in module(torch.from_numpy(pixels))] for pixels in batches]
        session = create_session(buffer.getvalue())
        actual_outputs = [session.run(output_names, {INPUT_NAME: pixels}) for pixels in batches]
    except Exception as error:  # torch and ONNX Runtime have no common exception class
        raise ExportError(f"{metadata.architecture} cannot be exported: {format_error_message(error)}") from error
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        _compare_outputs("boxes", actual[0], expected[0], metadata.size)
        _compare_outputs("scores", actual[1], expected[1], 1)

    model = onnx.load_from_string(buffer.getvalue())
    for output, array in zip(model.graph.output, expected_outputs[0], strict=True):
        shape = ["batch", "cells" if metadata.size_step else array.shape[1], *array.shape[2:]]
        output.CopyFrom(helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    model.producer_name = "lookonce"
    helper.set_model_props(model, metadata.to_properties())
    return model


def create_session(serialized_model: bytes) -> onnxruntime.InferenceSession:
    """Return a CPU session that reports errors only as exceptions."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = get_cpu_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # its calls alternate with torch's
    return onnxruntime.InferenceSession(serialized_model, options, providers=["CPUExecutionProvider"])


def _generate_pixels(height: int, width: int) -> np.ndarray:
    """Return (2, height, width, 3) uint8 smooth noise. The batch size differs from the traced one, which is 1."""
    coarse_images = np.random.default_rng(0).integers(0, 256, (2, 12, 12, 3), np.uint8)
    return np.stack([cv2.resize(image, (width, height)) for image in coarse_images])


def _compare_outputs(name: str, actual: np.ndarray, expected: np.ndarray, scale: float) -> None:
    if actual.shape != expected.shape or not np.allclose(actual, expected, rtol=TOLERANCE, atol=TOLERANCE * scale):
        raise ExportError(f"the exported model's {name} differ from torch's, so it was not written")
