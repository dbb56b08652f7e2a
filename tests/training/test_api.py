import csv
import os
from pathlib import Path

import numpy as np
import pytest
import torch

from lookonce import AugmentationConfig, Detector, LookonceError, TrainingConfig, evaluate, load_dataset, train
from lookonce.datasets.split_record import read_split_record
from lookonce.datasets.writer import create_writer
from lookonce.models.serialization import load_model
from lookonce.training.detection import DetectionTask
from lookonce.training.task import ValidationResult
from tests.helpers import snapshot_directory, write_blank_image, write_shapes_dataset, write_test_file
from tests.training.support import QUICK_FLAGS, QUICK_OPTIONS, SCRATCH_OPTIONS, read_run_checkpoint


def read_metrics(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_the_default_model_learns_and_writes_its_files(shapes_dataset, tmp_path):
    result = train(shapes_dataset, tmp_path, size=64, batch=4, epochs=40, device="cpu")
    model_names = {f"{stem}.{suffix}" for stem in ("best", "last") for suffix in ("onnx", "safetensors")}
    other_names = {"checkpoint.safetensors", "metrics.csv", "report.html", "settings.json", "split.json"}
    assert {path.name for path in tmp_path.iterdir()} == model_names | other_names | {"best.exemplars"}
    rows = read_metrics(tmp_path / "metrics.csv")
    assert len(rows) == 10
    assert float(rows[-1]["box"]) < float(rows[0]["box"])
    assert evaluate(shapes_dataset, result).map50 > 0.7
    assert [(metrics.name, metrics.object_count) for metrics in result.summary.classes] == [("red", 2), ("blue", 2)]
    assert result.best["recall"] > 0.7


def test_a_one_step_run_is_reported_as_too_short(run_cli, shapes_dataset, tmp_path, skip_export):
    result = run_cli("train", shapes_dataset, "--out", tmp_path, "--size", 64, "--images", 1)
    assert result.exit_code == 0
    assert "On 4 validation images" in result.stdout
    assert (
        "Verdict: too short: the run ended at step 1, and recall at score 0.25 is below 0.3 for red, blue"
        in result.stdout
    )


def test_an_earlier_run_is_not_overwritten(run_cli, shapes_dataset, reference_run):
    files = snapshot_directory(reference_run)
    result = run_cli("train", shapes_dataset, "--out", reference_run)
    assert result.exit_code == 2
    assert "--resume" in result.stderr
    assert snapshot_directory(reference_run) == files


@pytest.mark.parametrize("name", ["thesis.partial", ".tmp-notes", "notes.txt"])
def test_a_directory_with_a_user_file_is_refused(run_cli, shapes_dataset, tmp_path, name):
    path = write_test_file(tmp_path / name, "text")
    assert run_cli("train", shapes_dataset, "--out", tmp_path, "--resume").exit_code == 2
    assert snapshot_directory(tmp_path) == {path: b"text"}


def test_a_running_directory_is_locked(run_cli, shapes_dataset, tmp_path, skip_export):
    results = []

    def start_second_run(event):
        results.append(run_cli("train", shapes_dataset, "--out", tmp_path, "--resume"))

    train(shapes_dataset, tmp_path, **QUICK_OPTIONS | {"epochs": 1}, on_step=start_second_run)
    assert [result.exit_code for result in results] == [2, 2, 2]
    assert "in use" in results[0].stderr


def test_training_continues_while_metrics_csv_is_open_in_excel(
    run_cli, shapes_dataset, tmp_path, monkeypatch, skip_export
):
    replace_file = os.replace

    def refuse_open_file(source, destination):
        if Path(destination).name == "metrics.csv" and os.path.exists(destination):
            raise PermissionError(13, "Access is denied")
        replace_file(source, destination)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse_open_file)
        assert run_cli("train", shapes_dataset, "--out", tmp_path, *QUICK_FLAGS, "--epochs=2").exit_code == 0
    assert len(read_metrics(tmp_path / "metrics-latest.csv")) == 2
    train(shapes_dataset, tmp_path, resume=True)
    assert len(read_metrics(tmp_path / "metrics.csv")) == 2
    assert not (tmp_path / "metrics-latest.csv").exists()


