import shutil

import numpy as np
import pytest
from PIL import Image

from lookonce import load_dataset
from lookonce.core.errors import InputError, UsageError
from lookonce.datasets.training_data import load_training_data
from tests.datasets.support import (
    VOC_XML,
    YOLO_ROW,
    list_names,
    make_coco,
    write_files,
    write_flat_dataset,
    write_split_directories,
)
from tests.helpers import write_shapes_dataset, write_test_file

NAMES = tuple(f"{letter}.jpg" for letter in "abcdefghijkl")


def write_single_class_dataset(root, class_name, image_count=20):
    return write_flat_dataset(root, {f"{class_name}{index}.jpg": [class_name] for index in range(image_count)})


def test_each_dataset_without_val_gets_a_holdout(tmp_path):
    paths = [write_shapes_dataset(tmp_path / "shapes"), write_single_class_dataset(tmp_path / "sofas", "sofa")]
    data = load_training_data([*paths, write_single_class_dataset(tmp_path / "couches", "Couch", 30)])
    assert data.classes == ["red", "blue", "sofa"]
    assert np.bincount(data.dataset_indices).tolist() == [12, 18, 27]
    assert np.bincount(data.val_dataset_indices).tolist() == [4, 2, 3]
    assert data.labeled_classes.tolist() == [[True, True, False], [False, False, True], [False, False, True]]
    assert {sample.path for sample in data.train}.isdisjoint(sample.path for sample in data.val)
    assert not data.validates_on_training_images


def test_holdout_is_the_same_after_moving_the_dataset(tmp_path):
    source = write_single_class_dataset(tmp_path / "first", "dog")
    copy = shutil.copytree(source, tmp_path / "second")
    assert list_names(load_training_data([source]).val, source) == list_names(load_training_data([copy]).val, copy)


def test_tiny_dataset_validates_on_its_training_images(tmp_path, caplog):
    data = load_training_data([write_single_class_dataset(tmp_path, "dog", 3)])
    assert (len(data.train), len(data.val), data.validates_on_training_images) == (3, 3, True)
    assert caplog.text.count("overestimated") == 1


@pytest.mark.parametrize("split", ["valid", "test"])
@pytest.mark.parametrize("change", ["none", "reencode", "resize"])
def test_copies_are_left_out_of_training(tmp_path, split, change):
    write_split_directories(tmp_path, "yolo", names=NAMES[:3])
    original_path = tmp_path / split / "a.jpg"
    if change == "none":
        shutil.copy(original_path, tmp_path / "train/c.jpg")
    else:
        Image.open(original_path).resize((200, 160) if change == "resize" else (100, 80)).save(
            tmp_path / "train/c.jpg", quality=60
        )
    data = load_training_data([tmp_path])
    assert (list_names(data.train, tmp_path), len(data.val)) == (["train/a.jpg", "train/b.jpg"], 3)
    assert data.problems[0].locations == [f"{tmp_path}/train/c.jpg = {original_path}"]


def test_another_datasets_test_images_are_left_out(tmp_path):
    paths = [write_split_directories(tmp_path / name, "voc", [f"{name}_train", f"{name}_test"], NAMES) for name in "xy"]
    shutil.copy(tmp_path / "x/x_test/a.jpg", tmp_path / "y/y_train/b.jpg")
    data = load_training_data(paths)
    assert len(data.train + data.val) == 23
    assert "y/y_train/b.jpg" not in list_names(data.train + data.val, tmp_path)


def test_train_list_with_test_ids(tmp_path):
    write_files(tmp_path, dict.fromkeys(NAMES[:3]) | {f"{stem}.xml": VOC_XML for stem in "abc"})
    write_files(tmp_path / "ImageSets/Main", {"train.txt": "a\nb", "val.txt": "c", "test.txt": "b"})
    assert list_names(load_training_data([tmp_path]).train, tmp_path) == ["a.jpg"]


@pytest.mark.parametrize("val_directory", ["test", "train"])
def test_val_that_repeats_another_split_is_replaced_by_a_holdout(tmp_path, val_directory):
    write_split_directories(tmp_path, "yolo", ("train", "test"), NAMES)
    write_test_file(tmp_path / "data.yaml", f"train: train\nval: {val_directory}\ntest: test\nnames: [dog]")
    data = load_training_data([tmp_path])
    assert (len(data.train), len(data.val)) == (11, 1)
    assert list_names(data.train + data.val, tmp_path) == [f"train/{name}" for name in NAMES]


def test_separate_validation_dataset(tmp_path):
    train = write_single_class_dataset(tmp_path / "photos", "dog")
    val = write_single_class_dataset(tmp_path / "more", "cat", 2)
    shutil.copy(train / "dog0.jpg", val / "cat0.jpg")
    data = load_training_data([train], val)
    assert (len(data.train), len(data.val), data.labeled_classes.tolist()) == (19, 2, [[True, False]])
    assert load_training_data([train], train).validates_on_training_images


def test_class_that_only_the_test_split_has_is_not_learned(tmp_path):
    write_flat_dataset(tmp_path, {"train/a.jpg": ["dog"], "test/a.jpg": ["cat"]})
    assert (load_dataset(tmp_path).classes, load_training_data([tmp_path]).classes) == (["cat", "dog"], ["dog"])


@pytest.mark.parametrize(
    ("files", "error_type", "reason"),
    [
        ({"a.jpg": None, "labels.json": make_coco(["a.jpg"], iscrowd=1)}, InputError, "all boxes are crowds"),
        ({"a.jpg": None, "a.xml": "<annotation/>"}, InputError, "no boxes at all"),
        (
            {"train/a.jpg": None, "train/a.xml": VOC_XML, "val/a.jpg": None, "val/a.xml": "<annotation/>"},
            InputError,
            "/val: ",
        ),
        ({"test/a.jpg": None, "test/a.xml": VOC_XML}, UsageError, "only a test split"),
        (
            {"a.jpg": None, "a.txt": f"0 {YOLO_ROW}", "data.yaml": "{train: ., test: ., names: [a]}"},
            InputError,
            "also in",
        ),
    ],
)
def test_data_without_anything_to_learn_is_refused(tmp_path, files, error_type, reason):
    with pytest.raises(error_type, match=reason):
        load_training_data([write_files(tmp_path, files)])
