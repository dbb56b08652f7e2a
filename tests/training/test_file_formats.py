"""Files of earlier releases must open. A new format version adds a directory; none is ever regenerated."""

import hashlib
import json
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from lookonce import Detector, LookonceError, train
from lookonce.core.metadata import FORMAT_VERSION
from lookonce.datasets.fingerprints import compute_digest
from lookonce.datasets.split_record import read_split_record
from lookonce.models import build
from tests.helpers import CAT_PATH, REPOSITORY_ROOT, write_shapes_dataset

DIRECTORIES = [REPOSITORY_ROOT / "tests" / "formats" / f"v{version}" for version in range(1, FORMAT_VERSION + 1)]
each_version = pytest.mark.parametrize("directory", DIRECTORIES, ids=lambda directory: directory.name)


def hash_weight_shapes(architecture):
    with torch.device("meta"):
        shapes = {key: list(tensor.shape) for key, tensor in build(architecture).state_dict().items()}
    return hashlib.sha256(json.dumps(shapes, sort_keys=True).encode()).hexdigest()[:16]


@each_version
@pytest.mark.parametrize("name", ["best.onnx", "best.safetensors"])
def test_models_give_the_same_boxes(directory, name):
    expected = json.loads((directory / "expected.json").read_text())["detections"]
    actual = Detector(directory / name, score=0.001)(CAT_PATH)
    assert expected
    assert actual.labels == [detection["label"] for detection in expected]
    assert np.allclose(actual.boxes, [detection["box"] for detection in expected], atol=0.1)


@each_version
def test_checkpoints_resume(directory, shapes_dataset, tmp_path):
    run = shutil.copytree(directory, tmp_path / "run")
    history = train(shapes_dataset, run, resume=True, epochs=3).history
    assert [row["epoch"] for row in history] == [1, 2, 3]

    tensors = load_file(run / "checkpoint.safetensors")
    assert tensors.keys() == load_file(directory / "checkpoint.safetensors").keys()
    assert {int(tensor) for name, tensor in tensors.items() if name == "steps" or name.endswith("/step")} == {9}


@each_version
def test_networks_keep_the_names_and_shapes_of_their_weights(directory):
    """The large networks cannot be kept as files. If this fails, saved models need a migration."""
    expected = json.loads((directory / "expected.json").read_text())["layouts"]
    assert len(expected) > 4
    assert {architecture: hash_weight_shapes(architecture) for architecture in expected} == expected


def test_a_run_of_the_first_release_keeps_its_holdout_over_restarts(tmp_path, skip_export):
    data = write_shapes_dataset(tmp_path / "data", train_count=13, val_count=0)
    run = shutil.copytree(DIRECTORIES[0], tmp_path / "run")
    for epochs in (3, 4):
        assert train(data, run, resume=True, epochs=epochs).history[-1]["epoch"] == epochs
    assert read_split_record(run / "best.safetensors").val == [compute_digest(str(data / "images/train/6.jpg"))]


def test_a_finished_run_of_the_first_release_refuses_fewer_minutes_than_it_used(shapes_dataset, tmp_path):
    with pytest.raises(LookonceError, match="is finished"):
        train(shapes_dataset, shutil.copytree(DIRECTORIES[0], tmp_path / "run"), resume=True, minutes=0.001)
