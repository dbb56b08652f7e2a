import pytest

from lookonce import VideoWriter
from tests.helpers import CAT_PATH, read_pixels


@pytest.fixture(scope="session")
def cat_video_path(tmp_path_factory):
    """10 frames at 10 frames per second."""
    path = tmp_path_factory.mktemp("video") / "cat.mp4"
    with VideoWriter(path, fps=10) as writer:
        for _ in range(10):
            writer.write(read_pixels(CAT_PATH))
    return path
