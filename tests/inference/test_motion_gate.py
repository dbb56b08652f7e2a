import numpy as np
import pytest

from lookonce import VideoWriter
from lookonce.inference.pipeline import Pipeline
from tests.helpers import CAT_PATH, read_pixels


@pytest.fixture
def detected_indices(monkeypatch):
    """The indices of the frames that reach the network."""
    indices = []
    detect_frame = Pipeline.detect_frame

    def record_frame(self, frame, *arguments):
        indices.append(frame.index)
        return detect_frame(self, frame, *arguments)

    monkeypatch.setattr(Pipeline, "detect_frame", record_frame)
    return indices


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    """20 noisy frames at 8 a second. The cat appears in frame 3, and a square of 8 pixels in frame 14."""
    rng = np.random.default_rng(0)
    path = tmp_path_factory.mktemp("video") / "a.mp4"
    cat = read_pixels(CAT_PATH)
    with VideoWriter(path, fps=8) as writer:
        for index in range(20):
            pixels = cat.copy() if index >= 3 else np.full_like(cat, 128)
            if index >= 14:
                pixels[20:28, 20:28] = 255
            writer.write((pixels + rng.normal(0, 3, (*cat.shape[:2], 1))).clip(0, 255).astype(np.uint8))
    return path


def test_only_changed_or_stale_frames_reach_the_network(detector, video_path, detected_indices):
    results = []
    for result in detector.stream(video_path, motion_gate=True, classes="cat"):
        assert (result.boxes[:, 2] > 200).all()
        result.boxes[:] = 0  # must not affect the frames that repeat this one
        results.append(result)
    assert sorted(detected_indices) == [0, 3, 11, 14]
    assert [(result.frame, result.time) for result in results] == [(index, index / 8) for index in range(20)]
    assert [result.labels for result in results] == [[]] * 3 + [["cat"]] * 17
    assert not np.array_equal(results[4].picture(), results[3].picture())


def test_command_tracks_through_repeated_detections(run_cli, video_path, detected_indices):
    result = run_cli("detect", video_path, "--model", "dense-n", "--classes", "cat", "--motion-gate", "--track")
    assert "20 frames; objects tracked: 1 cat" in result.stdout
    assert len(detected_indices) == 4
