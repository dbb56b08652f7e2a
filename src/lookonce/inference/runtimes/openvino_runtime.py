"""OpenVINO: the fastest runtime on x86 CPUs. It also runs on Intel's GPUs and NPUs."""

import hashlib
import json
import os
import threading
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import openvino

from lookonce.core.errors import UsageError
from lookonce.core.metadata import METADATA_KEY, ModelMetadata
from lookonce.core.model_registry import SAFETENSORS_SUFFIX, WEIGHTS_DIRECTORY
from lookonce.inference.config import Device, RuntimeConfig
from lookonce.inference.runtimes.base import DETECTION_OUTPUTS, Forward
from lookonce.inference.runtimes.cache import get_or_create_entry

_ELEMENT_TYPES = {"float32": "f32", "bfloat16": "bf16", "float16": "f16"}


@cache
def _get_core() -> openvino.Core:
    return openvino.Core()


class OpenVinoRuntime:
    name = "openvino"

    def __init__(self, path: Path, config: RuntimeConfig) -> None:
        core = _get_core()
        self._path = path
        self._thread_count = config.thread_count
        self.device = config.device or Device("cpu")
        self._device_name = "CPU" if self.device.type == "cpu" else str(self.device).upper().replace(":", ".")
        is_cpu = self._device_name == "CPU"
        if not is_cpu and not any(name.startswith(self._device_name) for name in core.available_devices):
            raise UsageError(f"OpenVINO has no device {self.device}; it has {', '.join(core.available_devices)}")
        capabilities = core.get_property(self._device_name, "OPTIMIZATION_CAPABILITIES")

        self._cache_key = None  # users' own models are never copied into the cache
        if path.parent == WEIGHTS_DIRECTORY and is_cpu:
            cpu = (core.get_property("CPU", "FULL_DEVICE_NAME"), capabilities, os.environ.get("ONEDNN_MAX_CPU_ISA"))
            self._cache_key = (_compute_fingerprint(path), openvino.get_version(), cpu)
        header = get_or_create_entry(self._cache_key, self._read_header) if self._cache_key else self._read_header()
        properties, self.output_names = json.loads(header)
        self.metadata = ModelMetadata.from_properties(properties, path)

        if config.precision in _ELEMENT_TYPES:
            float_precision = config.precision
        elif self.metadata.needs_float32 or self.metadata.int8:
            float_precision = "float32"
        elif "BF16" in capabilities:
            float_precision = "bfloat16"
        else:
            float_precision = "float32" if is_cpu else "float16"
        self._element_type = _ELEMENT_TYPES[float_precision]
        self.precision = "int8" if self.metadata.int8 else float_precision

    def compile(
        self, input_size: tuple[int, int], stream_count: int = 1, output_names: Sequence[str] = DETECTION_OUTPUTS
    ) -> Forward:
        compiled_model = self._load_compiled_model(input_size, stream_count)
        thread_state = threading.local()

        def forward(pixels: np.ndarray) -> list[np.ndarray]:
            if not hasattr(thread_state, "request"):
                thread_state.request = compiled_model.create_infer_request()
            outputs = thread_state.request.infer(pixels, share_inputs=pixels.flags.writeable, share_outputs=True)
            return [outputs[name] for name in output_names]

        return forward

    @cached_property
    def _model(self) -> openvino.Model:
        return _get_core().read_model(self._path)

    def _read_header(self) -> bytes:
        """Return the model's string properties and output names, as JSON."""
        model = self._model
        key = ["framework", METADATA_KEY]
        properties = {METADATA_KEY: model.get_rt_info(key).astype(str)} if model.has_rt_info(key) else {}
        return json.dumps([properties, [name for output in model.outputs for name in output.names]]).encode()

    def _load_compiled_model(self, input_size: tuple[int, int], stream_count: int) -> openvino.CompiledModel:
        width, height = input_size
        config: dict[str, object] = {"INFERENCE_PRECISION_HINT": self._element_type, "NUM_STREAMS": str(stream_count)}
        if self._device_name == "CPU":
            config["INFERENCE_NUM_THREADS"] = self._thread_count
            config["ENABLE_CPU_PINNING"] = False  # pinning would also bind the calling thread to one core
            if stream_count > 1:
                config["ENABLE_HYPER_THREADING"] = True

        def compile_model() -> openvino.CompiledModel:
            model = self._model.clone()
            model.reshape([1, height, width, 3])
            return _get_core().compile_model(model, self._device_name, config)

        if not self._cache_key:
            return compile_model()
        # The exported graph does not depend on the numbers of streams and threads.
        key = (self._cache_key, input_size, self._element_type)
        blob = get_or_create_entry(key, lambda: compile_model().export_model().getvalue())
        return _get_core().import_model(blob, self._device_name, config)


def _compute_fingerprint(path: Path) -> object:
    """Identify a bundled ONNX file, and the safetensors files that may hold its weights as external data."""
    weight_files = {file.name: file.stat() for file in sorted(path.parent.glob(f"*{SAFETENSORS_SUFFIX}"))}
    versions = [(name, status.st_size, status.st_mtime_ns) for name, status in weight_files.items()]
    return hashlib.sha256(path.read_bytes()).hexdigest(), versions
