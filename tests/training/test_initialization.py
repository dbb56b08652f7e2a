import pytest
import torch
from safetensors.torch import load_file

from lookonce import TrainingConfig, load_dataset
from lookonce.core.model_registry import BUNDLED_MODELS
from lookonce.models.serialization import load_model
from lookonce.training.initialization import create_initial_model, select_input_size
from tests.helpers import write_blank_image, write_test_file


@pytest.mark.parametrize("model", BUNDLED_MODELS)
def test_known_classes_keep_their_weights(model):
    initial_model = create_initial_model(TrainingConfig(data=["unused"], model=model), ["raccoon", "Dog"])
    source_network, metadata = load_model(model)
    assert initial_model.known_classes == ["Dog"]
    assert torch.equal(next(initial_model.network.parameters()), next(source_network.parameters()))
    for layer_name, class_rows in initial_model.network.get_class_rows().items():
        source_rows = source_network.get_class_rows()[layer_name] == metadata.classes.index("dog")
        expected = source_network.get_submodule(layer_name).weight[source_rows]
        assert torch.equal(initial_model.network.get_submodule(layer_name).weight[class_rows == 1], expected)


def test_the_long_preset_starts_from_bundled_weights():
    initial_model = create_initial_model(TrainingConfig(data=["unused"], model="dense-n", preset="long"), ["dog"])
    assert initial_model.known_classes == ["dog"]


def test_the_scratch_preset_ignores_bundled_weights():
    initial_model = create_initial_model(TrainingConfig(data=["unused"], model="dense-n", preset="scratch"), ["dog"])
    assert initial_model.known_classes == []
    assert not torch.equal(next(initial_model.network.parameters()), next(load_model("dense-n")[0].parameters()))


def test_pretrained_layers_initialize_the_detector(run_cli, shapes_dataset, tmp_path):
    for color in ("red", "blue"):
        for index in range(6):
            write_blank_image(tmp_path / "classes" / color / f"{index}.jpg", (100 + index, 80), color)
    run = tmp_path / "run"
    result = run_cli(
        "pretrain", tmp_path / "classes", "--model", "fast-yolo", "--epochs", 1, "--size", 64, "--out", run
    )
    assert result.exit_code == 0
    assert "validation accuracy" in result.stdout

    weights = load_file(run / "best.safetensors")
    config = TrainingConfig(data=["unused"], model="fast-yolo", backbone=str(run))
    features = create_initial_model(config, ["a"]).network.features
    assert all(torch.equal(tensor, weights[f"features.{name}"]) for name, tensor in features.state_dict().items())
    result = run_cli("train", shapes_dataset, "--model", "dense-n", "--backbone", run, "--out", tmp_path / "other")
    assert "do not fit dense-n" in result.stderr


@pytest.mark.parametrize(("object_size", "expected_size"), [(0.3, 352), (0.01, 640)])
def test_small_objects_raise_the_input_size(tmp_path, object_size, expected_size):
    write_blank_image(tmp_path / "a.jpg", (1000, 1000))
    write_test_file(tmp_path / "a.txt", f"0 0.5 0.5 {object_size} {object_size}")
    assert select_input_size(None, 352, 32, load_dataset(tmp_path).splits["all"]) == expected_size
