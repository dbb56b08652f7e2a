"""The runtime registry, and the selection of a runtime and a file for a model."""

import importlib.util
import logging
import os
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lookonce.core.errors import InputError, LookonceError, UsageError, format_error_message, require_extra
from lookonce.core.model_registry import ModelLike, ResolvedModel, resolve_model
from lookonce.inference.config import Device, RuntimeConfig
from lookonce.inference.runtimes.base import DETECTION_OUTPUTS, Forward, Runtime

log = logging.getLogger(__name__)


class ModelError(InputError):
    """A model file that cannot be run. Unlike a bad input, it ends a stream."""


@dataclass(frozen=True)
class RuntimeSpec:
    """What is known about a runtime without importing it.

    Attributes:
        runtime_class: The implementation of `Runtime`, as "module:class" relative to this package.
        package: The library that it imports.
        extra: The optional dependency group that installs the library, if there is one.
        reads_onnx: Whether it opens ONNX files, as opposed to safetensors.
        prefers_int8: Whether an int8 file is reliably faster in it on a CPU.
    """

    runtime_class: str
    package: str
    extra: str | None = None
    reads_onnx: bool = True
    prefers_int8: bool = False


RUNTIMES = {
    "onnx": RuntimeSpec("onnx_runtime:OnnxRuntime", "onnxruntime"),
    "openvino": RuntimeSpec("openvino_runtime:OpenVinoRuntime", "openvino", prefers_int8=True),
    "torch": RuntimeSpec("pytorch:TorchRuntime", "torch", extra="train", reads_onnx=False),
}


class FallbackRuntime:
    """A `Runtime` that uses the first of several configurations that works, and checks what it compiles.

    A runtime can fail as late as its first inference, so the attributes may change in `compile`.
    """

    def __init__(self, model: ResolvedModel, candidates: list[RuntimeConfig]) -> None:
        self._model = model
        self._candidates = candidates
        self._runtime: Runtime | None = None
        self._run_with_fallback(lambda runtime: None)

    def compile(
        self, input_size: tuple[int, int], stream_count: int = 1, output_names: Sequence[str] = DETECTION_OUTPUTS
    ) -> Forward:
        """Compile as `Runtime.compile` does, and run one inference. This method is not thread-safe."""

        def compile_and_check(runtime: Runtime) -> Forward:
            forward = runtime.compile(input_size, stream_count, output_names)
            outputs = forward(np.zeros((1, input_size[1], input_size[0], 3), np.uint8))
            if tuple(output_names[:2]) == DETECTION_OUTPUTS:
                boxes, scores, *_ = outputs
                class_count = len(runtime.metadata.classes)
                if boxes.shape[2:] != (4,) or scores.shape != (*boxes.shape[:2], class_count):
                    raise ValueError(f"its outputs {boxes.shape} and {scores.shape} do not fit {class_count} classes")
            return forward

        return self._run_with_fallback(compile_and_check)

    def _run_with_fallback[Output](self, function: Callable[[Runtime], Output]) -> Output:
        errors: list[LookonceError] = []
        for index, config in enumerate(self._candidates):
            try:
                runtime = self._runtime if self._runtime and not index else _open_runtime(self._model, config)
                with wrap_runtime_errors(self._model):
                    output = function(runtime)
            except LookonceError as error:
                errors.append(error)
                continue
            if errors:
                failed_name = self._candidates[0].runtime
                log.warning("using %s on %s, since %s failed: %s", runtime.name, runtime.device, failed_name, errors[0])
            self._runtime = runtime
            self._candidates = self._candidates[index:]
            self.name = runtime.name
            self.device = runtime.device
            self.precision = runtime.precision
            self.metadata = runtime.metadata
            self.output_names = runtime.output_names
            return output
        # If the last resort rejects the file, the file is the cause. Otherwise the preferred runtime's error is.
        raise errors[-1] if isinstance(errors[-1], InputError) else errors[0]


