import json

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from lookonce import evaluate
from tests.helpers import generate_random_boxes, require_shared_data, write_blank_image, write_test_file


def assert_equals_pycocotools(annotation_path, results, directory):
    results_path = write_test_file(directory / "results.json", json.dumps(results))
    annotations = COCO(annotation_path)
    annotations.dataset.setdefault("info", {})
    reference = COCOeval(annotations, annotations.loadRes(str(results_path)), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    actual = evaluate(annotation_path, predictions=results_path)
    assert np.allclose(list(actual.coco.values()), reference.stats, atol=1e-6, rtol=0)
    assert np.mean(list(actual.per_class_ap50.values())) == pytest.approx(reference.stats[1])


def generate_results(rng, document, false_positive_count):
    results = [
        {**annotation, "bbox": np.abs(annotation["bbox"] + rng.normal(0, 3, 4).round()).tolist()}
        for annotation in document["annotations"]
        for _ in range(rng.integers(0, 4))
    ]
    for box in generate_random_boxes(rng, false_positive_count):
        image = rng.choice(document["images"])
        category = rng.choice(document["categories"][:3])
        results.append({"image_id": image["id"], "category_id": category["id"], "bbox": box.tolist()})
    keys = ("image_id", "category_id", "bbox")
    return [{key: result[key] for key in keys} | {"score": round(rng.random(), 1)} for result in results]


@pytest.mark.parametrize("seed", range(15))
def test_equals_pycocotools_with_crowds_ties_and_empty_images(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("lookonce.metrics.coco.CLASS_BATCH_SIZE", 1 + seed % 2)
    rng = np.random.default_rng(seed)
    images = [
        {"id": image_id, "file_name": write_blank_image(tmp_path / f"{image_id}.jpg", (200, 200)).name}
        for image_id in rng.permutation(6).tolist()
    ]
    annotations = [
        {
            "id": index + 1,
            "image_id": int(rng.integers(4)),
            "category_id": int(rng.choice([2, 9])),
            "bbox": box.tolist(),  # many extend past the image
            "area": float(box[2] * box[3]),
            "iscrowd": int(rng.random() < 0.15),
        }
        for index, box in enumerate(generate_random_boxes(rng, 40).round())
    ]
    categories = [{"id": category_id, "name": f"c{category_id}"} for category_id in (9, 2, 5)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    results = generate_results(rng, document, 2500 if seed == 0 else 30)  # seed 0 exceeds max_detections
    assert_equals_pycocotools(write_test_file(tmp_path / "val.json", json.dumps(document)), results, tmp_path)


def test_equals_pycocotools_on_val2017(tmp_path):
    [annotation_path] = (require_shared_data("coco") / "annotations").glob("instances*.json")
    results = generate_results(np.random.default_rng(0), json.loads(annotation_path.read_text()), 500)
    assert_equals_pycocotools(annotation_path, results, tmp_path)
