"""Test data builders and utilities that several test packages use."""

import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from lookonce.core.detections import Detections

REPOSITORY_ROOT = Path(__file__).parent.parent
PHOTOS_DIRECTORY = REPOSITORY_ROOT / "tests" / "photos"
CAT_PATH = PHOTOS_DIRECTORY / "chelsea.png"
ASTRONAUT_PATH = PHOTOS_DIRECTORY / "astronaut.png"
CLI_COMMAND = [sys.executable, "-m", "lookonce"]
HTML_INJECTION = "<img src=x onerror=alert(1)>"


def require_shared_data(name):
    """Return the path of ../shared/data/`name`, or skip the test."""
    return _require_shared_path(f"data/{name}")


def require_shared_case(name):
    """Return the path of ../shared/cases/`name`, or skip the test."""
    return _require_shared_path(f"cases/{name}")


def _require_shared_path(relative_path):
    path = REPOSITORY_ROOT.parent / "shared" / relative_path
    if not path.exists():
        pytest.skip(f"needs ../shared/{relative_path}")
    return path


def require_program(name):
    """Return the path of the executable `name`, or skip the test."""
    return shutil.which(name) or pytest.skip(f"needs the program {name}")


def wait_until(predicate, timeout=30):
    """Poll `predicate` and return its first truthy value. Fail the test after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.02)
    return value


def read_pixels(path):
    """Decode an image with Pillow, as RGB (H, W, 3)."""
    return np.array(Image.open(path).convert("RGB"))


def write_test_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_blank_image(path, size=(100, 80), color="gray"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, color).save(path)
    return path


def generate_random_boxes(rng, box_count, extent=100):
    """Return (box_count, 4) as (x0, y0, x1, y1), with x0 and y0 below `extent`."""
    top_left = rng.uniform(0, extent, (box_count, 2))
    return np.hstack([top_left, top_left + rng.uniform(1, extent / 2, (box_count, 2))])


def make_detections(boxes, scores, class_ids=None):
    """Return Detections of the classes "a" and "b"."""
    class_ids = np.zeros(len(scores), int) if class_ids is None else np.array(class_ids)
    return Detections(np.array(boxes, np.float32).reshape(-1, 4), np.array(scores, np.float32), class_ids, ["a", "b"])


def make_voc_xml(objects, size=(100, 80), filename=""):
    """Return a VOC annotation. Each object is (name, x0, y0, x1, y1), with 1-based coordinates."""
    object_elements = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0}</xmin><ymin>{y0}</ymin><xmax>{x1}</xmax><ymax>{y1}</ymax>"
        "</bndbox></object>"
        for name, x0, y0, x1, y1 in objects
    )
    header = f"<filename>{filename}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{header}{object_elements}</annotation>"


def write_shapes_dataset(root, train_count=12, val_count=4, class_names=("red", "blue"), seed=0):
    """Write a YOLO dataset of 96x96 noise images, each with one red or blue rectangle."""
    rng = np.random.default_rng(seed)
    for split, image_count in (("train", train_count), ("val", val_count)):
        for index in range(image_count):
            pixels = rng.integers(90, 140, (96, 96, 3), np.uint8)
            x, y = rng.integers(0, 48, 2)
            width, height = rng.integers(24, 48, 2)
            class_id = index % len(class_names)
            pixels[y : y + height, x : x + width] = ((230, 20, 20), (20, 20, 230))[class_id]
            (root / "images" / split).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(root / "images" / split / f"{index}.jpg")
            row = f"{class_id} {(x + width / 2) / 96} {(y + height / 2) / 96} {width / 96} {height / 96}\n"
            write_test_file(root / "labels" / split / f"{index}.txt", row)
    write_test_file(root / "classes.txt", "\n".join(class_names))
    return root


def snapshot_directory(directory):
    """Return the bytes of every file below `directory`, by path."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
