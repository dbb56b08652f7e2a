"""Reads and writes safetensors files, which contain tensors and string properties, and no code."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from lookonce.core.errors import InputError, LookonceError, format_error_message
from lookonce.core.files import write_atomically
from lookonce.core.metadata import ModelMetadata
from lookonce.core.model_registry import ModelLike, resolve_model
from lookonce.models.base import Network
from lookonce.models.factory import build_from_metadata


def write_tensors(path: Path, tensors: Mapping[str, Tensor], properties: dict[str, str]) -> None:
    """Write a safetensors file atomically. Raise an InputError if that fails."""
    cpu_tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with write_atomically(path, durable=True) as temporary_path:
        temporary_path.touch()
        default_mode = temporary_path.stat().st_mode
        try:
            save_file(cpu_tensors, temporary_path, properties)
        except SafetensorError as error:
            raise OSError(format_error_message(error)) from error
        temporary_path.chmod(default_mode)  # safetensors creates its files with mode 0600


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Return the tensors and the string properties of a safetensors file. Raise an InputError if it is invalid."""
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.offset_keys()}, file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise InputError(path, f"cannot be read as safetensors: {format_error_message(error)}") from error


def save_model(path: Path, network: nn.Module, metadata: ModelMetadata) -> None:
    """Write the weights of `network` and `metadata` to a safetensors file."""
    write_tensors(path, network.state_dict(), metadata.to_properties())


def load_model(model: ModelLike) -> tuple[Network, ModelMetadata]:
    """Return the network of a bundled name, a safetensors file or a run's directory, in eval mode, and its metadata.

    Raises:
        InputError: There is no safetensors file, or its weights do not match its metadata.
    """
    files = resolve_model(model)
    path = files.safetensors_path
    if path is None:
        raise InputError(files.onnx_path, "torch needs the model's .safetensors file; an ONNX file can only be run")
    weights, properties = read_tensors(path)
    metadata = ModelMetadata.from_properties(properties, path)
    class_count = len(metadata.classes)
    try:
        with torch.device("meta"):  # allocates nothing until the shapes are known to match the file
            network = build_from_metadata(metadata, class_count)
    except LookonceError as error:
        raise InputError(path, str(error)) from error
    expected_weights = network.state_dict()
    if _get_shapes(weights) != _get_shapes(expected_weights):
        raise InputError(path, f"its weights do not match {metadata.architecture} with {class_count} classes")
    if metadata.size % network.size_step if network.size_step else metadata.size != network.size:
        raise InputError(path, f"its input size, {metadata.size}, is not supported by {metadata.architecture}")
    if _has_non_persistent_buffers(network):
        network = build_from_metadata(metadata, class_count)
    # The tensors map the file, which may be replaced later, so they are copied.
    weights = {name: tensor.to(expected_weights[name].dtype, copy=True) for name, tensor in weights.items()}
    network.load_state_dict(weights, assign=True)
    return network.eval(), msgspec.structs.replace(metadata, rectangular=bool(network.size_step))


def _get_shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _has_non_persistent_buffers(network: Network) -> bool:
    """Some timm backbones compute constants in their constructors, which the meta device skips."""
    return not dict(network.named_buffers()).keys() <= network.state_dict().keys()
