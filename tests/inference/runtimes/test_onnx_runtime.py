"""The CUDA and CoreML providers are mocked: the sessions report them, and compute on the CPU."""

import importlib.util
from types import SimpleNamespace

import onnxruntime
import pytest

from lookonce import Detector
from lookonce.core.errors import UsageError
from tests.helpers import CAT_PATH

CPU_PROVIDER = "CPUExecutionProvider"


@pytest.fixture
def accelerator(monkeypatch):
    state = SimpleNamespace(is_working=True, calls=[], thread_counts=[])

    class MockSession(onnxruntime.InferenceSession):
        def __init__(self, model, options, providers, **keywords):
            super().__init__(model, options, [CPU_PROVIDER], **keywords)
            self.requested_providers = providers[:-1]
            state.calls.extend(self.requested_providers)
            state.thread_counts.append(options.intra_op_num_threads)

        def get_providers(self):
            return [*(name for name, _ in self.requested_providers if state.is_working), CPU_PROVIDER]

    providers = ["CUDAExecutionProvider", "CoreMLExecutionProvider", CPU_PROVIDER]
    monkeypatch.setattr(onnxruntime, "InferenceSession", MockSession)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: state.calls.append("preload_dlls"))
    monkeypatch.setattr("lookonce.inference.runtimes.factory._has_onnx_cuda_library", lambda: True)
    return state


def test_cuda_libraries_are_preloaded_and_index_is_passed(accelerator):
    detector = Detector("dense-n", device="cuda:1")
    assert detector(CAT_PATH).labels[0] == "cat"
    assert (detector.runtime.name, str(detector.runtime.device)) == ("onnx", "cuda:1")
    assert accelerator.calls[0] == "preload_dlls"
    provider, options = accelerator.calls[1]
    assert (provider, options["device_id"]) == ("CUDAExecutionProvider", 1)


def test_auto_selects_working_cuda(accelerator):
    assert Detector("dense-n").runtime.device.type == "cuda"


def test_coreml(accelerator):
    assert Detector("dense-n", device="coreml")(CAT_PATH).labels[0] == "cat"
    assert accelerator.calls[0][0] == "CoreMLExecutionProvider"


@pytest.mark.parametrize(("device", "hint"), [("cuda", "onnxruntime-gpu"), ("coreml", "macOS")])
def test_provider_that_fails_to_load_is_an_error(accelerator, device, hint):
    accelerator.is_working = False
    with pytest.raises(UsageError, match=f"failed to load.*{hint}"):
        Detector("dense-n", runtime="onnx", device=device)


@pytest.mark.skipif(not importlib.util.find_spec("openvino"), reason="needs openvino")
def test_auto_keeps_int8_when_cuda_fails_to_load(accelerator, caplog):
    accelerator.is_working = False
    runtime = Detector("dense-n").runtime
    assert (runtime.name, runtime.device.type, runtime.precision) == ("openvino", "cpu", "int8")
    assert "CUDAExecutionProvider failed to load" in caplog.text


@pytest.mark.parametrize(("threads", "expected"), [(None, 3), (1, 1), (5, 5)])
def test_thread_count_defaults_to_available_cpus(accelerator, monkeypatch, threads, expected):
    monkeypatch.setattr("lookonce.inference.config.get_cpu_count", lambda: 3)
    Detector("dense-n", runtime="onnx", device="cpu", threads=threads)(CAT_PATH)
    assert accelerator.thread_counts[-1] == expected
