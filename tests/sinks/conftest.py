import cv2
import numpy as np
import pytest
from PIL import Image

from tests.helpers import ASTRONAUT_PATH, read_pixels


@pytest.fixture(scope="session")
def frame_paths(tmp_path_factory):
    """24 images with unpadded numbers, in which a person moves down across y = 216."""
    directory = tmp_path_factory.mktemp("frames")
    person = cv2.resize(read_pixels(ASTRONAUT_PATH)[:, :380], (190, 200), interpolation=cv2.INTER_AREA)
    paths = [directory / f"{index}.jpg" for index in range(24)]
    for index, path in enumerate(paths):
        frame = np.full((432, 768, 3), 128, np.uint8)
        top = 30 + 7 * index
        frame[top : top + 200, 350:540] = person
        Image.fromarray(frame).save(path, quality=95)
    return paths