def create_runtime(model: ModelLike, config: RuntimeConfig | None = None) -> FallbackRuntime:
    """Open `model` in the runtime that `config` names, or in the fastest that works if that is "auto".

    Raises:
        InputError: The model is missing or invalid.
        UsageError: The runtime, device or precision is unavailable for this model.
        MissingExtraError: The model needs torch, which is not installed.
    """
    config = config or RuntimeConfig()
    if config.runtime not in ("auto", *RUNTIMES):
        raise UsageError(f"`runtime` must be one of auto, {', '.join(RUNTIMES)}, got {config.runtime!r}")
    model = resolve_model(model)
    return FallbackRuntime(model, _list_candidates(model, config))


@contextmanager
def wrap_runtime_errors(location: object) -> Iterator[None]:
    """Convert any exception from an inference library to a one-line ModelError."""
    try:
        yield
    except LookonceError:
        raise
    except Exception as error:
        last_line = next((line for line in reversed(str(error).splitlines()) if line.strip()), "")
        reason = format_error_message(ValueError(last_line) if last_line else error)
        raise ModelError(location, f"cannot be run as a model: {reason}") from error


def _list_candidates(model: ResolvedModel, config: RuntimeConfig) -> list[RuntimeConfig]:
    """Return the configurations to try, fastest first. A fallback never changes a device that the caller gave."""
    device_type = config.device.type if config.device else None
    has_openvino = importlib.util.find_spec("openvino") is not None
    has_weights = model.safetensors_path is not None
    if config.runtime != "auto":
        names = [config.runtime]
    elif model.onnx_path is None or (device_type == "mps" and has_weights):
        names = ["torch"]
    elif device_type == "cuda":
        names = ["onnx", "torch"] if has_weights else ["onnx"]
        if has_weights and not _has_onnx_cuda_library() and importlib.util.find_spec("torch"):
            names = ["torch"]
    elif device_type in ("coreml", "mps") or not has_openvino:
        names = ["onnx"]
    else:
        names = ["openvino", "onnx"] if device_type in (None, "cpu") else ["openvino"]
    candidates = [replace(config, runtime=name) for name in names]
    prefers_cuda = config.device is None and config.precision in ("auto", "float32") and "onnx" in names
    if prefers_cuda and _has_onnx_cuda_library():
        candidates.insert(0, replace(config, runtime="onnx", device=Device("cuda")))
    return candidates


def _has_onnx_cuda_library() -> bool:
    """Return whether onnxruntime-gpu is installed. Listing its files is much faster than importing it."""
    spec = importlib.util.find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        return False
    return any("cuda" in name for name in os.listdir(Path(spec.origin).with_name("capi")))


def _open_runtime(model: ResolvedModel, config: RuntimeConfig) -> Runtime:
    spec = RUNTIMES[config.runtime]
    path = _select_model_file(model, spec, config)
    if spec.extra:
        require_extra(spec.extra, f"running {path.name} with {config.runtime}")
    elif not importlib.util.find_spec(spec.package):
        raise UsageError(f"the runtime {config.runtime} is not installed. Run: pip install {spec.package}")
    with wrap_runtime_errors(path):
        runtime: Runtime = pkgutil.resolve_name(f"{__package__}.{spec.runtime_class}")(path, config)
    if config.precision not in ("auto", runtime.precision):
        raise UsageError(f"{config.runtime} runs {model} in {runtime.precision}, not in {config.precision}")
    return runtime


def _select_model_file(model: ResolvedModel, spec: RuntimeSpec, config: RuntimeConfig) -> Path:
    if not spec.reads_onnx:
        if model.safetensors_path is None:
            raise UsageError(f"{config.runtime} runs safetensors files, and {model} has only an ONNX file")
        return model.safetensors_path
    if model.onnx_path is None:
        raise UsageError(f"{config.runtime} runs ONNX files. Create one with: lookonce export {model} --out model.onnx")
    is_cpu = config.device is None or config.device.type == "cpu"
    prefers_int8 = is_cpu and (spec.prefers_int8 or model.prefers_int8)
    use_int8 = config.precision == "int8" or (config.precision == "auto" and prefers_int8)
    return model.int8_path if use_int8 and model.int8_path else model.onnx_path
