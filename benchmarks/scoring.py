"""`lookonce eval` on synthetic files of growing size, as a whole command. --pycocotools adds that scorer (90 s)."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measurement import LOOKONCE_COMMAND, measure_command, print_table_header, print_table_row
from PIL import Image

SIZES = ((5_000, 100), (25_000, 20), (100_000, 20))  # images, and detections per image
OBJECTS_PER_IMAGE = 7
CLASS_COUNT = 80
PYCOCOTOOLS_SCRIPT = """
import sys
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
annotations = COCO(sys.argv[1])
evaluator = COCOeval(annotations, annotations.loadRes(sys.argv[2]), "bbox")
evaluator.evaluate()
evaluator.accumulate()
evaluator.summarize()
print(evaluator.stats[0])
"""


def write_inputs(directory: Path, image_count: int, detections_per_image: int) -> tuple[Path, Path]:
    """Write annotations and results, with COCO's density. A third of the detections are near an object."""
    rng = np.random.default_rng(0)
    for index in range(image_count):
        if index % 10_000 == 0:  # file systems limit the number of links to one file
            Image.new("RGB", (640, 480)).save(original_path := directory / f"{index}.jpg")
        else:
            (directory / f"{index}.jpg").hardlink_to(original_path)
    boxes = rng.uniform(8, 240, (image_count * OBJECTS_PER_IMAGE, 4)).round(2)
    class_ids = rng.integers(1, CLASS_COUNT + 1, len(boxes))
    annotations = [
        {"id": index + 1, "image_id": index // OBJECTS_PER_IMAGE, "category_id": class_id}
        | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0}
        for index, (box, class_id) in enumerate(zip(boxes.tolist(), class_ids.tolist(), strict=True))
    ]
    images = [{"id": index, "file_name": f"{index}.jpg", "width": 640, "height": 480} for index in range(image_count)]
    categories = [{"id": class_id, "name": f"class {class_id}"} for class_id in range(1, CLASS_COUNT + 1)]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}

    image_ids = np.arange(image_count).repeat(detections_per_image)
    count = len(image_ids)
    targets = image_ids * OBJECTS_PER_IMAGE + rng.integers(0, OBJECTS_PER_IMAGE, count)
    is_near = rng.random(count) < 1 / 3
    near_boxes = boxes[targets] * rng.normal(1, 0.1, (count, 4))
    predicted_boxes = np.where(is_near[:, None], near_boxes, rng.uniform(8, 240, (count, 4))).round(2)
    predicted_ids = np.where(is_near, class_ids[targets], rng.integers(1, CLASS_COUNT + 1, count))
    scores = (rng.random(count) * (0.5 + is_near / 2)).round(5)
    rows = zip(image_ids.tolist(), predicted_ids.tolist(), predicted_boxes.tolist(), scores.tolist(), strict=True)
    results = [dict(zip(("image_id", "category_id", "bbox", "score"), row, strict=True)) for row in rows]
    (directory / "val.json").write_text(json.dumps(document))
    (directory / "results.json").write_text(json.dumps(results))
    return directory / "val.json", directory / "results.json"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pycocotools", action="store_true", help="compare on the smallest size, and run only that")
    args = parser.parse_args()
    print_table_header("Scorer", "Images", "Detections", "Seconds", "Peak MB", "AP")
    for image_count, detections_per_image in SIZES[:1] if args.pycocotools else SIZES:
        with tempfile.TemporaryDirectory() as directory:
            annotation_path, results_path = write_inputs(Path(directory), image_count, detections_per_image)
            commands = {
                "lookonce": [*LOOKONCE_COMMAND, "eval", annotation_path, "--predictions", results_path, "--json", "-"]
            }
            if args.pycocotools:
                commands["pycocotools"] = [sys.executable, "-c", PYCOCOTOOLS_SCRIPT, annotation_path, results_path]
            for name, command in commands.items():
                measurement = measure_command(command)
                output = measurement.stdout
                ap = json.loads(output)["map"] if name == "lookonce" else float(output.split()[-1])
                print_table_row(
                    name,
                    image_count,
                    image_count * detections_per_image,
                    measurement.milliseconds / 1000,
                    round(measurement.megabytes),
                    f"{ap:.8f}",
                )


if __name__ == "__main__":
    main()