def test_few_images_one_class_a_background_and_a_corrupt_file(run_cli, tmp_path, skip_export):
    data = write_shapes_dataset(tmp_path / "data", train_count=3, val_count=0, class_names=["red"])
    write_blank_image(data / "images/train/background.jpg")
    corrupt_path = data / "images/train/1.jpg"
    write_test_file(corrupt_path, corrupt_path.read_bytes()[:900])
    write_test_file(data / "images/test/unused.jpg", "not an image")
    result = run_cli("train", data, "--out", tmp_path / "run", "--epochs", 2, "--size", 64)
    assert result.exit_code == 1
    assert "1.jpg" in result.stderr
    assert "unused.jpg" not in result.stderr
    assert load_model(tmp_path / "run")[1].classes == ("red",)


def test_data_without_boxes_is_refused(run_cli, tmp_path):
    write_blank_image(tmp_path / "data" / "a.jpg")
    write_test_file(tmp_path / "data" / "a.xml", "<annotation/>")
    result = run_cli("train", tmp_path / "data", "--out", tmp_path / "run")
    assert result.exit_code == 1
    assert "no boxes" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": 1, "images": 10}, "only one of"),
        ({"minutes": float("nan")}, "`minutes` must be a number"),
        ({"rate": 0}, "`rate` must be greater than 0"),
        ({"epochs": "3"}, "`epochs` must be an integer"),
        ({"model": 3}, "`model` must be a path"),
        ({"augmentation": {}}, "must be an AugmentationConfig"),
        ({"model": "yolov1-lite", "keep_classes": True}, "cannot keep its classes"),
        ({"model": "dense2-n", "preset": "scratch", "keep_classes": True}, "needs a trained `model`"),
        ({"early_stop": 0}, "`early_stop` must be an integer between 1"),
        ({"seed": -1}, "`seed` must be an integer between 0"),
        ({"preset": "fast"}, "`preset` must be one of paper, scratch, long"),
        ({"model": "dense-n", "preset": "paper"}, "is for the YOLOv1 family"),
        ({"model": "yolov1-lite", "preset": "scratch"}, "is for the dense family"),
        ({"model": "dense-n", "batch_norm": True}, "`batch_norm=True` is for"),
        ({"teacher": "dense-n"}, "does not know red, blue"),
    ],
)
def test_invalid_settings_are_refused_before_anything_is_written(shapes_dataset, tmp_path, options, message):
    with pytest.raises(LookonceError, match=message):
        train(shapes_dataset, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_augmentation_settings_reach_the_recipe(shapes_dataset, tmp_path, skip_export):
    augmentation = AugmentationConfig(mosaic_probability=1, scale_strength=0.5, color_strength=0)
    train(shapes_dataset, tmp_path, **SCRATCH_OPTIONS, images=1, flip=False, augmentation=augmentation)
    recipe = read_run_checkpoint(tmp_path).definition.recipe
    assert (recipe.flip_probability, recipe.mosaic_probability) == (0, 1)
    assert (recipe.scale_strength, recipe.color_strength) == (0.5, 0)


def test_each_dataset_masks_the_classes_that_it_does_not_label(shapes_dataset, tmp_path, skip_export):
    other_dataset = write_shapes_dataset(tmp_path / "other", class_names=["crimson"], seed=1)
    events = []
    train([shapes_dataset, other_dataset], tmp_path / "run", **SCRATCH_OPTIONS, epochs=1, on_step=events.append)
    masks = torch.cat([event.batch.targets.class_mask for event in events]).tolist()
    assert sorted(masks) == [[False, False, True]] * 12 + [[True, True, False]] * 12


def test_early_stop(shapes_dataset, tmp_path, monkeypatch, skip_export):
    scores = iter([0.1, 0.5, 0.4, 0.5, 0.9])

    def return_next_score(*_):
        score = next(scores)
        return ValidationResult({"map": score, "map50": score})

    monkeypatch.setattr(DetectionTask, "validate_network", return_next_score)
    result = train(shapes_dataset, tmp_path, **QUICK_OPTIONS | {"epochs": 100}, early_stop=2)
    assert [row["epoch"] for row in result.history] == [1, 2, 3, 4]
    assert (tmp_path / "last.safetensors").exists()


def test_a_teacher_changes_the_result(shapes_dataset, reference_run, tmp_path, skip_export):
    result = train(shapes_dataset, tmp_path, **QUICK_OPTIONS, teacher=reference_run)
    assert result.history[-1]["teacher"] > 0
    name = "live/cls.0.1.weight"
    assert not torch.equal(
        read_run_checkpoint(tmp_path).tensors[name], read_run_checkpoint(reference_run).tensors[name]
    )


def test_yolov1_trains_with_the_paper_preset(shapes_dataset, tmp_path):
    result = train(shapes_dataset, tmp_path, model="yolov1-lite", preset="paper", batch=2, images=4)
    assert {"centre", "size", "object", "no_object", "classes"} <= result.history[0].keys()
    assert "grid" in Detector(result).runtime.output_names


def test_train_takes_a_configuration_and_a_detector(shapes_dataset, reference_run, tmp_path, skip_export):
    config = TrainingConfig(data=[str(shapes_dataset)], epochs=9, batch=np.int64(2), flip=False)
    result = train(config, tmp_path, model=Detector(reference_run), images=2)
    definition = read_run_checkpoint(tmp_path).definition
    assert (definition.recipe.batch_size, definition.recipe.flip_probability, definition.new_classes) == (2, 0, [])
    assert [row["step"] for row in result.history] == [1]


def test_eval_scores_only_the_held_out_images_of_unsplit_data(tmp_path, skip_export):
    data = write_shapes_dataset(tmp_path / "data", train_count=20, val_count=0)
    result = train(data, tmp_path / "run", **QUICK_OPTIONS | {"epochs": 1})
    evaluation = evaluate(data, result)
    assert (len(evaluation.samples), evaluation.training_images_excluded) == (2, 18)


def test_a_resumed_run_keeps_the_training_images_of_its_initial_model(reference_run, tmp_path, skip_export):
    data = write_shapes_dataset(tmp_path / "data", seed=1)
    train(data, tmp_path / "run", model=reference_run, images=1)
    train(data, tmp_path / "run", resume=True, images=13)
    inherited = read_split_record(tmp_path / "run/best.safetensors").inherited
    assert inherited == sorted(read_split_record(reference_run / "best.safetensors").train)


def test_scores_against_model_labels_are_called_agreement(run_cli, shapes_dataset, tmp_path, skip_export):
    dataset = load_dataset(shapes_dataset)
    with create_writer("yolo", tmp_path / "data", dataset.classes, label_model="labeler") as writer:
        for sample in dataset.splits["train"]:
            writer.add_image(sample)
    result = run_cli("train", tmp_path / "data", "--out", tmp_path / "run", "--size", 64, "--images", 1)
    assert "agreement with model labels from labeler" in result.stdout
    assert "agreement with model labels" in (tmp_path / "run/report.html").read_text()


def test_an_unsupported_backbone_is_refused_before_training(shapes_dataset, tmp_path):
    with pytest.raises(LookonceError, match="swin_tiny_patch4_window7_224"):
        train(shapes_dataset, tmp_path / "run", model="dense-swin_tiny_patch4_window7_224", preset="scratch")
    assert not (tmp_path / "run").exists()
