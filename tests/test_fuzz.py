"""Seeded mutations of every file that lookonce parses. Set FUZZ_ROUNDS for a longer run."""

import json
import multiprocessing
import os
import random
import re

import pytest

from lookonce import LookonceError, evaluate, load_dataset
from lookonce.core.metadata import ModelMetadata
from lookonce.datasets.formats.registry import FORMATS
from lookonce.datasets.validation import check_dataset
from lookonce.models.darknet.config import parse_config
from tests.datasets.support import ANNOTATION_BUILDERS, VOC_XML, YOLO_ROW, make_cvat, write_files
from tests.helpers import write_test_file

ROUND_COUNT = int(os.environ.get("FUZZ_ROUNDS", 200))
TOKENS = [
    *[b"", b"0", b"-1", b"nan", b"NaN", b"inf", b"1e999", b"1e-300", b"2147483647", b"9" * 5000, b"a" * 5000],
    *[b"null", b"true", b"[]", b"{}", b'""', b"[" * 3000, b"<a>" * 3000, b"*a", b"&a", b"\\ud800", b"\\u0000"],
    *[b"\0", b"\xff", b"\n", b".", b",", b":", b"../", "²".encode()],
]
DETECTION_LINE = {"source": "a.jpg", "detections": [{"box": [1, 2, 30, 40], "score": 0.5, "label": "dog"}]}
COCO_RESULT = {"image_id": "a", "category_id": "dog", "bbox": [1, 2, 30, 40], "score": 0.5}
LABEL_FILES = {"a.txt": f"0 {YOLO_ROW}", "a.lst": "a.jpg", "a.names": "dog"}
CVAT_SHAPES = '<polygon label="a" points="1,2;30,40" group_id="1"/><ellipse label="a" cx="9" cy="9" rx="5" ry="4"/>'
CVAT_TRACK = '<annotations><track label="a"><box frame="0" xtl="1" ytl="2" xbr="30" ybr="40"/></track></annotations>'
DARKNET_CONFIG = """[net]
width=32
height=32
channels=3
[convolutional]
batch_normalize=1
filters=4
size=3
stride=2
pad=1
activation=leaky
[maxpool]
size=2
stride=2
[local]
filters=2
size=3
stride=1
pad=1
activation=leaky
[dropout]
probability=.5
[connected]
output=48
activation=linear
[detection]
classes=2
coords=4
side=2
num=2
sqrt=1
"""


def read_dataset(path):
    check_dataset(load_dataset(path.parent))


def read_predictions(path):
    for metric in ("voc12", "coco"):
        evaluate(path.parent, predictions=path, metric=metric).to_dict()


def read_darknet_config(path):
    parse_config(path.read_text(errors="replace"), path)


def read_metadata(path):
    ModelMetadata.from_properties({"lookonce": path.read_text(errors="replace")}, path)


# The function that reads each case, and its files. The first file is mutated.
CASES = {name: (read_dataset, ANNOTATION_BUILDERS[name](["a.jpg"])) for name in FORMATS} | {
    "yolo-polygon": (read_dataset, {"a.txt": "1 0.1 0.2 0.5 0.2 0.3 0.7\n"}),
    "yolo-pose": (read_dataset, {"a.txt": f"0 {YOLO_ROW} 0.3 0.4 1 0.2 0.6 1 0.4 0.4 1 0 0 0\n"}),
    "classes.txt": (read_dataset, {"classes.txt": "cat\n\ndog\n", "a.txt": f"2 {YOLO_ROW}"}),
    "voc-list": (read_dataset, {"train.txt": "images/a.jpg\n", "a.xml": VOC_XML}),
    "unterminated-csv": (read_dataset, {"a.csv": "file;split;class;x1;y1;x2;y2\na.jpg;val;dog;1;2;30;40"}),
    "cvat-track": (read_dataset, {"annotations.xml": CVAT_TRACK, "frame_000000.jpg": None}),
    "cvat-shapes": (read_dataset, {"annotations.xml": make_cvat(["a.jpg"], CVAT_SHAPES)}),
    "data.yaml": (read_dataset, {"data.yaml": "path: here\ntrain: .\nval: [a.lst]\nnames:\n  0: dog\n"} | LABEL_FILES),
    "obj.data": (read_dataset, {"obj.data": "train = data/a.lst\nnames = a.names\n"} | LABEL_FILES),
    "detection-lines": (read_predictions, {"lines.json": DETECTION_LINE, "a.xml": VOC_XML}),
    "coco-results": (read_predictions, {"results.json": [COCO_RESULT], "a.xml": VOC_XML}),
    "darknet-config": (read_darknet_config, {"a.cfg": DARKNET_CONFIG}),
    "metadata": (
        read_metadata,
        {"a": json.dumps({"format_version": 1, "architecture": "a", "classes": ["a"], "size": 64})},
    ),
}


def count_refusals(case_name, directory):
    """Return how many mutations raise a LookonceError. Any other exception propagates."""
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    read_file, files = CASES[case_name]
    directory = directory / "a/b/c"  # a mutated "../" must stay within the test's own files
    path = write_files(directory, files | {"a.jpg": None}) / next(iter(files))
    read_file(path)
    original_tokens = re.findall(rb"[\w.]+|\W", path.read_bytes())
    rng = random.Random(0)
    refusal_count = 0
    for _ in range(ROUND_COUNT):
        tokens = original_tokens.copy()
        for _ in range(rng.randint(1, 3)):
            tokens[rng.randrange(len(tokens))] = rng.choice(rng.choice([TOKENS, tokens]))
        try:
            read_file(write_test_file(path, b"".join(tokens)))
        except LookonceError:
            refusal_count += 1
    return refusal_count


@pytest.fixture(scope="module")
def worker_pool():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        yield pool


@pytest.mark.parametrize("case_name", CASES)
def test_every_input_gives_a_result_or_a_clear_error(worker_pool, tmp_path, case_name):
    pytest.importorskip("resource")
    refusal_count = worker_pool.apply_async(count_refusals, (case_name, tmp_path)).get(timeout=60 + ROUND_COUNT / 20)
    assert 0 < refusal_count < ROUND_COUNT
