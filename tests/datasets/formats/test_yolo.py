import numpy as np
import pytest

from lookonce import load_dataset
from lookonce.core.errors import InputError
from tests.datasets.support import (
    BOX,
    VOC_XML,
    YOLO_ROW,
    format_problems,
    list_objects,
    list_splits,
    load_files,
    write_files,
)
from tests.helpers import write_shapes_dataset, write_test_file

LABEL = f"0 {YOLO_ROW}"


def write_labeled_images(root, *stems):
    for stem in stems:
        write_files(root, {f"{stem}.jpg": None, f"{stem.replace('images', 'labels')}.txt": LABEL})


@pytest.mark.parametrize(
    "text",
    [
        f"1 {YOLO_ROW}",
        f"\ufeff\r\n1.0\t{YOLO_ROW}  \r\n\r\n",
        "1 0.1 0.25 0.5 0.25 0.3 0.75",
        "1 0,3 0,5 0,4 0,5",
        f"1 {YOLO_ROW} 0.3 0.4 2 0 0 0",
        f"1 {YOLO_ROW} 0.3 0.4 1 0.2 0.6 1 0.4 0.4 1 0 0 0",
        f"1 {YOLO_ROW}\n1 {YOLO_ROW}",
    ],
)
@pytest.mark.parametrize(
    "names",
    [
        {"data.yaml": "names: [cat, no]"},
        {"data.yaml": "names:\n 1: no\n 0: cat"},
        {"classes.txt": "cat\r\nno\r\n\r\n"},
        {"obj.names": "\nno"},
    ],
)
def test_variants_give_the_same_box(tmp_path, text, names):
    assert list_objects(load_files(tmp_path, {"a.txt": text} | names)) == [("no", BOX)]


def test_polygons_are_recognized_row_by_row(tmp_path):
    dataset = load_files(tmp_path, {"a.txt": f"{LABEL}\n1 0.1 0.25 0.5 0.25 0.3 0.75"})
    assert list_objects(dataset) == [("0", BOX), ("1", BOX)]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (f"0.5 {YOLO_ROW}", "whole number"),
        (f"2 {YOLO_ROW}", "past the last"),
        ("0 30 40 40 40", "pixel"),
        ("0 0.5 nan 0.1 0.1", "finite"),
        ("0 1", "4 numbers"),
    ],
)
def test_errors_name_file_line_and_cause(tmp_path, row, reason):
    with pytest.raises(InputError, match=f"a.txt:2: .*{reason}"):
        load_files(tmp_path, {"a.txt": f"{LABEL}\n{row}", "classes.txt": "cat\ndog"})


def test_box_of_a_blank_class_line_is_an_error(tmp_path):
    with pytest.raises(InputError, match="classes.txt:2: this line is empty"):
        load_files(tmp_path, {"a.txt": f"{LABEL}\n1 {YOLO_ROW}", "classes.txt": "cat\n\ndog"})


@pytest.mark.parametrize(
    ("points", "row_count"),
    [
        ("0.2 0.4 0.35 0.4", 1),
        ("0.2 0.4 -1 -1 0.4 0.3 0.2 0.7 0.9 0.9", 1),
        ("0.2 0.4 0.3 0.5 0.4 0.6", 5),
        ("0.2 0.4 0.9 0.4 0.3 0.8", 5),
        ("0.2 0.4", 15),
    ],
)
def test_poses_without_visibility_need_kpt_shape(tmp_path, points, row_count):
    rows = "\n".join(f"{index} {YOLO_ROW} {points}0{index:02}" for index in range(row_count))
    with pytest.raises(InputError, match="a.txt:1: .*poses"):
        load_files(tmp_path, {"a.txt": rows})
    dataset = load_files(tmp_path, {"data.yaml": f"kpt_shape: [3, 2]\nnames: {list(range(row_count))}"})
    assert [box for _, box in list_objects(dataset)] == [BOX] * row_count


@pytest.mark.parametrize("vertex_count", [4, 5, 12, 40])
def test_outlines_at_the_image_center_are_not_poses(tmp_path, vertex_count):
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    points = 0.5 + 0.1 * np.column_stack([np.cos(angles), np.sin(angles)])
    dataset = load_files(tmp_path, {"a.txt": " ".join(map(str, [0, *points.ravel()]))})
    assert np.allclose(dataset.samples()[0].boxes, [[*points.min(0) * (100, 80), *points.max(0) * (100, 80)]])


@pytest.mark.parametrize("task", ["segment", ""])
def test_few_ambiguous_rows_are_polygons(tmp_path, task):
    dataset = load_files(tmp_path, {"a.txt": f"{LABEL} 0.2 0.4", "data.yaml": f"task: {task}\nnames: [a]"})
    assert list_objects(dataset) == [("a", [20, 32, 40, 40])]
    assert ("could be poses" in format_problems(dataset)) == (not task)


def test_conflicting_names_files_are_both_named(tmp_path):
    with pytest.raises(InputError, match="classes.txt.*obj.names"):
        load_files(tmp_path, {"a.txt": LABEL, "classes.txt": "cat\ndog", "obj.names": "dog\ncat"})


