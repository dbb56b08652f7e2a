"""Repairs and refusals that apply to every format: coordinate frames, units and class names."""

import numpy as np
import pytest
from PIL import Image, ImageOps

from lookonce import load_dataset
from lookonce.core.boxes import convert_xyxy_to_cxcywh, convert_xyxy_to_xywh
from lookonce.core.errors import InputError
from lookonce.datasets.conversion import convert_dataset
from lookonce.datasets.misspellings import find_misspellings
from tests.datasets.support import (
    BOX,
    CSV_HEADER,
    YOLO_ROW,
    format_problems,
    list_objects,
    load_files,
    make_coco,
    write_files,
    write_flat_dataset,
)
from tests.helpers import make_voc_xml, write_blank_image


def write_oriented_image(path, orientation, box=(0, 0, 1, 1)):
    """Store 80 x 100 pixels with `box` in white, and return that box in the upright image, according to Pillow."""
    image = Image.new("L", (80, 100))
    image.paste(255, box)
    exif = Image.Exif()
    exif[0x0112] = orientation
    image.save(path, exif=exif)
    return list(ImageOps.exif_transpose(Image.open(path)).getbbox())


def test_repair_is_reported_once_with_a_count(tmp_path):
    dataset = load_files(tmp_path, {"a.xml": make_voc_xml([("dog", -5, y, 150, 60) for y in (21, 22, 23)])})
    assert list_objects(dataset) == [("dog", [0, y, 100, 60]) for y in (20, 21, 22)]
    assert [(problem.count, len(problem.locations)) for problem in dataset.problems] == [(3, 1)]


def test_fractions_refer_to_the_upright_image(tmp_path):
    write_oriented_image(tmp_path / "a.jpg", 6)
    assert list_objects(load_dataset(write_files(tmp_path, {"a.txt": f"0 {YOLO_ROW}"}))) == [("0", BOX)]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("scale", [1, 3])
def test_boxes_on_stored_pixels_are_rotated(tmp_path, orientation, scale):
    expected_box = write_oriented_image(tmp_path / "a.png", orientation, (10, 30, 40, 95))
    document = make_coco(["a.png"], (80 * scale, 100 * scale), bbox=[value * scale for value in (10, 30, 30, 65)])
    dataset = load_dataset(write_files(tmp_path, {"labels.json": document}))
    assert list_objects(dataset) == [("dog", expected_box)]
    assert "EXIF" in format_problems(dataset)


@pytest.mark.parametrize("width", [40, 85])
def test_swapped_size_beside_upright_boxes_changes_no_box(tmp_path, width):
    write_oriented_image(tmp_path / "a.png", 6)
    write_files(tmp_path, {"labels.json": make_coco(["a.png"], (80, 100), bbox=[10, 20, width, 40])})
    assert list_objects(load_dataset(tmp_path)) == [("dog", [10, 20, 10 + width, 60])]


def test_small_boxes_follow_the_other_resized_images(tmp_path):
    document = make_coco(["a.jpg", "b.jpg"], (400, 320))
    document["annotations"][1]["bbox"] = [40, 80, 160, 160]
    dataset = load_files(tmp_path, {"labels.json": document, "b.jpg": None})
    assert list_objects(dataset) == [("dog", [2.5, 5, 12.5, 15]), ("dog", BOX)]


@pytest.mark.parametrize("stated_size", [(80, 100), (400, 100)])
def test_boxes_for_another_aspect_ratio_are_refused(tmp_path, stated_size):
    with pytest.raises(InputError, match="a.jpg.*aspect ratio"):
        load_files(tmp_path, {"labels.json": make_coco(["a.jpg"], stated_size, bbox=[10, 20, 40, 75])})


@pytest.mark.parametrize(
    "files",
    [
        {"a.xml": make_voc_xml([("dog", 0.1, 0.25, 0.5, 0.75)])},
        {"x.json": make_coco(["a.jpg"], bbox=[0.3, 0.5, 0.9, 1])},
    ],
)
def test_fractions_in_a_pixel_format_are_refused(tmp_path, files):
    with pytest.raises(InputError, match="fractions"):
        load_files(tmp_path, files)


