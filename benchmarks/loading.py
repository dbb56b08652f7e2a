"""How the time of `load_dataset` grows with the number of images, on synthetic data with 7 boxes per image.

The images are in directories of 100, which all use the same file names, as the frames of many videos do.
"""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from measurement import print_table_header, print_table_row
from PIL import Image

from lookonce import load_dataset

IMAGE_COUNTS = (1_000, 10_000, 100_000)
DIRECTORY_SIZE = 100
BOXES_PER_IMAGE = 7
WIDTH = 640
HEIGHT = 480


def write_images(root: Path, image_count: int) -> list[str]:
    """Write blank images as hard links, and return their relative paths."""
    names = [f"video{index // DIRECTORY_SIZE}/{index % DIRECTORY_SIZE}.jpg" for index in range(image_count)]
    for index, name in enumerate(names):
        if index % DIRECTORY_SIZE == 0:
            (root / name).parent.mkdir()
            Image.new("RGB", (WIDTH, HEIGHT)).save(original_path := root / name)
        else:
            (root / name).hardlink_to(original_path)
    return names


def write_annotations(root: Path, names: list[str], format_name: str) -> None:
    """Write one format. Loading prefers COCO to bare YOLO files, and VOC to both."""
    boxes = np.random.default_rng(0).integers(8, 240, (len(names), BOXES_PER_IMAGE, 4)).tolist()
    if format_name == "coco":
        images = [{"id": index, "file_name": name} for index, name in enumerate(names)]
        annotations = [
            {"image_id": index, "category_id": 1, "bbox": box} for index, rows in enumerate(boxes) for box in rows
        ]
        document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "car"}]}
        (root / "labels.json").write_text(json.dumps(document))
        return
    for name, rows in zip(names, boxes, strict=True):
        if format_name == "yolo":
            lines = [
                f"0 {(x + w / 2) / WIDTH:.6f} {(y + h / 2) / HEIGHT:.6f} {w / WIDTH:.6f} {h / HEIGHT:.6f}"
                for x, y, w, h in rows
            ]
            (root / name).with_suffix(".txt").write_text("\n".join(lines))
        else:
            corners = [
                f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>" for x, y, w, h in rows
            ]
            objects = "".join(f"<object><name>car</name><bndbox>{text}</bndbox></object>" for text in corners)
            (root / name).with_suffix(".xml").write_text(f"<annotation>{objects}</annotation>")


def main() -> None:
    print_table_header("Images", "YOLO, µs per image", "COCO", "VOC")
    for image_count in IMAGE_COUNTS:
        with tempfile.TemporaryDirectory() as directory:
            names = write_images(Path(directory), image_count)
            microseconds = []
            for format_name in ("yolo", "coco", "voc"):
                write_annotations(Path(directory), names, format_name)
                start_time = time.process_time()
                dataset = load_dataset(directory)
                microseconds.append(round(1e6 * (time.process_time() - start_time) / image_count))
                assert (dataset.format, len(dataset.samples())) == (format_name, image_count)
        print_table_row(image_count, *microseconds)


if __name__ == "__main__":
    main()
