"""What every registered format must do."""

import shutil

import numpy as np
import pytest

from lookonce import load_dataset
from lookonce.core.errors import InputError
from lookonce.datasets.conversion import convert_dataset
from lookonce.datasets.formats.registry import FORMATS, WRITABLE_FORMATS
from lookonce.datasets.training_data import load_training_data
from lookonce.evaluation.api import evaluate
from tests.datasets.support import (
    ANNOTATION_BUILDERS,
    BOX,
    format_problems,
    list_objects,
    list_splits,
    load_files,
    write_files,
    write_split_directories,
)
from tests.helpers import write_shapes_dataset, write_test_file

pytestmark = pytest.mark.parametrize("format_name", FORMATS)


def list_annotation_files(directory):
    return [path for path in directory.iterdir() if path.suffix != ".jpg" and path.name != "classes.txt"]


def test_format_is_detected_and_read(tmp_path, format_name):
    dataset = load_files(tmp_path, ANNOTATION_BUILDERS[format_name](["a.jpg"]))
    assert (dataset.format, list_objects(dataset), dataset.problems) == (format_name, [("dog", BOX)], [])
    if format_name != "yolo":
        [main_file] = list_annotation_files(tmp_path)
        assert load_dataset(main_file).format == format_name


@pytest.mark.parametrize(
    "directories",
    [
        ("train", "valid", "test"),
        ("trainset", "valset", "testset"),
        ("my_train", "my_validation", "my_test"),
        ("DogsTraining", "DogsVal", "DogsTest2024"),
    ],
)
def test_directory_names_define_splits(tmp_path, format_name, directories):
    dataset = load_dataset(write_split_directories(tmp_path, format_name, directories))
    expected = {s: [f"{d}/0.jpg", f"{d}/1.jpg"] for s, d in zip(("train", "val", "test"), directories, strict=True)}
    assert (list_splits(dataset), dataset.problems) == (expected, [])


def test_one_annotation_file_follows_its_image_directories(tmp_path, format_name):
    names = ["train/0.jpg", "test/0.jpg"]
    dataset = load_dataset(write_files(tmp_path, dict.fromkeys(names) | ANNOTATION_BUILDERS[format_name](names)))
    assert list_splits(dataset) == {"train": ["train/0.jpg"], "test": ["test/0.jpg"]}


@pytest.mark.parametrize("directories", [("train", "test"), ("train", "val"), ("monday", "tuesday")])
def test_missing_image_is_not_replaced_by_another_directorys(tmp_path, format_name, directories):
    write_split_directories(tmp_path, format_name, directories)
    (tmp_path / directories[0] / "0.jpg").unlink()
    dataset = load_dataset(tmp_path)
    assert sum(map(len, dataset.splits.values())) == 3
    [error] = dataset.errors
    assert f"/{directories[0]}/" in error.locations[0]


def test_unrelated_files_are_not_errors(tmp_path, format_name):
    files = {"preview.jpg": None, "README.txt": "Hello", "out.json": "", "notes.json": {"categories": []}}
    files |= {"val_detections.json": '{"source": "a"}\n{"source": "b"}\n', "results.csv": "epoch,map\n1,0.5\n"}
    dataset = load_dataset(write_files(write_split_directories(tmp_path, format_name), files))
    assert (dataset.format, sorted(dataset.splits), dataset.errors) == (format_name, ["test", "train", "val"], [])


def test_many_directories_with_the_same_file_names(tmp_path, format_name):
    write_split_directories(tmp_path, format_name, [f"camera{index}" for index in range(12)])
    (tmp_path / "camera3/0.jpg").unlink()
    dataset = load_dataset(tmp_path)
    assert (len(dataset.samples()), len(list_objects(dataset))) == (23, 23)
    assert ["/camera3/" in location for error in dataset.errors for location in error.locations] == [True]


@pytest.mark.parametrize("damage", ["truncate", "empty", "delete_labels", "delete_images", "delete_all"])
@pytest.mark.parametrize("directory", ["train", "valid"])
def test_damaged_split_is_never_replaced(tmp_path, format_name, directory, damage):
    data = write_split_directories(tmp_path / "data", format_name)
    for path in list((data / directory).iterdir()):
        is_image = path.suffix == ".jpg"
        if damage == "delete_all" or damage == ("delete_images" if is_image else "delete_labels"):
            path.unlink()
        elif damage in ("truncate", "empty") and not is_image and path.name != "classes.txt":
            path.write_bytes(path.read_bytes()[: 7 if damage == "truncate" else 0])
    assert f"/{directory}" in format_problems(load_dataset(data)).partition("error")[2]
    with pytest.raises(InputError, match=f"/{directory}"):
        load_training_data([data])
    with pytest.raises(InputError, match=f"/{directory}"):
        convert_dataset(data, "coco", tmp_path / "out")
    if directory == "valid":
        for source in (data, load_dataset(data)):
            with pytest.raises(InputError, match="/valid"):
                evaluate(source, predictions=write_test_file(tmp_path / "none.json", "[]"))


def test_training_ignores_a_damaged_test_split_but_not_its_copies(tmp_path, format_name):
    write_split_directories(tmp_path, format_name, names=("0.jpg", "1.jpg", "2.jpg"))
    shutil.copy(tmp_path / "test/0.jpg", tmp_path / "train/1.jpg")
    for path in (*list_annotation_files(tmp_path / "test"), tmp_path / "test/1.jpg"):
        path.write_text("{")
    data = load_training_data([tmp_path])
    assert [sample.path[-11:] for sample in data.train] == ["train/0.jpg", "train/2.jpg"]
    assert [problem.severity for problem in data.problems] == ["repair"]


def test_round_trip_keeps_boxes_classes_and_splits(tmp_path, format_name):
    if format_name not in WRITABLE_FORMATS:
        with pytest.raises(ValueError, match="cannot write"):
            convert_dataset(tmp_path, format_name, tmp_path / "out")
        return
    expected = load_dataset(write_shapes_dataset(tmp_path / "in", 4, 2, class_names=("a & <b>", "猫: no")))
    actual = load_dataset(convert_dataset(expected, format_name, tmp_path / "out"))
    assert (actual.format, actual.classes, actual.problems) == (format_name, expected.classes, [])
    for split, samples in expected.splits.items():
        for expected_sample, sample in zip(samples, actual.splits[split], strict=True):
            assert np.allclose(sample.boxes, expected_sample.boxes, atol=1e-3)
            assert sample.class_ids.tolist() == expected_sample.class_ids.tolist()
