import msgspec
import pytest
import torch

from lookonce.core.errors import InputError
from lookonce.models import build
from lookonce.models.serialization import load_model, save_model


@pytest.fixture(scope="module")
def network():
    return build("dense2-n", 2)


def test_loaded_network_equals_saved_one_after_its_file_is_overwritten(network, tmp_path):
    path = tmp_path / "a.safetensors"
    expected_metadata = network.build_metadata(["cat", "größe"], 96)
    save_model(path, network, expected_metadata)
    loaded_network, metadata = load_model(path)
    path.write_bytes(bytes(path.stat().st_size))
    assert metadata == expected_metadata
    torch.testing.assert_close(loaded_network.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"classes": ("a",)}, "do not match dense2-n with 1 classes"),
        ({"architecture": "yolov1"}, "do not match yolov1"),
        ({"architecture": "unknown"}, "unknown model"),
        ({"size": 100}, "input size, 100"),
    ],
)
def test_metadata_that_contradicts_weights_is_refused(network, tmp_path, changes, message):
    save_model(tmp_path / "a.safetensors", network, msgspec.structs.replace(network.build_metadata("ab"), **changes))
    with pytest.raises(InputError, match=f"a.safetensors: .*{message}"):
        load_model(tmp_path / "a.safetensors")
