import json

import pytest

from lookonce import load_dataset
from lookonce.datasets.formats.registry import FORMATS
from lookonce.datasets.training_data import load_training_data
from tests.datasets.support import (
    ANNOTATION_BUILDERS,
    CSV_HEADER,
    YOLO_ROW,
    list_splits,
    write_files,
    write_flat_dataset,
)


def write_class_directory(directory, class_name, format_name):
    write_files(directory, {"0.jpg": None})
    for name, content in ANNOTATION_BUILDERS[format_name](["0.jpg"]).items():
        text = content if isinstance(content, str) else json.dumps(content)
        write_files(directory, {name.replace("labels", class_name): text.replace("dog", class_name)})


@pytest.mark.parametrize("format_name", FORMATS)
@pytest.mark.parametrize("class_names", [("bus", "train"), ("invalid", "valid"), ("Test", "Vaccine")])
def test_class_with_a_split_name_is_not_a_split(tmp_path, format_name, class_names):
    for class_name in class_names:
        write_class_directory(tmp_path / class_name, class_name, format_name)
    dataset = load_dataset(tmp_path)
    assert (list_splits(dataset), dataset.problems) == ({"all": [f"{name}/0.jpg" for name in class_names]}, [])
    assert len(load_training_data([tmp_path]).train) == 2


@pytest.mark.parametrize("format_name", ["voc", "yolo"])
def test_class_directories_within_splits(tmp_path, format_name):
    expected = {split: [f"{split}/bus/0.jpg", f"{split}/train/0.jpg"] for split in ("train", "val", "test")}
    for split in expected:
        for class_name in ("bus", "train"):
            write_class_directory(tmp_path / split / class_name, class_name, format_name)
    assert list_splits(load_dataset(tmp_path)) == expected


@pytest.mark.parametrize("main_file", ["", "val.csv"])
def test_image_names_that_start_with_a_class_directory(tmp_path, main_file):
    rows = "".join(f"{name}/0.jpg,100,80,{name},10,20,50,60\n" for name in ("bus", "train"))
    for split in ("train", "val"):
        write_files(tmp_path, {f"{split}/bus/0.jpg": None, f"{split}/train/0.jpg": None})
        write_files(tmp_path, {f"{split}.csv": f"{CSV_HEADER}\n{rows}"})
    assert list_splits(load_dataset(tmp_path / main_file))["val"] == ["val/bus/0.jpg", "val/train/0.jpg"]


def test_class_directories_without_class_names(tmp_path):
    for class_id, name in enumerate(("bus", "car", "train")):
        write_files(tmp_path / name, {"0.jpg": None, "0.txt": f"{class_id} {YOLO_ROW}"})
    assert list(load_dataset(tmp_path).splits) == ["all"]


@pytest.mark.parametrize(
    "classes_by_image",
    [
        {"train/0.jpg": ["train"], "holdout/0.jpg": ["train"]},
        {"train/0.jpg": ["train"], "train/1.jpg": ["bus"], "holdout/0.jpg": ["bus"]},
        {"train/0.jpg": ["train"], "val/0.jpg": ["train"], "bus/0.jpg": ["bus"]},
        {"train/0.jpg": ["train"], "val/0.jpg": ["car"], "samples/0.jpg": ["bus"]},
    ],
)
def test_split_of_data_with_the_class_train_stays_a_split(tmp_path, classes_by_image):
    splits = list_splits(load_dataset(write_flat_dataset(tmp_path, classes_by_image)))
    assert splits["train"] == [name for name in classes_by_image if name.startswith("train")]
