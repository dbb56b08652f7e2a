"""ONNX Runtime: any CPU, CUDA with onnxruntime-gpu, and CoreML on macOS."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import onnxruntime

from lookonce.core.errors import UsageError, format_error_message
from lookonce.core.metadata import ModelMetadata
from lookonce.inference.config import Device, RuntimeConfig
from lookonce.inference.runtimes.base import DETECTION_OUTPUTS, Forward

_PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "coreml": "CoreMLExecutionProvider"}
_DEVICE_HINTS = {
    "cuda": ". CUDA needs an NVIDIA driver and: "
    "pip uninstall -y onnxruntime && pip install --force-reinstall 'onnxruntime-gpu[cuda,cudnn]'",
    "coreml": ". CoreML needs macOS",
    "mps": ". For an ONNX file on Apple silicon, use `device='coreml'`",
}


class OnnxRuntime:
    name = "onnx"

    def __init__(self, path: Path, config: RuntimeConfig) -> None:
        self._path = path
        self._thread_count = config.thread_count
        self.device = config.device or Device("cpu")
        if _PROVIDERS.get(self.device.type) not in onnxruntime.get_available_providers():
            raise self._make_device_error("this build has no execution provider for it")
        self._preload_output = ""
        if self.device.type == "cuda":
            # Finds the CUDA and cuDNN libraries that pip installed. It prints its failures to standard output.
            with redirect_stdout(io.StringIO()) as output:
                onnxruntime.preload_dlls()
            self._preload_output = output.getvalue().partition("\n")[0]

        # This session only reads the metadata.
        options = _make_session_options(thread_count=1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(path, options, [_PROVIDERS["cpu"]], enable_fallback=False)
        self.metadata = ModelMetadata.from_properties(session.get_modelmeta().custom_metadata_map, path)
        self.output_names = [output.name for output in session.get_outputs()]
        self.precision = "int8" if self.metadata.int8 else "float32"
        if self.device.type != "cpu":
            self.compile((self.metadata.size, self.metadata.size))  # fails now if the device is unusable

    def compile(
        self, input_size: tuple[int, int], stream_count: int = 1, output_names: Sequence[str] = DETECTION_OUTPUTS
    ) -> Forward:
        # Each caller's thread computes too, in addition to the session's thread pool.
        options = _make_session_options(max(1, self._thread_count - stream_count + 1))
        width, height = input_size
        for dimension, value in {"batch": 1, "size": width, "width": width, "height": height}.items():
            options.add_free_dimension_override_by_name(dimension, value)
        session = self._create_session(options)
        return lambda pixels: session.run(list(output_names), {"images": pixels})

    def _create_session(self, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
        """Create a session on `self.device`. By itself, ONNX Runtime uses the CPU when a provider fails to load."""
        cpu_provider = _PROVIDERS["cpu"]
        if self.device.type == "cpu":
            return onnxruntime.InferenceSession(self._path, options, [cpu_provider], enable_fallback=False)
        provider = _PROVIDERS[self.device.type]
        provider_options: dict[str, Any] = (
            {"device_id": self.device.index or 0} if self.device.type == "cuda" else {"ModelFormat": "MLProgram"}
        )
        try:
            providers = [(provider, provider_options), cpu_provider]
            session = onnxruntime.InferenceSession(self._path, options, providers, enable_fallback=False)
        except Exception as error:
            raise self._make_device_error(format_error_message(error)) from error
        if provider not in session.get_providers():
            raise self._make_device_error(self._preload_output or f"{provider} failed to load")
        return session

    def _make_device_error(self, reason: str) -> UsageError:
        hint = _DEVICE_HINTS.get(self.device.type, "")
        return UsageError(f"ONNX Runtime cannot use the device {self.device}: {reason}{hint}")


def _make_session_options(thread_count: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 4  # errors are raised as exceptions
    return options
