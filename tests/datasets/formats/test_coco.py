import json

import pytest

from lookonce import load_dataset
from lookonce.datasets.conversion import convert_dataset
from tests.datasets.support import BOX, format_problems, list_objects, list_splits, load_files, make_coco, write_files

NAN = float("nan")


def test_ids_are_opaque_and_restored(tmp_path):
    document = make_coco(["a.jpg"], image_id="x1")
    document["images"][0]["id"] = "x1"
    categories = [(0, "pets", "none"), (7, "dog", "pets"), (3, "cat", "pets")]
    document["categories"] = [dict(zip(("id", "name", "supercategory"), row, strict=True)) for row in categories]
    dataset = load_files(tmp_path / "valid", {"_annotations.coco.json": document})
    assert (dataset.classes, list_objects(dataset), list(dataset.splits)) == (["cat", "dog"], [("dog", BOX)], ["val"])
    assert "parent category 'pets'" in format_problems(dataset)
    convert_dataset(dataset, "coco", tmp_path / "out")
    [annotation] = json.loads((tmp_path / "out/annotations/instances_val.json").read_text())["annotations"]
    assert [annotation[key] for key in ("image_id", "category_id", "area", "iscrowd")] == ["x1", 7, 1600, 0]


@pytest.mark.parametrize(
    "fields",
    [{"area": NAN}, {"segmentation": [[NAN]], "iscrowd": NAN}, {"bbox": ["10", 20, 40, 40]}, {"category_id": 7.0}],
)
def test_harmless_irregularities_are_accepted(tmp_path, fields):
    dataset = load_files(tmp_path, {"labels.json": make_coco(["a.jpg"], **fields)})
    assert (list_objects(dataset), dataset.problems) == ([("dog", BOX)], [])
    assert dataset.samples()[0].objects[["area", "crowd"]].tolist() == [(1600, False)]


@pytest.mark.parametrize(
    "fields",
    [{"bbox": [NAN, 1, 5, 5]}, {"bbox": None}, {"bbox": [1, 2, 3]}, {"bbox": "1234"}, {"category_id": 99}],
)
def test_malformed_annotation_excludes_its_image(tmp_path, fields):
    document = make_coco(["a.jpg", "b.jpg"])
    document["annotations"].append(document["annotations"][1] | fields)
    dataset = load_files(tmp_path, {"labels.json": document, "b.jpg": None})
    assert list_splits(dataset) == {"all": ["a.jpg"]}
    assert "b.jpg, annotations[2]" in str(dataset.errors[0])


@pytest.mark.parametrize(("val_name", "expected_val"), [("1.jpg", ["train/1.jpg"]), ("0.jpg", None)])
def test_val_may_use_the_train_directory_unless_train_lists_the_image(tmp_path, val_name, expected_val):
    files = {"annotations/train.json": make_coco(["0.jpg"]), "annotations/val.json": make_coco([val_name])}
    dataset = load_dataset(write_files(tmp_path, files | {"train/0.jpg": None, "train/1.jpg": None}))
    assert list_splits(dataset).get("val") == expected_val


def test_truncated_file_without_a_directory_still_declares_its_split(tmp_path):
    content = json.dumps(make_coco(["a.jpg"]))
    dataset = load_files(tmp_path, {"instances_test.json": content, "instances_val.json": content[: len(content) // 2]})
    assert "instances_val.json: cannot be read as JSON" in str(dataset.split_errors["val"])
