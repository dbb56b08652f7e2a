import dataclasses
import json

import numpy as np
import onnx
import pytest

from lookonce import Detector, LookonceError
from lookonce.core.boxes import compute_iou
from lookonce.core.errors import UsageError
from lookonce.core.model_registry import BUNDLED_MODELS, resolve_model
from lookonce.inference.runtimes.factory import RUNTIMES
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, write_test_file


@pytest.mark.parametrize("runtime", ["auto", *RUNTIMES])
@pytest.mark.parametrize("model", BUNDLED_MODELS)
def test_bundled_model_detects_cat_and_person(runtime, model):
    if runtime != "auto":
        pytest.importorskip(RUNTIMES[runtime].package)
    detector = Detector(model, runtime=runtime)
    assert detector(CAT_PATH).labels[0] == "cat"
    person = detector(ASTRONAUT_PATH)[0]
    assert person.labels == ["person"]
    assert compute_iou(person.boxes[0], np.array([20, 15, 365, 512])) > 0.6


@pytest.mark.parametrize("model", BUNDLED_MODELS)
def test_bundled_onnx_file_matches_bundled_weights(model):
    actual, expected = (
        Detector(model, runtime=runtime, precision="float32", score=0.02)(ASTRONAUT_PATH)
        for runtime in ("onnx", "torch")
    )
    assert len(actual) > 1
    assert actual.labels == expected.labels
    assert np.allclose(actual.boxes, expected.boxes, atol=0.05)
    assert np.allclose(actual.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize("runtime", ["auto", "onnx"])
def test_invalid_model_file_is_named_with_reason(run_cli, tmp_path, runtime):
    model = onnx.load(resolve_model("dense-n").onnx_path)
    metadata = json.loads(model.metadata_props[0].value)

    def serialize_model(**changes):
        onnx.helper.set_model_props(model, {"lookonce": json.dumps(metadata | changes)})
        return model.SerializeToString()

    reasons = {
        write_test_file(tmp_path / "newer.onnx", serialize_model(format_version=99)): "format version 99",
        write_test_file(tmp_path / "classes.onnx", serialize_model(classes=["a"])): "do not fit 1 classes",
        write_test_file(tmp_path / "truncated.onnx", serialize_model()[:9999]): "cannot be run as a model",
        write_test_file(tmp_path / "empty.onnx", ""): "cannot be run as a model",
        write_test_file(tmp_path / "old.pt", "x"): "never opened",
        tmp_path / "missing.onnx": "no such model",
    }
    for path, reason in reasons.items():
        command = run_cli("detect", CAT_PATH, CAT_PATH, "--model", path, "--runtime", runtime)
        assert command.exit_code == 1
        [message] = command.stderr.splitlines()
        assert path.name in message
        assert reason in message


@pytest.mark.parametrize("method", ["__init__", "compile"])
def test_auto_falls_back_when_openvino_fails(monkeypatch, caplog, method):
    pytest.importorskip("openvino")

    def raise_error(*arguments):
        raise RuntimeError("unsupported processor")

    monkeypatch.setattr(f"lookonce.inference.runtimes.openvino_runtime.OpenVinoRuntime.{method}", raise_error)
    detector = Detector("dense-n")
    assert detector(CAT_PATH).labels[0] == "cat"
    assert (detector.runtime.name, detector.runtime.precision) == ("onnx", "float32")
    assert "unsupported processor" in caplog.text
    with pytest.raises(LookonceError, match="unsupported processor"):
        Detector("dense-n", runtime="openvino")(CAT_PATH)


@pytest.mark.parametrize("runtime", ["auto", *RUNTIMES])
@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_unavailable_device_is_an_error(runtime, device):
    with pytest.raises(UsageError, match=device.partition(":")[0]):
        Detector("dense-n", runtime=runtime, device=device)(CAT_PATH)


def test_unavailable_precision_is_an_error():
    with pytest.raises(UsageError, match="not in int8"):
        Detector("yolov1-lite", precision="int8")


@pytest.mark.parametrize(("prefers_int8", "expected"), [(False, "float32"), (True, "int8")])
def test_onnx_runtime_uses_int8_if_model_prefers_it(prefers_int8, expected):
    model = dataclasses.replace(resolve_model("dense-n"), prefers_int8=prefers_int8)
    assert Detector(model, runtime="onnx").runtime.precision == expected
