"""PyTorch: runs a safetensors file on the CPU, CUDA or MPS."""

import threading
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from lookonce.inference.config import Device, RuntimeConfig
from lookonce.inference.runtimes.base import DETECTION_OUTPUTS, Forward
from lookonce.models.base import InferenceModel
from lookonce.models.devices import select_device
from lookonce.models.serialization import load_model


class TorchRuntime:
    name = "torch"
    precision = "float32"

    def __init__(self, path: Path, config: RuntimeConfig) -> None:
        self._torch_device = select_device(config.device)
        self.device = Device(self._torch_device.type, self._torch_device.index)
        if config.threads or config.thread_count < torch.get_num_threads():
            torch.set_num_threads(config.thread_count)  # torch has only a process-wide setting
        network, self.metadata = load_model(path)
        self.output_names = list(network.output_names)
        self._module = InferenceModel(network).to(self._torch_device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._inference_lock = threading.Lock()  # one call already uses all threads

    def compile(
        self, input_size: tuple[int, int], stream_count: int = 1, output_names: Sequence[str] = DETECTION_OUTPUTS
    ) -> Forward:
        output_indices = [self.output_names.index(name) for name in output_names]

        def forward(pixels: np.ndarray) -> list[np.ndarray]:
            with self._inference_lock, torch.inference_mode():
                outputs = self._module(torch.tensor(pixels, device=self._torch_device))
            return [outputs[index].cpu().numpy() for index in output_indices]

        return forward
