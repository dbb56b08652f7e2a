"""Reads a Darknet weights file: a short header, followed by float32 arrays in layer order."""

import math
import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor, nn

from lookonce.core.errors import InputError, format_error_message
from lookonce.core.files import MEGABYTE, read_text
from lookonce.core.metadata import ModelMetadata
from lookonce.models.base import Network
from lookonce.models.darknet.config import Section, parse_config
from lookonce.models.factory import build


def load_darknet(
    config_path: str | Path, weights_path: str | Path, class_names: Sequence[str] | None = None
) -> tuple[Network, ModelMetadata]:
    """Return the network of a Darknet config with its weights, in eval mode, and its metadata.

    Without `class_names`, the classes are named by their ids.

    Raises:
        InputError: A file is invalid, or does not match the config.
    """
    config_text = read_text(config_path, MEGABYTE)
    config = parse_config(config_text, config_path)
    class_count = config.detection["classes"]
    if class_names is not None and len(class_names) != class_count:
        raise InputError(config_path, f"it has {class_count} classes, but {len(class_names)} names were given")
    try:
        with open(weights_path, "rb") as file:
            is_transposed = _read_header(file)
            expected_bytes = file.tell() + 4 * sum(section.parameter_count for section in config.layers)
            actual_bytes = os.fstat(file.fileno()).st_size
            if actual_bytes != expected_bytes:
                reason = f"it has {actual_bytes:,} bytes, but {config_path} needs {expected_bytes:,}"
                raise InputError(weights_path, reason)
            network = build("darknet", class_count, darknet_config=config_text)
            for section, module in zip(config.layers, network.get_submodule("layers").children(), strict=True):
                if section.parameter_count:
                    _read_layer(file, section, module, is_transposed)
    except OSError as error:
        raise InputError(weights_path, format_error_message(error)) from error
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise InputError(weights_path, "it contains NaN or infinite values; its training may have diverged")
    return network.eval(), network.build_metadata(class_names or [str(index) for index in range(class_count)])


def _read_header(file: BinaryIO) -> bool:
    """Seek past the header. Return whether fully connected weights are stored as (inputs, outputs), as in 2015."""
    major, minor = struct.unpack("<2i", file.read(8).ljust(8, b"\0"))
    has_64_bit_counter = major * 10 + minor >= 2 and major < 1000 and minor < 1000
    file.seek(20 if has_64_bit_counter else 16)
    return major > 1000 or minor > 1000


@torch.no_grad()
def _read_layer(file: BinaryIO, section: Section, module: nn.Module, is_transposed: bool) -> None:
    layer, norm, _ = module.children()
    weight = layer.get_parameter("weight")
    bias = (norm if section.has_batch_norm else layer).get_parameter("bias")
    bias.copy_(_read_tensor(file, bias.shape))
    if section.kind == "connected":
        weight.copy_(_read_tensor(file, weight.shape[::-1]).T if is_transposed else _read_tensor(file, weight.shape))
    if isinstance(norm, nn.BatchNorm2d):
        _read_batch_norm(file, norm)
    if section.kind != "connected":
        weight.copy_(_read_tensor(file, weight.shape))


def _read_batch_norm(file: BinaryIO, norm: nn.BatchNorm2d) -> None:
    scale, mean, variance = _read_tensor(file, (3, norm.num_features))
    # Darknet divides by sqrt(variance) + 1e-6, and torch by sqrt(variance + eps). The scale compensates.
    norm.weight.copy_(scale * (variance + norm.eps).sqrt() / (variance.sqrt() + 1e-6))
    norm.get_buffer("running_mean").copy_(mean)
    norm.get_buffer("running_var").copy_(variance)


def _read_tensor(file: BinaryIO, shape: Sequence[int]) -> Tensor:
    return torch.from_numpy(np.fromfile(file, "<f4", math.prod(shape))).view(*shape)
