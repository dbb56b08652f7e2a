import pytest
import torch

from lookonce.exporting.onnx_graph import ExportError, export_onnx
from lookonce.models.serialization import load_model


def test_graph_that_differs_from_torch_is_not_written(tmp_path, monkeypatch):
    network, metadata = load_model("dense-n")
    monkeypatch.setattr(
        network, "decode_output", lambda output: (output[0], output[1].sigmoid() + 0.1 * torch.jit.is_tracing())
    )
    with pytest.raises(ExportError, match="scores differ"):
        export_onnx(network, metadata, tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())
