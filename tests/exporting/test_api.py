import json
import re
import shutil

import cv2
import numpy as np
import onnxruntime
import pytest

from lookonce import Detector, LookonceError, export
from lookonce.core.boxes import compute_iou
from lookonce.core.model_registry import resolve_model
from lookonce.media.pixels import resize_image
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, REPOSITORY_ROOT, read_pixels, snapshot_directory, write_test_file

MANUAL_TEXT = (REPOSITORY_ROOT / "docs" / "export.md").read_text()
EXPORT_EXAMPLE, ONNX_RUNTIME_EXAMPLE = re.findall(r"```python\n(.*?)```", MANUAL_TEXT, re.DOTALL)


@pytest.fixture(scope="module")
def torch_detector():
    return Detector("dense-n", runtime="torch", score=0.05)


@pytest.fixture(scope="module")
def plain_export(torch_detector, tmp_path_factory):
    return export(torch_detector, tmp_path_factory.mktemp("plain") / "model.onnx")


@pytest.fixture(scope="module")
def nms_export(tmp_path_factory):
    return export("dense-n", tmp_path_factory.mktemp("nms") / "model.onnx", dynamic=True, nms=True, score=0.05)


@pytest.mark.parametrize("input_size", [(352, 352), (384, 224)])
def test_nms_output_equals_torch_detections_for_any_batch_size(nms_export, input_size):
    session = onnxruntime.InferenceSession(nms_export.path)
    class_names = json.loads(session.get_modelmeta().custom_metadata_map["lookonce"])["classes"]
    images = [read_pixels(CAT_PATH), np.full((50, 90, 3), 128, np.uint8), read_pixels(ASTRONAUT_PATH)[:, :400]]
    [rows] = session.run(["detections"], {"images": np.stack([resize_image(image, input_size) for image in images])})
    for index, expected in enumerate(Detector("dense-n", runtime="torch", score=0.05, size=input_size)(images)):
        actual = rows[rows[:, 0] == index]
        assert [class_names[int(class_id)] for class_id in actual[:, 6]] == list(expected.labels)
        scale = np.tile(np.divide((expected.width, expected.height), input_size), 2)
        assert np.allclose(actual[:, 1:5] * scale, expected.boxes, atol=0.05)
        assert np.allclose(actual[:, 5], expected.scores, atol=1e-4)


def test_detector_accepts_export_result(nms_export, plain_export):
    assert Detector(nms_export)(CAT_PATH).labels[0] == "cat"
    assert Detector(plain_export)(CAT_PATH).labels[0] == "cat"


@pytest.mark.parametrize("fixture_name", ["plain_export", "nms_export"])
def test_documented_onnx_runtime_example(fixture_name, request, tmp_path, monkeypatch, capsys):
    shutil.copy(CAT_PATH, tmp_path / "photo.png")
    shutil.copy(request.getfixturevalue(fixture_name), tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(ONNX_RUNTIME_EXAMPLE, {})
    assert capsys.readouterr().out.startswith("cat 0.")


def test_documented_export_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    variables = {}
    exec(EXPORT_EXAMPLE, variables)
    assert variables["detector"](CAT_PATH).labels[0] == "cat"


def test_opencv_runs_file_without_nms(plain_export, torch_detector):
    network = cv2.dnn.readNetFromONNX(str(plain_export.path))
    network.setInput(resize_image(read_pixels(CAT_PATH), torch_detector.size)[None])
    _, scores = network.forward(["boxes", "scores"])
    assert scores.max() == pytest.approx(torch_detector(CAT_PATH).scores[0], abs=1e-3)


def test_int8_file_runs_in_both_runtimes(run_cli, tmp_path, torch_detector, monkeypatch):
    monkeypatch.setattr("lookonce.inference.benchmark.MEASUREMENT_SECONDS", 0.05)
    for image_path, label_row in [(CAT_PATH, "0 0.45 0.5 0.9 1"), (ASTRONAUT_PATH, "1 0.4 0.5 0.7 1")]:
        write_test_file(tmp_path / "data" / "images" / image_path.name, image_path.read_bytes())
        write_test_file(tmp_path / "data" / "labels" / f"{image_path.stem}.txt", label_row)
    write_test_file(tmp_path / "data" / "classes.txt", "cat\nperson\n")
    path = tmp_path / "a.onnx"
    result = run_cli("export", "dense-n", "--out", path, "--int8", "--data", tmp_path / "data")
    assert result.exit_code == 0, result.stderr
    assert re.search(r"on 2 images +mAP50.*\nint8 .*\nchange ", result.stdout, re.DOTALL)
    assert path.stat().st_size < 4e6
    for runtime in ("auto", "onnx"):
        detector = Detector(path, runtime=runtime)
        assert detector.runtime.precision == "int8"
        assert compute_iou(detector(CAT_PATH).boxes[0], torch_detector(CAT_PATH).boxes[0]) > 0.85


def test_only_an_earlier_export_is_overwritten(run_cli, plain_export, tmp_path):
    write_test_file(tmp_path / "other.onnx", "a model of another program")
    (tmp_path / "run").mkdir()
    shutil.copy(plain_export, tmp_path / "run" / "best.onnx")
    shutil.copy(resolve_model("dense-n").safetensors_path, tmp_path / "run" / "best.safetensors")
    expected_files = snapshot_directory(tmp_path)
    for model, name in [("dense-n", "other.onnx"), ("dense-n", "run/best.onnx"), (tmp_path / "run", "run/best.onnx")]:
        result = run_cli("export", model, "--out", tmp_path / name)
        assert result.exit_code == 2
        assert "--out would overwrite" in result.stderr
    assert snapshot_directory(tmp_path) == expected_files

    path = shutil.copy(plain_export, tmp_path / "run" / "exported.onnx")
    assert Detector(export(tmp_path / "run", path, size=64)).size == 64


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.pt", {}, "`out`"),
        ("a.onnx", {"int8": True}, "`data`"),
        ("a.onnx", {"size": "large"}, "`size`"),
        ("a.onnx", {"nms": True, "score": 2}, "`score`"),
    ],
)
def test_invalid_argument_is_named(tmp_path, name, options, message):
    with pytest.raises(LookonceError, match=message):
        export("dense-n", tmp_path / name, **options)
    assert not list(tmp_path.iterdir())
