import pytest

from lookonce.core.errors import InputError, UsageError
from lookonce.core.model_registry import BUNDLED_MODELS, DEFAULT_MODEL, WEIGHTS_DIRECTORY, resolve_model
from tests.helpers import write_test_file


def test_registry_lists_exactly_the_bundled_files():
    models = [resolve_model(name) for name in BUNDLED_MODELS]
    paths = {path for model in models for path in (model.onnx_path, model.safetensors_path, model.int8_path) if path}
    paths |= {model.safetensors_path.with_suffix(".exemplars") for model in models if model.int8_path}
    assert paths == set(WEIGHTS_DIRECTORY.iterdir())
    assert DEFAULT_MODEL in BUNDLED_MODELS


def test_directory_never_pairs_files_of_different_weights(tmp_path):
    write_test_file(tmp_path / "last.onnx", "")
    assert resolve_model(tmp_path).onnx_path == tmp_path / "last.onnx"
    write_test_file(tmp_path / "best.safetensors", "")
    model = resolve_model(tmp_path)
    assert (model.onnx_path, model.safetensors_path) == (None, tmp_path / "best.safetensors")


def test_bundled_name_has_priority_over_directory(tmp_path, monkeypatch):
    write_test_file(tmp_path / "dense-n" / "best.onnx", "")
    monkeypatch.chdir(tmp_path)
    assert resolve_model("dense-n").is_bundled
    assert not resolve_model("./dense-n").is_bundled


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("yolov1", "train any other first"),
        ("missing.onnx", "no such model file"),
        ("a.pt", "pickled"),
        (".", "no model"),
    ],
)
def test_unusable_model_is_refused_with_reason(tmp_path, monkeypatch, model, message):
    write_test_file(tmp_path / "a.pt", "")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        resolve_model(model)


def test_model_of_wrong_type_is_a_usage_error():
    with pytest.raises(UsageError, match="`model`"):
        resolve_model(3)