def test_background_images_and_edits(tmp_path):
    write_shapes_dataset(tmp_path, 3, 0)
    (tmp_path / "labels/train/0.txt").unlink()
    write_test_file(tmp_path / "labels/train/1.txt", "")
    assert [len(sample.objects) for sample in load_dataset(tmp_path).samples()] == [0, 0, 1]
    write_test_file(tmp_path / "labels/train/2.txt", "")
    with pytest.raises(InputError, match="sought in .*labels/train"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    "stem", ["caf%C3%A9%207", "café 7.jpg", "CAFE\u0301 7", "café_7", "café 007", "gt_café 7", "0a1b2c3d-café_7"]
)
def test_label_files_under_other_naming_conventions(tmp_path, stem):
    files = {"images/café 7.jpg": None, f"labels/{stem}.txt": LABEL}
    assert list_objects(load_dataset(write_files(tmp_path, files))) == [("0", BOX)]


def test_label_file_without_image_is_reported(tmp_path):
    dataset = load_files(tmp_path, {"a.txt": LABEL, "deleted.txt": LABEL, "README.txt": "1 dog", "classes.txt": "dog"})
    assert [str(problem) for problem in dataset.problems] == [f"{tmp_path}/deleted.txt: a label file matches no image"]


def test_label_directory_without_images_is_reported(tmp_path):
    files = {"images/day1/a.jpg": None, "labels/day1/a.txt": LABEL, "labels/day2/b.txt": LABEL, "classes.txt": "dog"}
    problems = load_dataset(write_files(tmp_path, files | {"labels/backup/a.txt": LABEL})).problems
    assert list(map(str, problems)) == [f"{tmp_path}/labels/day2/b.txt: a label file matches no image"]


def test_image_labeled_in_another_format_is_not_background(tmp_path):
    write_labeled_images(tmp_path, "b", "c")
    dataset = load_files(tmp_path, {"a.xml": VOC_XML})
    assert list_splits(dataset) == {"all": ["b.jpg", "c.jpg"]}
    assert "a.xml" in format_problems(dataset)


@pytest.mark.parametrize("template", ["../{}/images", "/home/someone/set/{}/images", "C:\\\\set\\\\{}\\\\images"])
def test_yaml_paths_from_another_machine(tmp_path, template):
    write_labeled_images(tmp_path, "train/images/a", "valid/images/a")
    write_test_file(
        tmp_path / "data.yaml", f'train: "{template.format("train")}"\nval: "{template.format("valid")}"\nnames: [a]'
    )
    assert list_splits(load_dataset(tmp_path)) == {"train": ["train/images/a.jpg"], "val": ["valid/images/a.jpg"]}


def test_empty_yaml_is_an_error(tmp_path):
    with pytest.raises(InputError, match="data.yaml: the file is empty"):
        load_files(tmp_path, {"a.txt": LABEL, "data.yaml": ""})


def test_deeply_nested_yaml_is_refused(tmp_path):
    with pytest.raises(InputError, match="data.yaml: .*nested brackets"):
        load_files(tmp_path, {"a.txt": LABEL, "data.yaml": f"names: [a]\nnotes: {'[' * 99}{']' * 99}"})


def test_yaml_paths_that_were_tried_are_listed(tmp_path):
    with pytest.raises(InputError, match="tried .*nowhere"):
        load_files(tmp_path, {"data.yaml": "train: /far/nowhere\nnames: [a]"})


def test_directory_list_keeps_its_order_and_matches_whole_names(tmp_path):
    write_labeled_images(tmp_path, "day1/10", "day1/2", "day1/sub/1", "day10/a", "day1-b/a", "day2/a")
    write_test_file(tmp_path / "data.yaml", "train: [day2, day1, day2]\nnames: [a]")
    names = [sample.path.removeprefix(f"{tmp_path}/") for sample in load_dataset(tmp_path).samples()]
    assert names == ["day2/a.jpg", "day1/2.jpg", "day1/10.jpg", "day1/sub/1.jpg"]


@pytest.mark.parametrize("test_entry", ["test: images/test", ""])
def test_nested_test_directory_is_not_part_of_train(tmp_path, test_entry):
    write_labeled_images(tmp_path, "images/a", "images/test/b")
    write_test_file(tmp_path / "data.yaml", f"train: images\n{test_entry}\nnames: [a]")
    assert list_splits(load_dataset(tmp_path)) == {"train": ["images/a.jpg"], "test": ["images/test/b.jpg"]}


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"obj.data": "classes = 1\ntrain = data/Train.txt\nValidation = data/Validation.txt\nnames = data/obj.names"},
        {"obj.data": "train = data/Train.txt\nnames = data/obj.names"},
        {"data.yaml": "Train: Train.txt\nValidation: Validation.txt\npath: .\nnames: {0: dog}"},
    ],
)
def test_list_files_define_splits(tmp_path, config):
    write_labeled_images(tmp_path, "obj/a", "obj/b")
    lists = {"Train.txt": "data/obj/a.jpg\r\n", "Validation.txt": "C:\\darknet\\obj\\b.jpg", "obj.names": "dog"}
    dataset = load_dataset(write_files(tmp_path, lists | config))
    assert (list_splits(dataset), dataset.problems) == ({"train": ["obj/a.jpg"], "val": ["obj/b.jpg"]}, [])
    write_test_file(tmp_path / "Validation.txt", "")
    assert "Validation.txt: the list of the split val is empty" in str(load_dataset(tmp_path).split_errors["val"])