@pytest.mark.parametrize(
    ("format_name", "convert_box", "reason"),
    [
        ("coco", lambda box: [*box[:2] * 400, *(box[2:] - box[:2]) * 400], None),
        ("coco", lambda box: box * 400, "corners"),
        ("coco", lambda box: [*box[:2] * 100, *(box[2:] - box[:2]) * 100], "percentages"),
        ("coco", lambda box: [*box[:2] * 1600, *(box[2:] - box[:2]) * 1600], "far outside"),
        ("yolo", lambda box: [*(box[:2] + box[2:]) / 2, *box[2:] - box[:2]], None),
        ("yolo", lambda box: box, "corners"),
        ("yolo", lambda box: [*box[:2], *box[2:] - box[:2]], "like .x0, y0, width"),
        ("coco", lambda box: [*(box[:2] + box[2:]) * 200, *(box[2:] - box[:2]) * 400], "like .center"),
        ("csv", lambda box: box * 400, None),
        ("csv", lambda box: [*box[:2] * 400, *(box[2:] - box[:2]) * 400], "like .x0, y0, width"),
    ],
)
@pytest.mark.parametrize(("image_count", "boxes_per_image"), [(20, 1), (1, 20)])
def test_systematic_unit_errors_are_refused(tmp_path, format_name, convert_box, reason, image_count, boxes_per_image):
    boxes = np.sort(np.random.default_rng(0).random((image_count * boxes_per_image, 2, 2)), axis=1).reshape(-1, 4)
    names = [write_blank_image(tmp_path / f"{index}.png", (400, 400)).name for index in range(image_count)]
    rows = [(index // boxes_per_image, list(map(float, convert_box(box)))) for index, box in enumerate(boxes)]
    annotations = [{"image_id": index, "category_id": 7, "bbox": box} for index, box in rows]
    csv_rows = [f"{names[index]},400,400,dog,{','.join(map(str, box))}\n" for index, box in rows]
    yolo_rows = [" ".join(map(str, [0, *box])) for _, box in rows]
    files = {
        "coco": {"labels.json": make_coco(names, (400, 400)) | {"annotations": annotations}},
        "csv": {"labels.csv": "".join([CSV_HEADER, "\n", *csv_rows])},
        "yolo": {f"{n}.txt": "\n".join(yolo_rows[n * boxes_per_image :][:boxes_per_image]) for n in range(image_count)},
    }
    write_files(tmp_path, files[format_name])
    if reason is None:
        assert np.allclose([box for _, box in list_objects(load_dataset(tmp_path))], boxes * 400, atol=1e-3)
    else:
        with pytest.raises(InputError, match=reason):
            load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("boxes", "has_note"),
    [
        ([(-0.2, 0.1, 0.6, 0.9), (0.1, -0.2, 0.9, 0.6)], True),
        ([(0.6, 0.4, 1.1 + index / 100, 0.7) for index in range(8)], True),
        ([(0.5, 0.5, 1.3, 0.9), (0.4, 0.6, 0.9, 1.3)], True),
        ([(-0.2, 0.2, 1.3, 0.9 - index / 100) for index in range(8)], False),
        ([(1.1, 0.1 * index, 1.2, 0.5) for index in range(3)] + [(0, 0, 0.5, 0.5)] * 5, False),
    ],
)
def test_boxes_that_overhang_are_clipped(tmp_path, boxes, has_note):
    notes = []
    for format_name in ("yolo", "coco"):
        root = write_files(tmp_path / format_name, {f"{index}.jpg": None for index in range(len(boxes))})
        corners = np.array(boxes)
        if format_name == "yolo":
            rows = convert_xyxy_to_cxcywh(corners)
            write_files(root, {f"{index}.txt": " ".join(map(str, [0, *row])) for index, row in enumerate(rows)})
        else:
            document = make_coco([f"{index}.jpg" for index in range(len(boxes))])
            for annotation, box in zip(document["annotations"], corners * (100, 80, 100, 80), strict=True):
                annotation["bbox"] = convert_xyxy_to_xywh(box).tolist()
            write_files(root, {"labels.json": document})
        dataset = load_dataset(root)
        expected_boxes = corners[corners[:, 0] < 1].clip(0, 1) * (100, 80, 100, 80)
        assert np.allclose([box for _, box in list_objects(dataset)], expected_boxes)
        notes.append("read as written" in format_problems(dataset))
    assert any(notes) == has_note


def test_one_box_is_clipped_unless_its_area_shows_another_layout(tmp_path):
    dataset = load_files(tmp_path, {"labels.json": make_coco(["a.jpg"], bbox=[40, 30, 90, 70])})
    assert list_objects(dataset) == [("dog", [40, 30, 100, 80])]
    with pytest.raises(InputError, match="corners"):
        load_files(tmp_path, {"labels.json": make_coco(["a.jpg"], bbox=[40, 30, 90, 70], area=2000)})


def test_misspelled_classes_name_their_files(tmp_path):
    images = {"a.jpg": ["person"] * 20, "case.jpg": ["Person"], "typo.jpg": ["persno", "cat"]}
    dataset = load_dataset(write_flat_dataset(tmp_path / "data", images))
    assert (dataset.classes, len(list_objects(dataset))) == (["person"], 21)
    assert [(problem.severity, problem.locations[0][-8:]) for problem in dataset.problems] == [
        ("error", "typo.xml"),
        ("repair", "case.xml"),
    ]
    repaired = load_dataset(convert_dataset(tmp_path / "data", "voc", tmp_path / "out", rename={"persno": "person"}))
    assert (repaired.classes, len(repaired.samples())) == (["cat", "person"], 3)


@pytest.mark.parametrize(
    ("frequent_name", "rare_name", "rare_count", "expected_kind"),
    [
        ("traffic light", "Traffic_Light", 200, "variant"),
        ("dog", "dog.", 200, "variant"),
        ("person", "persn", 1, "typo"),
        ("helmet", "helmets", 2, "typo"),
        ("dog", "dgo", 1, "typo"),
        ("horse", "house", 1, "similar"),
        ("monkey", "donkey", 4, "similar"),
        ("RBC", "WBC", 20, None),
        ("defect_a", "defect_b", 1, None),
        ("speed 30", "speed 80", 1, None),
        ("K", "k", 1, None),
    ],
)
def test_find_misspellings(frequent_name, rare_name, rare_count, expected_kind):
    expected = {rare_name: (frequent_name, expected_kind)} if expected_kind else {}
    assert find_misspellings({frequent_name: 300, rare_name: rare_count}) == expected
