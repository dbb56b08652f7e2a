"""Builders of small datasets, in every format."""

import json
import zlib

import numpy as np
from PIL import Image

from lookonce import load_dataset
from tests.helpers import make_voc_xml, snapshot_directory, write_blank_image, write_test_file

BOX = [10, 20, 50, 60]  # in an image of 100 x 80
YOLO_ROW = "0.3 0.5 0.4 0.5"
CSV_HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax"
VOC_XML = make_voc_xml([("dog", 11, 21, 50, 60)])


def write_files(root, files):
    """Write text, bytes, or a dict or list as JSON. None stands for a unique 100 x 80 image."""
    for name, content in files.items():
        if content is None:
            write_unique_image(root / name, zlib.crc32(f"{root.name}/{name}".encode()))
        else:
            write_test_file(root / name, json.dumps(content) if isinstance(content, dict | list) else content)
    return root


def generate_scene(seed, size=(100, 80)):
    """Return a smooth random image, which resembles no other seed's."""
    pixels = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    return Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC)


def write_unique_image(path, seed, size=(100, 80)):
    path.parent.mkdir(parents=True, exist_ok=True)
    generate_scene(seed, size).save(path)
    return path


def load_files(root, files):
    """Load a.jpg and `files`, and check that loading changes no file."""
    write_blank_image(root / "a.jpg")
    snapshot = snapshot_directory(write_files(root, files))
    try:
        return load_dataset(root)
    finally:
        assert snapshot_directory(root) == snapshot


def list_objects(dataset):
    return [
        (dataset.classes[class_id], box)
        for sample in dataset.samples()
        for class_id, box in zip(sample.class_ids, sample.boxes.round(3).tolist(), strict=True)
    ]


def list_names(samples, root):
    return sorted(sample.path.removeprefix(f"{root}/") for sample in samples)


def list_splits(dataset):
    return {split: list_names(samples, dataset.root) for split, samples in dataset.splits.items()}


def format_problems(dataset):
    return " | ".join(f"{problem.severity}: {problem.message} {problem.locations}" for problem in dataset.problems)


def make_coco(names, size=(100, 80), **annotation):
    """Return a COCO document with one dog at BOX in each image."""
    return {
        "images": [{"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(names)],
        "annotations": [
            {"id": n, "image_id": n, "category_id": 7, "bbox": [10, 20, 40, 40]} | annotation for n in range(len(names))
        ],
        "categories": [{"id": 7, "name": "dog"}],
    }


def make_labelme(name, shapes=({},)):
    rectangle = {"label": "dog", "points": [BOX[:2], BOX[2:]], "shape_type": "rectangle", "group_id": None}
    return {"shapes": [rectangle | shape for shape in shapes], "imagePath": name, "imageWidth": 100, "imageHeight": 80}


def make_cvat(names, shape='<box label="dog" xtl="10" ytl="20" xbr="50" ybr="60"/>'):
    images = "".join(f'<image id="0" name="{name}" width="100" height="80">{shape}</image>' for name in names)
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>{images}</annotations>'


def make_label_studio_task(name, **value):
    value = {"x": 10, "y": 25, "width": 40, "height": 50, "rotation": 0, "rectanglelabels": ["dog"]} | value
    result = {"id": "r1", "original_width": 100, "original_height": 80, "type": "rectanglelabels", "value": value}
    return {"data": {"image": name}, "annotations": [{"result": [result], "was_cancelled": False}]}


def make_createml(names):
    annotation = {"label": "dog", "coordinates": {"x": 30, "y": 40, "width": 40, "height": 40}}
    return [{"image": name, "annotations": [annotation]} for name in names]


def _replace_suffix(name, suffix):
    return name.rpartition(".")[0] + suffix


# For each format in the registry: the annotation files that put one dog at BOX in each of the named images.
ANNOTATION_BUILDERS = {
    "yolo": lambda names: {_replace_suffix(n, ".txt"): f"0 {YOLO_ROW}" for n in names} | {"classes.txt": "dog"},
    "voc": lambda names: {
        _replace_suffix(n, ".xml"): make_voc_xml([("dog", 11, 21, 50, 60)], filename=n) for n in names
    },
    "labelme": lambda names: {_replace_suffix(n, ".json"): make_labelme(n) for n in names},
    "coco": lambda names: {"labels.json": make_coco(names)},
    "cvat": lambda names: {"annotations.xml": make_cvat(names)},
    "label-studio": lambda names: {"labels.json": [make_label_studio_task(name) for name in names]},
    "createml": lambda names: {"labels.json": make_createml(names)},
    "csv": lambda names: {
        "labels.csv": "".join([f"{CSV_HEADER}\n", *(f"{n},100,80,dog,10,20,50,60\n" for n in names)])
    },
}


def write_split_directories(root, format_name, directories=("train", "valid", "test"), names=("0.jpg", "1.jpg")):
    """Write the same image names, with different content, and their annotations into each directory."""
    for directory in directories:
        write_files(root / directory, dict.fromkeys(names) | ANNOTATION_BUILDERS[format_name](names))
    return root


def write_flat_dataset(root, class_names_by_image):
    """Write a VOC dataset with a unique image for each name, and one box for each of its class names."""
    for name, class_names in class_names_by_image.items():
        objects = [(class_name, 11 + offset, 21, 50, 60) for offset, class_name in enumerate(class_names)]
        write_files(root, {name: None, _replace_suffix(name, ".xml"): make_voc_xml(objects)})
    return root
