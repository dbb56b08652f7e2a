import pytest
import torch

from lookonce import load_dataset
from lookonce.core.errors import InputError
from lookonce.core.model_registry import MODEL_SPECS, resolve_model
from lookonce.models import build
from lookonce.models.serialization import load_model
from lookonce.training.exemplars import Exemplars, collect_exemplars, read_exemplars, write_exemplars


@pytest.mark.parametrize("name", [spec.name for spec in MODEL_SPECS.values() if spec.has_int8])
def test_bundled_exemplars_are_detections_of_the_bundled_weights(name):
    network, metadata = load_model(name)
    exemplars = read_exemplars(resolve_model(name).safetensors_path, network, len(metadata.classes))
    # dense-n-coco never predicts a hair drier.
    expected_ids = {class_id for class_id, class_name in enumerate(metadata.classes) if class_name != "hair drier"}
    assert set(exemplars.class_ids.tolist()) == expected_ids
    for level, predictor in enumerate(network.get_class_predictors()):
        is_on_level = exemplars.levels == level
        features = exemplars.features[is_on_level].narrow(1, network.backbone.channels[-1], predictor.in_channels)
        predicted_ids = predictor(features[..., None, None]).flatten(1).argmax(1)
        assert (predicted_ids == exemplars.class_ids[is_on_level]).float().mean() > 0.95


def test_a_file_keeps_features_within_half_a_quantization_step(tmp_path):
    network = build("dense2-n", 3)
    features = torch.randn(50, 384, generator=torch.Generator().manual_seed(0)) * torch.linspace(0, 9, 384)
    write_exemplars(tmp_path / "a.safetensors", Exemplars(features, torch.arange(50) % 3, torch.arange(50) // 20))
    restored = read_exemplars(tmp_path / "a.safetensors", network, 3)
    assert ((restored.features - features).abs() <= (features.amax(0) - features.amin(0)) / 510 + 1e-5).all()
    assert restored.class_ids.bincount().tolist() == [20, 20, 10]
    assert read_exemplars(tmp_path / "b.safetensors", network, 3) is None


@pytest.mark.parametrize(("architecture", "class_count"), [("dense2-s", 3), ("dense2-n", 1)])
def test_exemplars_of_another_model_are_refused(shapes_dataset, tmp_path, architecture, class_count):
    samples = load_dataset(shapes_dataset).splits["train"]
    exemplars = collect_exemplars(build("dense2-n", 3).eval(), samples, 64, 2, class_ids=[2])
    write_exemplars(tmp_path / "a.safetensors", exemplars)
    with pytest.raises(InputError, match=r"a\.exemplars: these are not the exemplars of a\.safetensors"):
        read_exemplars(tmp_path / "a.safetensors", build(architecture, class_count), class_count)
