import numpy as np
import pytest

from lookonce import VideoWriter
from lookonce.labeling.frames import read_distinct_frames
from lookonce.media.video.source import VideoSource


@pytest.mark.parametrize(("stride", "expected_indices"), [(None, [0, 12, 20]), (1, [0, 10, 20]), (7, [0, 14, 21])])
def test_only_new_scenes_are_selected(tmp_path, stride, expected_indices):
    rng = np.random.default_rng(0)
    with VideoWriter(tmp_path / "clip.mp4") as writer:
        for index, left in enumerate(np.repeat([0, 50, 100, 0], 10)):
            pixels = rng.integers(90, 130, (120, 160, 3), np.uint8)
            pixels[40:70, left : left + 30] = (230, 20, 20)
            writer.write(pixels, index / 8)
    frames = read_distinct_frames(VideoSource(str(tmp_path / "clip.mp4")), stride)
    assert [frame.index for frame in frames] == expected_indices
