"""LabelMe, CVAT, Label Studio and CreateML. The documents have the structure of those tools' exports."""

import pytest

from lookonce import load_dataset
from tests.datasets.support import (
    BOX,
    format_problems,
    list_objects,
    list_splits,
    load_files,
    make_createml,
    make_cvat,
    make_label_studio_task,
    make_labelme,
    write_files,
)

POLYGON = {"shape_type": "polygon", "group_id": 0}


@pytest.mark.parametrize(
    "shapes",
    [
        [{"points": [[50, 20], [10, 60]]}],
        [{"points": [[10, 20], [50, 20], [50, 60], [10, 60]]}],
        [{"shape_type": "circle", "points": [[30, 40], [42, 56]]}],
        [POLYGON | {"points": [[10, 20], [20, 20], [20, 30]]}, POLYGON | {"points": [[40, 50], [50, 50], [50, 60]]}],
        [{}, {"shape_type": "point", "label": "nose", "points": [[1, 1]]}],
    ],
)
def test_labelme_shapes(tmp_path, shapes):
    assert list_objects(load_files(tmp_path, {"a.json": make_labelme("..\\a.jpg", shapes)})) == [("dog", BOX)]


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="dog" xtl="10" ytl="20" xbr="50" ybr="60" rotation="90"/><tag label="night"/>',
        '<polygon label="dog" points="10,20;50,20;30,60"/>',
        '<ellipse label="dog" cx="30" cy="40" rx="20" ry="20" rotation="30"/>',
        '<mask label="dog" rle="0, 1600" left="10" top="20" width="40" height="40"/>',
    ],
)
def test_cvat_shapes(tmp_path, shape):
    assert list_objects(load_files(tmp_path, {"annotations.xml": make_cvat(["a.jpg"], shape)})) == [("dog", BOX)]


def test_cvat_subsets(tmp_path):
    xml = make_cvat(["a.jpg", "a.jpg"]).replace('id="0"', 'subset="Train"', 1).replace('id="0"', 'subset="Validation"')
    write_files(tmp_path, {"annotations.xml": xml, "images/Train/a.jpg": None, "images/Validation/a.jpg": None})
    assert list_splits(load_dataset(tmp_path)) == {"train": ["images/Train/a.jpg"], "val": ["images/Validation/a.jpg"]}


def test_cvat_tracks(tmp_path):
    boxes = "".join(f'<box frame="{n}" outside="{n}" xtl="10" ytl="20" xbr="50" ybr="60"/>' for n in (0, 1))
    files = {"annotations.xml": f'<annotations><track id="0" label="dog">{boxes}</track></annotations>'}
    dataset = load_dataset(write_files(tmp_path, files | {f"images/frame_00000{n}.PNG": None for n in (0, 1)}))
    assert [sample.boxes.tolist() for sample in dataset.samples()] == [[BOX], []]


@pytest.mark.parametrize(
    "task",
    [
        make_label_studio_task("/data/upload/1/0a1b2c3d-my_dog.jpg"),
        make_label_studio_task("/data/local-files/?d=photos%5Cmy%20dog.jpg"),
        make_label_studio_task("https://example.com/my%20dog.jpg?token=a.b"),
        make_label_studio_task("my dog.jpg", x=50, rotation=90),
        make_label_studio_task("my dog.jpg", points=[[10, 25], [50, 25], [30, 75]]),
        {"img": "my dog.jpg", "label": [{"x": 10, "y": 25, "width": 40, "height": 50, "rectanglelabels": ["dog"]}]},
    ],
)
def test_label_studio_tasks(tmp_path, task):
    dataset = load_dataset(write_files(tmp_path, {"project-1.json": [task], "my dog.jpg": None}))
    assert (list_objects(dataset), dataset.problems) == ([("dog", BOX)], [])


def test_label_studio_uses_only_submitted_annotations(tmp_path):
    corrected, skipped, predicted = (make_label_studio_task(name) for name in ("a.jpg", "b.jpg", "c.jpg"))
    corrected["annotations"] = make_label_studio_task("a.jpg", x=0)["annotations"] + corrected["annotations"]
    skipped["annotations"][0]["was_cancelled"] = True
    predicted["predictions"] = predicted.pop("annotations")
    dataset = load_files(tmp_path, {"export.json": [corrected, skipped, predicted], "b.jpg": None, "c.jpg": None})
    assert (list_objects(dataset), list_splits(dataset)) == ([("dog", BOX)], {"all": ["a.jpg"]})
    assert "not annotated" in format_problems(dataset)


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": make_labelme("a.jpg"), "b.json": make_labelme("b.jpg", [{}, {"points": [[1, None]]}])},
        {"a.json": make_createml(["a.jpg"]), "b.json": '[{"image": "b.jpg", "annot'},
        {"labels.json": [*make_createml(["a.jpg"]), {"image": "b.jpg", "annotations": [{"label": "dog"}]}]},
        {"labels.json": [make_label_studio_task("a.jpg"), make_label_studio_task("b.jpg", width=None)]},
        {"annotations.xml": make_cvat(["b.jpg", "a.jpg"]).replace('xtl="10"', 'xtl="ten"', 1)},
    ],
)
def test_malformed_annotation_excludes_its_image(tmp_path, files):
    dataset = load_files(tmp_path, files | {"b.jpg": None})
    assert list_splits(dataset) == {"all": ["a.jpg"]}
    assert "b.j" in dataset.errors[0].locations[0]
