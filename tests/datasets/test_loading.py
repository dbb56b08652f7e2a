"""Public datasets and reported cases, from ../shared."""

import pytest

from lookonce import load_dataset
from tests.datasets.support import format_problems, list_objects, list_splits
from tests.helpers import require_shared_case, require_shared_data

CAT = ("cat", [6, 4, 210, 156])
PERSON = ("person", [4.8, 7.2, 113.6, 159.2])


@pytest.mark.parametrize(
    ("name", "format_name", "split", "image_count", "box_count"),
    [
        ("bccd", "voc", "train", 205, 2805),
        ("voc", "voc", "test", 496, None),
        ("raccoon", "csv", "train", 160, 173),
        ("coco", "coco", "val", 79, None),
        ("coco-yolo", "yolo", "val", 128, None),
    ],
)
def test_public_datasets(name, format_name, split, image_count, box_count):
    dataset = load_dataset(require_shared_data(name))
    assert (dataset.format, len(dataset.splits[split]), dataset.errors) == (format_name, image_count, [])
    actual_count = sum(len(sample.objects) for sample in dataset.splits[split])
    assert actual_count == box_count if box_count else actual_count > image_count


@pytest.mark.parametrize(
    ("case", "expected_objects", "expected_problem"),
    [
        ("classes-per-folder/data", [CAT, PERSON], ""),
        ("blank-line-in-names/data", [CAT], ""),
        ("pose-rows/xy", [PERSON], ""),
        ("pose-rows/xyv", [PERSON], ""),
        ("darknet-split-lists/data", [CAT, PERSON], ""),
        ("repeated-rows/data", [CAT], "repeated"),
        ("percent-encoded-label/data", [PERSON, CAT], "caf%C3%A9%201.txt"),
        ("exif-stored-frame/data", [CAT], "EXIF"),
        ("resized-after-labelling/data", [CAT], "scaled"),
        ("labelme-json/data", [CAT], ""),
        ("unused-parent-category/data", [CAT], "pets"),
        ("all-crowd/data", [CAT, ("person", [5, 7, 114, 159])], "crowds"),
    ],
)
def test_reported_cases(case, expected_objects, expected_problem):
    dataset = load_dataset(require_shared_case(case))
    assert list_objects(dataset) == expected_objects
    assert expected_problem in format_problems(dataset)
    assert len(dataset.problems) == bool(expected_problem)


def test_darknet_lists_case():
    splits = list_splits(load_dataset(require_shared_case("darknet-split-lists/data")))
    assert splits == {"train": ["obj_train_data/a.jpg"], "val": ["obj_valid_data/b.jpg"]}
