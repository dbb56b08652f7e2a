import json
import os
import runpy
import subprocess

import numpy as np
import onnx
import pytest
import torch

from lookonce import Detector
from lookonce.core.model_registry import BUNDLED_MODELS, resolve_model
from lookonce.models import build
from lookonce.models.serialization import write_tensors
from tests.helpers import CLI_COMMAND, REPOSITORY_ROOT, require_shared_data, write_test_file

INT8_MODELS = [name for name in BUNDLED_MODELS if resolve_model(name).int8_path]


def test_int8_accuracy_holds_without_vnni():
    pytest.importorskip("openvino")
    if not torch.cpu._is_vnni_supported():
        pytest.skip("needs a CPU with VNNI to compare with")
    command = [*CLI_COMMAND, "eval", require_shared_data("voc"), "--precision", "int8", "--json", "-"]
    avx2_output, native_output = (
        subprocess.check_output(command, env=os.environ | {"ONEDNN_MAX_CPU_ISA": isa}) for isa in ("AVX2", "ALL")
    )
    assert json.loads(avx2_output)["map"] == pytest.approx(json.loads(native_output)["map"], abs=0.005)


@pytest.mark.parametrize("name", INT8_MODELS)
def test_int8_weights_cannot_saturate(name):
    """Without VNNI, the sum of two products of 255 and a weight must fit in 16 bits."""
    tensors = onnx.load(resolve_model(name).int8_path).graph.initializer
    weights = [onnx.numpy_helper.to_array(t).astype(int) for t in tensors if t.data_type == t.INT8 and len(t.dims) == 4]
    assert len(weights) > 30
    assert 2 * 255 * max(np.abs(tensor).max() for tensor in weights) < 2**15


def test_bundle_script_stores_float_weights_once(tmp_path, monkeypatch):
    network = build("dense2-n", 2)
    with torch.no_grad():
        network(torch.rand(2, 3, 64, 64))  # gives BatchNorm statistics that differ from the defaults
    write_tensors(tmp_path / "state.safetensors", network.state_dict(), {})
    names_path = write_test_file(tmp_path / "names.txt", "a\nb\n")
    arguments = ["dense2-n", tmp_path / "state.safetensors", "--names", names_path, "--out", tmp_path]
    monkeypatch.setattr("sys.argv", ["bundle.py", *map(str, arguments)])
    runpy.run_path(str(REPOSITORY_ROOT / "scripts" / "bundle.py"), run_name="__main__")

    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    assert sum(path.stat().st_size for path in tmp_path.glob("dense2-n.*")) < 2.2 * parameter_count
    pixels = np.random.default_rng(0).integers(0, 256, (1, 64, 96, 3), np.uint8)
    expected_outputs, actual_outputs = (
        Detector(tmp_path / name, precision="float32").runtime.compile((96, 64))(pixels)
        for name in ("dense2-n.safetensors", "dense2-n.onnx")
    )
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        assert np.allclose(actual, expected, rtol=1e-4, atol=1e-4)
