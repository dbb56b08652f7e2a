import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from lookonce import Detector, LookonceError, evaluate
from lookonce.core.boxes import compute_iou
from lookonce.core.errors import UsageError
from tests.helpers import ASTRONAUT_PATH, CAT_PATH, read_pixels, require_program, require_shared_data, write_test_file


@pytest.mark.parametrize("runtime", ["auto", "onnx"])
def test_accuracy_on_voc(runtime):
    assert evaluate(require_shared_data("voc"), Detector("dense-n", runtime=runtime)).map > 0.7128 - 0.005


def test_coco_model_is_scored_under_voc_spellings():
    evaluation = evaluate(require_shared_data("voc"), "dense-n-coco")
    assert evaluation.map > 0.65
    assert min(evaluation.per_class[name] for name in ("aeroplane", "motorbike", "sofa", "tvmonitor")) > 0.4


def test_input_types_give_equal_results(detector):
    expected = detector(CAT_PATH).to_records()
    assert expected
    for image in (str(CAT_PATH), CAT_PATH.read_bytes(), Image.open(CAT_PATH), read_pixels(CAT_PATH)):
        assert detector(image).to_records() == expected


def test_list_or_batch_array_gives_list_of_results(detector):
    images = [read_pixels(CAT_PATH), read_pixels(ASTRONAUT_PATH)[:300, :451]]
    expected = [detector(image).to_records() for image in images]
    for batch in (images, tuple(images), np.stack(images), np.stack(images).transpose(0, 3, 1, 2)):
        assert [result.to_records() for result in detector(batch)] == expected
    assert [result.labels[0] for result in detector([CAT_PATH])] == ["cat"]
    assert detector([]) == []


def test_concurrent_calls_return_their_own_results(detector):
    images = [read_pixels(CAT_PATH), read_pixels(ASTRONAUT_PATH)]
    expected = [detector(image).to_records() for image in images] * 10
    with ThreadPoolExecutor(4) as executor:
        assert [result.to_records() for result in executor.map(detector, images * 10)] == expected


def test_downscaled_jpeg_has_boxes_in_original_pixels(detector, tmp_path):
    Image.open(CAT_PATH).resize((4510, 3000)).save(tmp_path / "large.jpg")
    assert compute_iou(detector(tmp_path / "large.jpg").boxes[0] / 10, detector(CAT_PATH).boxes[0]) > 0.9


def test_detection_count_is_unlimited(detector):
    assert len(detector(ASTRONAUT_PATH, score=0)) > 300


@pytest.mark.parametrize("classes", ["cat,person", [7, 14], ["Cat", 14], "7, 14", np.array([7, 14]), {"cat", "person"}])
def test_classes_accepts_names_and_ids(detector, classes):
    assert set(detector(ASTRONAUT_PATH, score=0, classes=classes).labels) == {"cat", "person"}


def test_class_id_zero_is_a_filter(detector):
    assert set(detector(ASTRONAUT_PATH, score=0, classes=0).class_ids) == {0}


@pytest.mark.parametrize(("size", "expected"), [(256, (256, 256)), ("384x256", (384, 256)), ([250, 390], (256, 384))])
@pytest.mark.parametrize("runtime", ["auto", "onnx", "torch"])
def test_input_size(runtime, size, expected):
    detector = Detector("dense-n", size=size, runtime=runtime)
    assert detector.input_size == expected
    person = detector(ASTRONAUT_PATH, classes="person")[0]
    assert compute_iou(person.boxes[0], np.array([20, 15, 365, 512])) > 0.6


def test_video_directory_and_camera_refer_to_stream(detector, tmp_path):
    video_path = write_test_file(tmp_path / "clip.mp4", b"video")
    for source in (video_path, [video_path], tmp_path, str(tmp_path / "*.mp4"), 0, iter([CAT_PATH])):
        with pytest.raises(UsageError, match=r"detector\.stream"):
            detector(source)


@pytest.mark.parametrize("image", [None, 1.5, {}, [None], [[1, 2], [3, 4]], np.zeros(5), "missing.jpg", "", b""])
def test_invalid_image_raises_library_error(detector, image):
    with pytest.raises(LookonceError):
        detector(image)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model", None),
        ("score", "high"),
        ("score", float("nan")),
        ("iou", 2),
        ("classes", "unicorn"),
        ("classes", 20),
        ("classes", -1),
        ("classes", 1.5),
        ("size", "wide"),
        ("size", (1, 2, 3)),
        ("size", 320.5),
        ("tile", "640"),
        ("runtime", "tensorrt"),
        ("runtime", ["onnx"]),
        ("device", "cuda:0,1"),
        ("precision", "half"),
        ("threads", 0),
    ],
)
def test_invalid_argument_is_named(name, value):
    with pytest.raises(UsageError, match="has no class" if name == "classes" else f"`{name}`"):
        Detector(**{"model": "dense-n", name: value})


def test_detection_opens_no_socket_and_does_not_import_torch(tmp_path):
    """strace also records the calls of the runtimes' native code, which a patched socket module would miss."""
    script = f"""
import socket, sys, time, lookonce
for runtime in ("auto", "onnx"):
    result = lookonce.Tracker().update(lookonce.Detector(runtime=runtime)({str(CAT_PATH)!r}))
    lookonce.LineCounter((0, 0), (9, 9)).update(result)
    result.plot()
assert "torch" not in sys.modules
time.sleep(1)
socket.socket().close()  # the one call that the trace must contain
"""
    strace = [require_program("strace"), "-f", "-qq", "--seccomp-bpf", "-e", "trace=socket", "-o", tmp_path / "trace"]
    subprocess.run([*strace, sys.executable, "-c", script], env={"HOME": str(tmp_path)}, check=True)
    assert (tmp_path / "trace").read_text().count("socket(AF_INET") == 1
