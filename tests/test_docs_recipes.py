"""Runs the code of docs/recipes.md."""

import re

import cv2
import numpy as np
import pytest

from lookonce import VideoWriter
from tests.helpers import ASTRONAUT_PATH, REPOSITORY_ROOT, read_pixels

FRAME_COUNT = 24


def run_recipe(heading):
    """Execute the Python block under `heading`, and return its variables."""
    section = (REPOSITORY_ROOT / "docs/recipes.md").read_text().split(f"## {heading}\n")[1]
    variables = {}
    exec(re.search(r"```python\n(.*?)```", section, re.DOTALL)[1], variables)
    return variables


@pytest.fixture(scope="module")
def clip_path(tmp_path_factory):
    """A person moves down across y = 216, at 10 frames per second."""
    path = tmp_path_factory.mktemp("recipes") / "clip.mp4"
    person = cv2.resize(read_pixels(ASTRONAUT_PATH)[:, :380], (190, 200), interpolation=cv2.INTER_AREA)
    with VideoWriter(path, fps=10) as writer:
        for index in range(FRAME_COUNT):
            frame = np.full((432, 768, 3), 128, np.uint8)
            top = 30 + 7 * index
            frame[top : top + 200, 350:540] = person
            writer.write(frame)
    return path


@pytest.fixture(autouse=True)
def use_working_directory(tmp_path, monkeypatch, clip_path):
    monkeypatch.chdir(tmp_path)
    clip_path.copy("traffic.mp4")
    clip_path.copy("shop.mp4")
    ASTRONAUT_PATH.copy("photo.jpg")


def test_count_traffic(capsys):
    run_recipe("Count traffic")
    assert re.fullmatch(r"1\.\d s: person 1 went down\n1 down, 0 up\n", capsys.readouterr().out)


def test_measure_dwell_time(capsys):
    run_recipe("Measure dwell time")
    assert capsys.readouterr().out == "person 1 stayed for 2.3 s\n"


def test_own_camera_loop(capsys, monkeypatch, detector):
    open_capture = cv2.VideoCapture
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: open_capture("traffic.mp4"))
    run_recipe("Use your own camera loop")
    assert capsys.readouterr().out == "person down\n"
    assert len(list(detector.stream("camera.mp4"))) == FRAME_COUNT


def test_supervision():
    pytest.importorskip("supervision")
    variables = run_recipe("Pass results to supervision")
    assert variables["detections"]["class_name"][0] == "person"
    assert (variables["image"] != read_pixels(ASTRONAUT_PATH)).any()
