import numpy as np
import pytest

from lookonce import Detector
from lookonce.core.boxes import compute_iou
from lookonce.inference.tiling import compute_tiles, detect_in_tiles
from tests.helpers import CAT_PATH, make_detections, read_pixels


@pytest.mark.parametrize(("width", "height"), [(1000, 700), (257, 100), (3000, 256)])
def test_tiles_cover_image(width, height):
    is_covered = np.zeros((height, width), bool)
    for x0, y0, x1, y1 in compute_tiles(width, height, 256):
        is_covered[y0:y1, x0:x1] = True
    assert is_covered.all()


@pytest.mark.parametrize("seed", range(20))
def test_object_on_tile_boundary_is_reported_once(seed):
    """An ideal detector runs on each tile. With an even seed, it detects nothing in the whole image."""
    rng = np.random.default_rng(seed)
    pixels = np.zeros((600, 900, 3), np.uint8)
    x, y = rng.integers(0, 300, 2)
    width, height = rng.integers(20, 280, 2)
    expected = np.array([[x, y, x + width, y + height], [x + width + 5, y, 700, y + 50]])
    for channel, (x0, y0, x1, y1) in enumerate(expected):
        pixels[y0:y1, x0:x1, channel] = 1

    def detect_region(region):
        channels = (0, 1) if seed % 2 or region.shape != pixels.shape else ()
        point_sets = [np.argwhere(region[..., channel])[:, ::-1] for channel in channels]
        boxes = [[*points.min(0), *(points.max(0) + 1)] for points in point_sets if len(points)]
        return make_detections(boxes, rng.uniform(0.6, 0.9, len(boxes)))

    actual = detect_in_tiles(pixels, 256, lambda regions: map(detect_region, regions), 0.5)
    assert len(actual) == 2
    assert compute_iou(expected[:, None], actual.boxes).max(1).min() > 0.9


def test_tiling_detects_small_object(detector):
    pixels = np.full((1500, 2500, 3), 200, np.uint8)
    pixels[700:850, 900:1126] = read_pixels(CAT_PATH)[::2, ::2]
    assert "cat" not in detector(pixels).labels
    result = Detector(detector, tile=500, classes="cat")(pixels)
    assert len(result) == 1
    assert compute_iou(result.boxes[0], np.array([900, 700, 1126, 850])) > 0.5
