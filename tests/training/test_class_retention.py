import shutil

import numpy as np
import pytest
import torch

from lookonce import Detector, train
from lookonce.core.model_registry import resolve_model
from lookonce.models.base import InferenceModel
from lookonce.models.serialization import load_model
from lookonce.training.exemplars import read_exemplars
from tests.helpers import write_shapes_dataset
from tests.training.support import (
    QUICK_FLAGS,
    QUICK_OPTIONS,
    assert_equal_checkpoints,
    make_interrupt_callback,
    read_run_checkpoint,
)


def compute_outputs(model):
    """Return the boxes, and the scores by class name, for one noise image."""
    network, metadata = load_model(model)
    pixels = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (1, 64, 64, 3), np.uint8))
    with torch.no_grad():
        boxes, scores = InferenceModel(network)(pixels)
    return boxes, dict(zip(metadata.classes, scores.unbind(2), strict=True))


def write_dataset_with_unlabeled_dog(directory):
    data = write_shapes_dataset(directory)
    (data / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [red, blue, dog]\n")
    return data


def test_kept_classes_are_unchanged_and_new_ones_are_learned(skip_export, shapes_dataset, tmp_path):
    result = train(shapes_dataset, tmp_path, **QUICK_OPTIONS | {"epochs": 20}, keep_classes=True)
    expected_boxes, expected_scores = compute_outputs("dense-n")
    boxes, scores = compute_outputs(result)
    assert list(scores) == [*expected_scores, "red", "blue"]
    assert torch.equal(boxes, expected_boxes)
    torch.testing.assert_close({name: scores[name] for name in expected_scores}, expected_scores)
    assert result.best["recall"] >= 0.5


@pytest.mark.parametrize(("flags", "is_kept"), [([], True), (["--no-keep-classes"], False)])
def test_a_known_class_without_boxes_is_kept_by_default(skip_export, run_cli, tmp_path, flags, is_kept):
    data = write_dataset_with_unlabeled_dog(tmp_path / "data")
    result = run_cli("train", data, "--out", tmp_path / "run", *QUICK_FLAGS, "--epochs=1", *flags)
    assert result.exit_code == 0
    assert ("--no-keep-classes trains every layer" in result.stderr) == is_kept
    scores = compute_outputs(tmp_path / "run")[1]
    assert list(scores) == ["red", "blue", "dog"]
    assert torch.allclose(scores["dog"], compute_outputs("dense-n")[1]["dog"]) == is_kept


def test_a_resumed_run_keeps_its_classes(skip_export, shapes_dataset, tmp_path):
    options = QUICK_OPTIONS | {"epochs": 2, "keep_classes": True}
    train(shapes_dataset, tmp_path / "expected", **options)
    with pytest.raises(KeyboardInterrupt):
        train(shapes_dataset, tmp_path / "actual", **options, on_step=make_interrupt_callback(2))
    train(shapes_dataset, tmp_path / "actual", resume=True, device="cpu")
    assert_equal_checkpoints(tmp_path / "expected", tmp_path / "actual")
    assert read_run_checkpoint(tmp_path / "actual").definition.recipe.trained_class_ids == (20, 21)


def test_errors_name_the_flag_that_was_given(run_cli, shapes_dataset, tmp_path):
    result = run_cli("train", shapes_dataset, "--out", tmp_path, "--keep-classes", "--preset", "scratch")
    assert result.exit_code == 2
    assert " --keep-classes needs a trained --model" in result.stderr


def test_exemplars_lower_the_new_scores_on_kept_classes(skip_export, shapes_dataset, tmp_path, caplog):
    model_path = resolve_model("dense-n").safetensors_path
    exemplars = read_exemplars(model_path, load_model(model_path)[0], 20)
    cells = exemplars.features[exemplars.levels == 0][..., None, None]

    def compute_new_score(model, output_directory):
        options = QUICK_OPTIONS | {"epochs": 10, "model": str(model), "keep_classes": True}
        train(shapes_dataset, output_directory, **options)
        network, _ = load_model(output_directory / "last.safetensors")
        logits = network.class_probe.classify_cells(cells[:, :960]) + network.cls[0][1](cells[:, 960:1024])
        return logits[:, 20:].sigmoid().mean()

    score_with_exemplars = compute_new_score(model_path, tmp_path / "with")
    assert ".exemplars" not in caplog.text
    assert score_with_exemplars < compute_new_score(shutil.copy(model_path, tmp_path), tmp_path / "without") / 2
    assert "has no .exemplars file" in caplog.text


def test_a_result_runs_in_int8_and_takes_another_class(shapes_dataset, tmp_path):
    options = QUICK_OPTIONS | {"epochs": 2, "keep_classes": True}
    first_run = train(shapes_dataset, tmp_path / "first", **options)
    assert Detector(first_run, precision="int8").runtime.precision == "int8"
    exemplars = read_exemplars(tmp_path / "first/best.safetensors", load_model(first_run)[0], 22)
    assert set(range(20)) < set(exemplars.class_ids.tolist())

    data = write_shapes_dataset(tmp_path / "data")
    (data / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [square, box]\n")
    second_run = train(data, tmp_path / "second", **options | {"model": first_run})
    expected_scores = compute_outputs(first_run)[1]
    scores = compute_outputs(second_run)[1]
    assert list(scores) == [*expected_scores, "square", "box"]
    torch.testing.assert_close({name: scores[name] for name in expected_scores}, expected_scores)
